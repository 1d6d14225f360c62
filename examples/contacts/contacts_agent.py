"""A small Bedrock agent that looks colleagues up. It knows nothing of turntape."""

import json
import sys

import boto3
from directory import TOOLS

MODEL = "apac.amazon.nova-lite-v1:0"
SYSTEM = """\
You look up colleagues in the staff list, and answer in the language of the question.
Search by name first. Never guess an address."""
MOST_ROUND_TRIPS = 8


def tool(name, description, /, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}


DEFINITIONS = [
    tool(
        "search_contacts",
        "Use it to find people. Returns the id and the full name of each match.",
        name={"type": "string", "description": "Part of a name, without an honorific."},
    ),
    tool(
        "get_contact",
        "Use it after a search. Returns one person's team, e-mail address and extension.",
        contact_id={"type": "integer", "description": "An id from search_contacts."},
    ),
]

bedrock = boto3.client("bedrock-runtime", region_name="ap-northeast-1")


def ask(question, tools=TOOLS):
    messages = [{"role": "user", "content": [{"text": question}]}]
    for _ in range(MOST_ROUND_TRIPS):
        reply = bedrock.converse(
            modelId=MODEL,
            system=[{"text": SYSTEM}],
            toolConfig={"tools": DEFINITIONS},
            messages=messages,
        )["output"]["message"]
        calls = [block["toolUse"] for block in reply["content"] if "toolUse" in block]
        if not calls:
            return "".join(block.get("text", "") for block in reply["content"])
        messages += [reply, {"role": "user", "content": [run(call, tools) for call in calls]}]
    raise RuntimeError("The model never gave an answer.")


def run(call, tools):
    result = json.dumps(tools[call["name"]](**call["input"]), ensure_ascii=False)
    return {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": result}]}}


if __name__ == "__main__":
    print(ask(sys.argv[1]))
