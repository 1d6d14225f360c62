"""A composed Bedrock log whose text would do harm if it were taken for anything but text."""

import json

SCRIPT = "</pre></script><script>document.title='ran'</script><img src=x onerror=alert(1)>"
QUESTION = f"[/INST] \x1b[2J\x1b]0;title\x07 {SCRIPT}"
ANSWER = "=1+1; end\n```\nUser->>App: forged %% #35; mail ann@example.com"
LARGEST = 9223372036854775807


def awkward_log(folder):
    """One turn of two round trips with a tool call, then a throttle with no body."""
    call = {"toolUseId": "t1", "name": "look<b>", "input": {"id": LARGEST, "to": "ann@example.com"}}
    result = {"toolUseId": "t1", "content": [{"text": json.dumps({"name": "森川 遥"})}]}
    messages = [
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "assistant", "content": [{"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": result}]},
        {"role": "assistant", "content": [{"text": ANSWER}]},
    ]
    records = [
        _record(1) | _bodies(messages[:1], messages[1], "tool_use", 400),
        _record(2) | _bodies(messages[:3], messages[3], "end_turn", 470),
        _record(3) | {"errorCode": "ThrottlingException"},
    ]
    path = folder / "awkward.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def _record(number):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": f"2026-03-02T09:00:0{number * 2}Z",
        "region": "us-east-1",
        "requestId": f"00000000-0000-4000-8000-00000000000{number}",
        "operation": "Converse",
        "modelId": "amazon.nova-pro-v1:0",
    }


def _bodies(messages, reply, stop_reason, input_tokens):
    tool = {"name": "look<b>", "description": SCRIPT, "inputSchema": {"json": {"type": "object"}}}
    request = {"messages": messages, "toolConfig": {"tools": [{"toolSpec": tool}]}}
    response = {
        "output": {"message": reply},
        "stopReason": stop_reason,
        "usage": {"inputTokens": input_tokens, "outputTokens": 30},
        "metrics": {"latencyMs": 500},
    }
    return {
        "input": {"inputBodyJson": request, "inputTokenCount": input_tokens},
        "output": {"outputBodyJson": response, "outputTokenCount": 30},
    }
