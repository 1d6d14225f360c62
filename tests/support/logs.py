"""Composed Bedrock log records, and files that hold them."""

import gzip
import json

HOUR = "AWSLogs/123456789012/BedrockModelInvocationLogs/us-east-1/2026/03/02/09"


def request_body(text):
    return {"messages": [{"role": "user", "content": [{"text": text}]}]}


def reply_body(text):
    message = {"role": "assistant", "content": [{"text": text}]}
    return {"output": {"message": message}, "stopReason": "end_turn"}


def record(n, **fields):
    """Its request id is `rN`."""
    return {
        "timestamp": f"2026-03-02T09:{n // 60 % 60:02}:{n % 60:02}Z",
        "accountId": "123456789012",
        "region": "us-east-1",
        "requestId": f"r{n}",
        "operation": "Converse",
        "modelId": "us.amazon.nova-pro-v1:0",
        "input": {"inputBodyJson": request_body(f'質問 {n}: {{"a": ["}}'), "inputTokenCount": 9},
        "output": {"outputBodyJson": reply_body(f"Answer {n}"), "outputTokenCount": 2},
        "schemaType": "ModelInvocationLog",
        **fields,
    }


def moved(n, pointer=None):
    """A record whose reply is in data/, and the file name and bytes of that reply."""
    name = f"r{n}_output.json.gz"
    output = {"outputBodyS3Path": pointer or f"s3://logs/{HOUR}/data/{name}", "outputTokenCount": 2}
    return record(n, output=output), name, gzip.compress(lines(reply_body(f"Answer {n}")))


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


def write(path, data):
    """The file appears whole, so that nothing sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    hidden.write_bytes(data)
    return hidden.replace(path)
