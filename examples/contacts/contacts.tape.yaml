# Composed for this example: no model said this, and the token counts are made up.
turntape: 1
api: bedrock-converse
model: apac.amazon.nova-lite-v1:0
region: ap-northeast-1
system: |-
  You look up colleagues in the staff list, and answer in the language of the question.
  Search by name first. Never guess an address.
tools:
  - name: search_contacts
    description: Use it to find people. Returns the id and the full name of each match.
    input_schema:
      type: object
      properties:
        name: {type: string, description: "Part of a name, without an honorific."}
      required: [name]
  - name: get_contact
    description: Use it after a search. Returns one person's team, e-mail address and extension.
    input_schema:
      type: object
      properties:
        contact_id: {type: integer, description: An id from search_contacts.}
      required: [contact_id]
conversations:
  - round_trips:
      - user: 久保田さんのメールアドレスを教えて
        reply:
          - call: search_contacts
            id: tooluse_1
            arguments: {name: 久保田}
        usage: {input_tokens: 540, output_tokens: 42}
      - results:
          - id: tooluse_1
            result:
              json:
                - id: 311
                  name: 久保田 葵
        reply:
          - call: get_contact
            id: tooluse_2
            arguments: {contact_id: 311}
        usage: {input_tokens: 618, output_tokens: 38}
      - results:
          - id: tooluse_2
            result:
              json: {name: 久保田 葵, team: 経理, email: kubota@example.com, extension: "2041"}
        reply: 経理の久保田 葵さんのメールアドレスは kubota@example.com です。
        usage: {input_tokens: 712, output_tokens: 31}
