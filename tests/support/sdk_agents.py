"""The same weather agent on each official SDK. Each takes a base URL, and gives its answer."""

import json
import os
import sys

from tests.support.tapes import weather

SYSTEM = "Never guess the weather."
QUESTION = "Is it raining in Oslo?"
ANSWER = "Yes, it is raining."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "get_weather", "description": "The weather in a city."}
CLAUDE = "anthropic.claude-haiku-4-5-20251001-v1:0"
MODELS = {"bedrock-invoke": CLAUDE}


def get_weather(city):
    return {"degrees": 4, "sky": "rain"}


def bedrock_client(url):
    import boto3

    return boto3.Session().client("bedrock-runtime", endpoint_url=url)


def converse(client, stream, **request):
    """The reply's message, by `converse` or put together from `converse_stream`."""
    if not stream:
        return client.converse(**request)["output"]["message"]
    blocks = {}
    for event in client.converse_stream(**request)["stream"]:
        if start := event.get("contentBlockStart"):
            blocks[start["contentBlockIndex"]] = {
                "toolUse": start["start"]["toolUse"] | {"input": ""}
            }
        elif piece := event.get("contentBlockDelta"):
            block = blocks.setdefault(piece["contentBlockIndex"], {"text": ""})
            if "toolUse" in block:
                block["toolUse"]["input"] += piece["delta"]["toolUse"]["input"]
            else:
                block["text"] += piece["delta"]["text"]
    for call in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
        call["input"] = json.loads(call["input"])
    return {"role": "assistant", "content": list(blocks.values())}


def bedrock_converse(url, stream):
    client = bedrock_client(url)
    request = {
        "modelId": "small",
        "system": [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
        "messages": [{"role": "user", "content": [{"text": QUESTION}]}],
    }
    reply = converse(client, stream, **request)
    call = reply["content"][0]["toolUse"]
    result = {"toolUseId": call["toolUseId"], "content": [{"json": get_weather(**call["input"])}]}
    request["messages"] += [reply, {"role": "user", "content": [{"toolResult": result}]}]
    return converse(client, stream, **request)["content"][0]["text"]


def _claude(client, model, stream):
    def send():
        request = {"model": model, "max_tokens": 99, "system": SYSTEM, "messages": messages}
        request["tools"] = [TOOL | {"input_schema": SCHEMA}]
        if not stream:
            return client.messages.create(**request).content
        with client.messages.stream(**request) as events:
            return events.get_final_message().content

    messages = [{"role": "user", "content": QUESTION}]
    (call,) = send()
    content = json.dumps(get_weather(**call.input))
    result = {"type": "tool_result", "tool_use_id": call.id, "content": content}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return send()[0].text


def anthropic_messages(url, stream):
    from anthropic import Anthropic

    return _claude(Anthropic(base_url=url), "small", stream)


def bedrock_invoke(url, stream):
    from anthropic import AnthropicBedrock

    return _claude(AnthropicBedrock(base_url=url, aws_region="us-east-1"), CLAUDE, stream)


def openai_chat(url, stream):
    from openai import OpenAI

    def send():
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        request = {"model": "small", "messages": messages, "tools": tools}
        if not stream:
            return completions.create(**request).choices[0].message
        with completions.stream(**request) as events:
            return events.get_final_completion().choices[0].message

    completions = OpenAI(base_url=url and f"{url}/v1").chat.completions
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    reply = send()
    (call,) = reply.tool_calls
    result = json.dumps(get_weather(**json.loads(call.function.arguments)))
    messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return send().content


def openai_responses(url, stream):
    from openai import OpenAI

    def send():
        tools = [TOOL | {"type": "function", "parameters": SCHEMA}]
        request = {"model": "small", "instructions": SYSTEM, "input": items, "tools": tools}
        reply = responses.create(**request, stream=stream)
        return list(reply)[-1].response if stream else reply

    responses = OpenAI(base_url=url and f"{url}/v1").responses
    items = [{"role": "user", "content": QUESTION}]
    (call,) = send().output
    result = json.dumps(get_weather(**json.loads(call.arguments)))
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
    return send().output_text


def gemini_client(url):
    from google import genai

    return genai.Client(http_options={"base_url": url})


def gemini_request():
    declaration = TOOL | {"parameters_json_schema": SCHEMA}
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [declaration]}]}
    return {"model": "small", "contents": [QUESTION], "config": config}


def gemini(url, stream):
    def send():
        if stream:
            return list(client.models.generate_content_stream(**request))
        return [client.models.generate_content(**request)]

    client, request = gemini_client(url), gemini_request()
    reply = send()[0]
    (call,) = reply.function_calls
    result = {"function_response": {"name": call.name, "response": get_weather(**call.args)}}
    request["contents"] += [reply.candidates[0].content, {"role": "user", "parts": [result]}]
    return "".join(each.text or "" for each in send())


def oci_agent(url, stream):
    import oci
    from oci.generative_ai_agent_runtime import GenerativeAiAgentRuntimeClient, models

    config = oci.config.from_file(os.environ["OCI_CONFIG_FILE"])  # never the user's own
    client = GenerativeAiAgentRuntimeClient(config, service_endpoint=url)
    session = client.create_session(models.CreateSessionDetails(display_name="a"), "small").data
    chat = models.ChatDetails(user_message=QUESTION, session_id=session.id)
    (action,) = client.chat("small", chat).data.required_actions
    result = json.dumps(get_weather(**json.loads(action.function_call.arguments)))
    chat.performed_actions = [
        models.FunctionCallingPerformedAction(
            action_id=action.action_id, function_call_output=result
        )
    ]
    answer = client.chat("small", chat).data.message.content.text
    client.delete_session("small", session.id)
    return answer


AGENTS = {
    agent.__name__.replace("_", "-"): agent
    for agent in (
        anthropic_messages,
        bedrock_converse,
        bedrock_invoke,
        gemini,
        oci_agent,
        openai_chat,
        openai_responses,
    )
}


def tape_for(*apis):
    """A tape with the weather conversation once in each dialect."""
    head, conversation = weather().split("conversations:\n")
    entries = []
    for api in apis:
        keys = f"api: {api}\n        model: {MODELS.get(api, 'small')}\n        "
        if api == "oci-agent":
            keys += "system: []\n        tools: []\n        session_id: s1\n        "
        entries.append(conversation.replace("user:", f"{keys}user:"))
    return f"{head}conversations:\n{''.join(entries)}"


if __name__ == "__main__":
    for api in sys.argv[2:]:
        print(api, *(AGENTS[api](sys.argv[1] or None, stream) for stream in (False, True)))
