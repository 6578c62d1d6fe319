"""Sending one request through pydantic-ai, and what each kind of refusal means for a run."""

import asyncio
import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream

from git_evolve.budget.pricing import Usage
from git_evolve.config import programs
from git_evolve.errors import ConfigError, OutageError
from git_evolve.evals.outages.signs import is_lack_of_credit
from git_evolve.llm import translation
from git_evolve.llm.messages import OUTGROWN, Reply, Request, TransientError
from git_evolve.records import shorten
from git_evolve.redaction import add_variables, redact

_CORRECTIONS = {
    "responses": r"v1/responses|chatCompletion operation does not work",
    "chat": r"^40[45]\b",
    "newer limit": r"max_completion_tokens\W+instead",
    # The server then sets its own limit, which is lower than ours.
    "no limit": r"in the (?:completion|output)|requested \d+ output tokens|"
    r"max_\w*tokens\W.{0,40}(?:too large|cannot be greater|valid range)",
    "no schema": r"response_format|output_config\.format|schema|grammar|structured.output",
}
"""What a server says of a request that it would take in another form."""
_STOPS = {
    "no_tools": r"--jinja|--enable-auto-tool-choice|(?:not|endpoints found that) support tool",
    OUTGROWN: r"(?:prompt|input) is too long|exceed_context|length_exceeded|^413|"
    r"exceeds? (?:the )?(?:\w+ )?context (?:size|window|limit)|maximum number of tokens allowed",
    "filtered": r"content.(?:filter|policy|management|exists risk)|invalid_prompt|flagged|"
    r"prohibited_content|data_inspection_failed",
}
"""What it says of a request that it would take in no form."""
_BAD_KEY = r"API key (?:not valid|expired)|valid API key"
_GARBLED = (exceptions.AgentRunError, AssertionError, AttributeError, TypeError, ValueError)


class Transport:
    """Streams replies from one model, and remembers in which form its server takes requests."""

    def __init__(self, model: programs.Model) -> None:
        self._model, self._learned, variable = model, set[str](), model.key_variable
        self._key = os.environ.get(variable, "").strip() if variable else "none"
        if not self._key and model.needs_key:
            raise ConfigError(f"No credentials for {model.name}. {model.how_to_log_in}")
        add_variables({f"{variable}_KEY": self._key})  # its own name may not say that it is secret

    async def send(self, request: Request, book: Callable[[Usage, float | None], None]) -> Reply:
        """`book` gets the usage, even of a broken stream, and the price if the server names one."""
        settings, form = self._model, set(self._learned)
        while True:
            stream = None
            try:
                model = _connect(settings, self._key, form)
                arguments = translation.arguments(model, settings, request, form)
                limit = asyncio.timeout(settings.timeout_seconds)
                async with model.client, limit, model_request_stream(model, **arguments) as stream:
                    async for _ in stream:
                        pass
            except exceptions.ModelAPIError as error:
                # A refused request costs nothing, so each other form that may help is tried once.
                status, words = _read(error)
                left = {"no schema"} if request.answer_schema else set()
                if not settings.speaks_anthropic:
                    other = "chat" if model.system == "openai" else "responses"
                    left |= {other, "newer limit", "no limit"}
                asked = {name for name in left - form if _says(_CORRECTIONS[name], words)}
                if not asked or status not in (400, 404, 405, 422):
                    return self._refused(error, status, words)
                form |= asked
                self._learned |= asked - {"no limit"}  # that depends on the request's length
            except Exception as error:
                raise self._explained(error) from None
            else:
                return translation.reply(stream.get(), has_limit="no limit" not in form)
            finally:
                if stream:
                    book(*translation.bill(request, stream.get()))

    def _refused(self, error: exceptions.ModelAPIError, status: int | None, words: str) -> Reply:
        """What is wrong with one request becomes its reply. What would stop all others raises."""
        model, name, said = self._model, self._model.name, shorten(redact(words), 500)
        if isinstance(error, exceptions.ModelQuotaExceededError) or is_lack_of_credit(words):
            raise OutageError(
                f"The account for {name} cannot pay ({said}). "
                "Add credit or raise its limit; the same command then carries on."
            )
        if isinstance(error, exceptions.ModelContextWindowExceededError):
            return Reply(OUTGROWN)
        for stop, sign in _STOPS.items():
            if status != 429 and _says(sign, words):
                return Reply(stop, refusal_category=said)
        if isinstance(error, exceptions.ModelAuthenticationError) or _says(_BAD_KEY, words):
            raise ConfigError(f"The request to {name} was refused ({said}). {model.how_to_log_in}")
        if status is None or status in (408, 409, 429, 499) or status >= 500:
            asked = re.search(r"retry in (\d+)", words)  # Gemini sends no header
            raise TransientError(said, error.retry_after or (int(asked[1]) + 1 if asked else 0))
        if status == 404:
            raise ConfigError(f"{name}: not found ({said}). Check the model's `name` and URL.")
        return Reply("rejected", refusal_category=said)

    def _explained(self, error: Exception) -> Exception:
        """What the library passes on: a missing login or extra, or a reply that makes no sense."""
        model, said = self._model, shorten(redact(str(error)).partition(". ")[0], 300)
        if isinstance(error, TimeoutError):
            return TransientError("the reply took too long")
        if isinstance(error, ImportError):
            return ConfigError(f"{said}. Install git-evolve with its extra `[{model.provider}]`.")
        if isinstance(error, exceptions.UserError):
            return ConfigError(f"evolve.yaml: {model.name}: {error}")
        from_sdk = type(error).__module__.startswith(("botocore", "google", "anthropic"))
        if from_sdk or _says(r"could not (?:be )?resolve|no (?:\w+ )?region", str(error)):
            return ConfigError(f"No credentials for {model.name}: {said}. {model.how_to_log_in}")
        is_garbled = isinstance(error, _GARBLED)
        return TransientError(f"the reply could not be read ({said})") if is_garbled else error


def _connect(model: programs.Model, key: str, form: set[str]) -> Any:
    """Each SDK takes a second or more to import."""
    sdk = "ANTHROPIC" if model.speaks_anthropic else "OPENAI"
    # The SDK adds these headers from the environment. They go only where its own key goes.
    lines = os.environ.get(f"{sdk}_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project", *(s.split(":")[0].strip() for s in lines)]
    headers = dict.fromkeys(names, "") | {"Authorization": f"Bearer {key}"}
    api = import_module(f"git_evolve.llm.{sdk.lower()}_api")
    return api.connect(model, key, {} if model.key_variable == f"{sdk}_API_KEY" else headers, form)


def _says(sign: str, words: str) -> bool:
    return bool(re.search(sign, words, re.IGNORECASE))


def _read(error: exceptions.ModelAPIError) -> tuple[int | None, str]:
    """Its status and words. Gemini wraps them in a list, and OpenRouter adds its provider's."""
    body: Any = error.body[0] if isinstance(error.body, list) and error.body else error.body
    body = body.get("error", body) if isinstance(body, dict) else body
    kinds = (error.provider_error_type, error.provider_error_code)
    status = getattr(error, "status_code", 400 if "invalid_request_error" in kinds else None)
    if isinstance(body, dict) and "message" in body:
        more = body.get("metadata") or body.get("details") or ""
        more = more.get("raw", more.get("error_code", "")) if isinstance(more, dict) else more
        body = f"{body['message']} {more}".strip()
    kind = " ".join(dict.fromkeys(map(str, filter(None, (status, *kinds)))))
    return status, f"{kind}: {body or error.message.rstrip('.')}".removeprefix(": ")
