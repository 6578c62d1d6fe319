"""What each provider refuses, how it streams, and what it bills.

The rules and the wording are those of the providers' docs and of their users' bug reports. No
hosted API has been reached to confirm them.
"""

import json

_INVALID = "invalid_request_error"


def _error(message, status=400, **fields):
    error = {"message": message, "type": _INVALID, "param": None, "code": None} | fields
    return {"status": status, "body": {"error": error}}


def _calling_turns(request):
    return [message for message in request.get("messages", ()) if message.get("tool_calls")]


class Provider:
    """A plain server of Chat Completions. Each reply reads 3,000 tokens and writes 1,000."""

    model = "qwen3-32b"
    path = "/v1"
    rates = (2, 0.6, 2, 10)
    """Dollars per million tokens: read afresh, read from the cache, written to it, and output."""
    has_list_price = False
    bills_cache_writes = repeats_usage = False

    def refusal(self, server, path, request):
        text = json.dumps(request.get("messages") or request["input"])
        if server.flagged and server.flagged in text:
            return self.filtered()
        if server.window and (refusal := self.too_long(server.window, len(text) // 4, request)):
            return refusal
        return self.unsupported(path, request)

    def too_long(self, window, tokens, request):
        return self.overflow(window, tokens) if tokens > window else None

    def overflow(self, window, tokens):
        message = "Your input exceeds the context window of this model."
        return _error(message, code="context_length_exceeded")

    def unsupported(self, path, request):
        return None if path.endswith("/chat/completions") else _error("Not Found", 404)

    def charge(self, request, tokens=1000):
        cache = {"cached_tokens": tokens} | (
            {"cache_write_tokens": tokens} if self.bills_cache_writes else {}
        )
        usage = {"prompt_tokens": 3 * tokens, "prompt_tokens_details": cache}
        usage |= {"completion_tokens": tokens, "total_tokens": 4 * tokens}
        return usage, sum(self.rates) * tokens / 1e6

    def thought(self, text):
        return None

    def pieces(self, index, identity, name, arguments):
        opening = {"index": index, "id": identity, "type": "function"}
        yield opening | {"function": {"name": name, "arguments": ""}}
        for half in (arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]):
            yield {"index": index, "function": {"arguments": half}}

    def finish(self, reason):
        return reason


class Anthropic(Provider):
    model, path, rates, has_list_price = "claude-sonnet-5-5", "", (2, 0.1, 2.5, 10), True

    def filtered(self):
        details = {"type": "refusal", "category": "cyber"}
        return {"content": [], "stop": "refusal", "stop_details": details}

    def overflow(self, window, tokens):
        return _error(f"prompt is too long: {tokens} tokens > {window} maximum")

    def unsupported(self, path, request):
        return None if "max_tokens" in request else _error("max_tokens: Field required")


class OpenAI(Provider):
    model, rates, has_list_price, bills_cache_writes = "gpt-6-astra", (10, 1, 12.5, 50), True, True

    def filtered(self):
        message = (
            "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
        )
        return _error(message, code="invalid_prompt")

    def unsupported(self, path, request):
        if "max_tokens" in request:
            return _error(
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
                "'max_completion_tokens' instead.",
                code="unsupported_parameter",
            )
        if path.endswith("/chat/completions") and request.get("tools"):
            return _error(
                f"Function tools with reasoning_effort are not supported for {request['model']} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set "
                "reasoning_effort to 'none'."
            )
        return None


class Azure(OpenAI):
    """A deployment's name does not say which model it is."""

    model, path, has_list_price = "team-model", "/openai/v1", False

    def filtered(self):
        return _error(
            "The response was filtered due to the prompt triggering Azure OpenAI's content "
            "management policy. Please modify your prompt and retry.",
            type=None,
            code="content_filter",
            innererror={"code": "ResponsibleAIPolicyViolation"},
        )


class Gemini(Provider):
    model, path, rates = "gemini-3-pro-preview", "/v1beta/openai", (2, 0.2, 2, 12)
    has_list_price = repeats_usage = True

    def _error(self, message):
        error = {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
        return {"status": 400, "body": [{"error": error}]}

    def filtered(self):
        return {"content": [], "stop": "content_filter: PROHIBITED_CONTENT"}

    def overflow(self, window, tokens):
        return self._error(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            f"({window})."
        )

    def unsupported(self, path, request):
        for name in {"store", "prompt_cache_key", "prompt_cache_options"} & request.keys():
            return self._error(f'Invalid JSON payload received. Unknown name "{name}".')
        for turn in _calling_turns(request):
            if turn["tool_calls"][0].get("extra_content") != {"google": {"thought_signature": "s"}}:
                return self._error("Function call is missing a thought_signature.")
        return super().unsupported(path, request)

    def charge(self, request):
        usage, price = super().charge(request)
        return usage | {"completion_tokens": 200}, price  # the thinking is only in the total

    def pieces(self, index, identity, name, arguments):
        """Each call comes whole and without an index, and only the first is signed."""
        signed = {} if index else {"extra_content": {"google": {"thought_signature": "s"}}}
        function = {"name": name, "arguments": arguments}
        yield {"id": identity, "type": "function", "function": function, **signed}

    def finish(self, reason):
        return "stop" if reason == "tool_calls" else reason


class DeepSeek(Provider):
    """Its list price changes with the time of day, so the tests give one."""

    model, path, rates = "deepseek-v4-pro", "", (0.66, 0.022, 0.66, 1.98)

    def filtered(self):
        return _error("Content Exists Risk", code=_INVALID)

    def overflow(self, window, tokens):
        return _error(
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{tokens + 16000} tokens ({tokens} in the messages, 16000 in the completion)."
        )

    def unsupported(self, path, request):
        wanted = request.get("response_format", {}).get("type")
        if wanted == "json_schema":
            return _error("This response_format type is unavailable now")
        if wanted == "json_object" and "json" not in json.dumps(request["messages"]).lower():
            return _error("Prompt must contain the word 'json' in some form.")
        if any(not turn.get("reasoning_content") for turn in _calling_turns(request)):
            return _error("The `reasoning_content` in the thinking mode must be passed back.")
        return super().unsupported(path, request)

    def thought(self, text):
        return {"reasoning_content": text}


class OpenRouter(Provider):
    """It serves Claude, at a price that is on no list, and caches only what is marked."""

    model, path, rates = "anthropic/claude-sonnet-5.5", "/api/v1", (3, 0.3, 3.75, 15)
    has_list_price = bills_cache_writes = True

    def filtered(self):
        message = f'{self.model} requires moderation. Your input was flagged for "violence".'
        error = {"code": 403, "message": message, "metadata": {"reasons": ["violence"]}}
        return {"status": 403, "body": {"error": error}}

    def overflow(self, window, tokens):
        raw = json.dumps(Anthropic().overflow(window, tokens)["body"])
        error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
        return {"status": 400, "body": {"error": error}}

    def charge(self, request):
        usage, price = super().charge(request)
        if "cache_control" not in json.dumps(request):
            usage["prompt_tokens_details"] = {"cached_tokens": 0}
            price = (3 * self.rates[0] + self.rates[3]) / 1000
        return usage | self._cost(price), price

    def _cost(self, price):
        return {"cost": price, "is_byok": False, "cost_details": {"upstream_inference_cost": price}}

    def thought(self, text):
        detail = {"type": "reasoning.text", "text": text, "signature": "signed", "index": 0}
        return {
            "reasoning": text,
            "reasoning_details": [detail | {"format": "anthropic-claude-v1"}],
        }


class OpenRouterWithOwnKey(OpenRouter):
    def _cost(self, price):
        return {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": price}}


class VLLM(Provider):
    def too_long(self, window, tokens, request):
        """It counts the longest reply that is allowed, and not only the prompt."""
        if tokens + (limit := request.get("max_tokens", 0)) <= window:
            return None
        return _error(
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{limit} output tokens and your prompt contains at least {window + 1 - limit} input "
            f"tokens, for a total of at least {window + 1} tokens.",
            type="BadRequestError",
            code=400,
        )

    def thought(self, text):
        return {"reasoning": text}


PROVIDERS = {
    "anthropic": Anthropic(),
    "openai": OpenAI(),
    "azure": Azure(),
    "gemini": Gemini(),
    "deepseek": DeepSeek(),
    "openrouter": OpenRouter(),
    "openrouter-own-key": OpenRouterWithOwnKey(),
    "vllm": VLLM(),
}
