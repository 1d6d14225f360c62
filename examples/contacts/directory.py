"""The agent's tools, over a made-up staff list."""

PEOPLE = {
    311: {"name": "久保田 葵", "team": "経理", "email": "kubota@example.com", "extension": "2041"},
    312: {"name": "西尾 湊", "team": "開発", "email": "nishio@example.com", "extension": "3377"},
}


def search_contacts(name: str) -> list[dict]:
    return [
        {"id": key, "name": each["name"]} for key, each in PEOPLE.items() if name in each["name"]
    ]


def get_contact(contact_id: int) -> dict:
    return PEOPLE[contact_id]


TOOLS = {"search_contacts": search_contacts, "get_contact": get_contact}
