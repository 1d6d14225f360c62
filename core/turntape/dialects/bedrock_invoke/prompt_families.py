"""Where each prompt-and-text family keeps its fields."""

from turntape.dialects.bedrock_invoke.prompts import Layout, Places, family
from turntape.dialects.bedrock_invoke.templates import template
from turntape.model import StopReason

_USUAL_WORDS: dict[str, StopReason] = {"stop": "end", "length": "max_tokens"}
COHERE_WORDS: dict[str, StopReason] = {
    "COMPLETE": "end",
    "MAX_TOKENS": "max_tokens",
    "STOP_SEQUENCE": "stop_sequence",
    "ERROR_TOXIC": "blocked",
}

_CLAUDE_TEXT = Layout(
    max_tokens="max_tokens_to_sample",
    stop="stop_sequences",
    own_fields=("max_tokens_to_sample",),
    template=template("", "\n\nHuman: ", "\n\nAssistant: "),
    reply=Places(("completion",), ("stop_reason",), signs=("stop_reason",)),
    words={"stop_sequence": "end", "max_tokens": "max_tokens"},
)
_TITAN = Layout(
    prompt="inputText",
    config="textGenerationConfig",
    max_tokens="maxTokenCount",
    top_p="topP",
    stop="stopSequences",
    own_fields=("inputText",),
    template=template("", "User: ", "Bot: ", "\n"),
    reply=Places(
        ("results", 0, "outputText"),
        ("results", 0, "completionReason"),
        ("inputTextTokenCount",),
        ("results", 0, "tokenCount"),
    ),
    chunk=Places(
        ("outputText",),
        ("completionReason",),
        ("inputTextTokenCount",),
        ("totalOutputTextTokenCount",),
    ),
    words={
        "FINISH": "end",
        "FINISHED": "end",
        "LENGTH": "max_tokens",
        "STOP_CRITERIA_MET": "stop_sequence",
        "CONTENT_FILTERED": "blocked",
    },
)
_HEADER = "<|start_header_id|>{}<|end_header_id|>\n\n".format
_LLAMA = Layout(
    template=template("<|begin_of_text|>", _HEADER("user"), _HEADER("assistant"), "<|eot_id|>")
    | {"start-system": "<|begin_of_text|>" + _HEADER("system")},
    max_tokens="max_gen_len",
    stop=None,
    own_fields=("max_gen_len",),
    reply=Places(
        ("generation",),
        ("stop_reason",),
        ("prompt_token_count",),
        ("generation_token_count",),
        signs=("stop_reason", "generation_token_count"),
    ),
    words=_USUAL_WORDS,
)
_MISTRAL = Layout(
    template=template("<s>", "[INST] ", " [/INST] ")
    | {"start-system": "<s>[INST] ", "system-user": "\n\n", "assistant-user": "</s>[INST] "},
    reply=Places(("outputs", 0, "text"), ("outputs", 0, "stop_reason")),
    words=_USUAL_WORDS,
)
_COMMAND = Layout(
    top_p="p",
    stop="stop_sequences",
    own_fields=("p", "k", "num_generations", "return_likelihoods"),
    reply=Places(("generations", 0, "text"), ("generations", 0, "finish_reason")),
    chunk=Places(("text",), ("finish_reason",), signs=("is_finished", "finish_reason")),
    words=COHERE_WORDS,
)
_JURASSIC = Layout(
    max_tokens="maxTokens",
    top_p="topP",
    stop="stopSequences",
    own_fields=("maxTokens", "topP"),
    reply=Places(("completions", 0, "data", "text"), ("completions", 0, "finishReason", "reason")),
    words={"endoftext": "end", "length": "max_tokens", "stop": "stop_sequence"},
)
_COMPLETION = Layout(
    reply=Places(("choices", 0, "text"), ("choices", 0, "stop_reason")),
    words=_USUAL_WORDS,
)

PROMPT_FAMILIES = (
    family("claude-text", r"claude-(instant|v[12])", _CLAUDE_TEXT),
    family("titan", r"amazon\.titan-(text|tg1|embed)", _TITAN),
    family("llama", r"meta\.llama", _LLAMA),
    family("mistral", r"mistral\.(mistral-7b|mixtral|mistral-\w+-2402)", _MISTRAL),
    family("command", r"cohere\.command-(light-)?text", _COMMAND),
    family("jurassic", r"ai21\.j2", _JURASSIC),
)
COMPLETION = family("completion", r"deepseek\.r1", _COMPLETION)  # also for any other prompt
