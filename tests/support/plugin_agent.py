"""A light agent for the pytest runs that test the plugin."""

AGENT = """
import json, os, httpx

SYSTEM = "Never guess the weather."
FUNCTION = {"name": "get_weather", "description": "The weather in a city.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
client = httpx.Client(base_url=os.environ["MODEL_URL"], verify=False)

def get_weather(city):
    return '{"sky": "rain", "degrees": 4}'

def ask(question, history=None, tool=None):
    messages = [] if history is None else history
    messages.append({"role": "user", "content": question})
    while True:
        body = {"model": "small", "tools": [{"type": "function", "function": FUNCTION}],
                "messages": [{"role": "system", "content": SYSTEM}, *messages]}
        headers = {"authorization": "Bearer sk-secret0123456789abcdefghij"}
        reply = client.post("/v1/chat/completions", json=body, headers=headers).json()
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            result = (tool or get_weather)(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
ONLY_OURS = ["--disable-plugin-autoload", "-p", "turntape"]
ASK = 'agent.ask("Is it raining in Oslo?")'
