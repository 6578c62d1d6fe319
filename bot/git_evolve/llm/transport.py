"""One streamed request through the SDK, and what each of its errors means for a run."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

import anthropic
import httpx2

from git_evolve.config import models
from git_evolve.errors import ConfigError, EvolveError, OutageError
from git_evolve.llm.reply import Reply, TransientError
from git_evolve.records import shorten
from git_evolve.redaction import redact
from git_evolve.trials.pricing import Usage

_CREDENTIALS = {
    "anthropic": "Set ANTHROPIC_API_KEY.",
    "bedrock": "Set AWS credentials or AWS_BEARER_TOKEN_BEDROCK, and `region`.",
    "vertex": "Set Google application default credentials, `region` and `project`.",
}
_PERMANENT_TYPES = ("invalid_request_error", "authentication_error", "permission_error")
# The SDK passes on the credential errors of the cloud libraries, which may not be installed.
_CLOUD_LIBRARIES = ("botocore", "google")


class Transport:
    """Sends one request through the Anthropic SDK, and turns its errors into ours."""

    def __init__(self, model: models.Model) -> None:
        self._model = model
        try:
            self._client = _client(model)
        except (anthropic.AnthropicError, ValueError) as error:
            raise self._no_credentials(error) from None

    def send(
        self,
        request: Mapping[str, Any],
        seconds: float,
        book: Callable[[Usage], None],
        meanwhile: Callable[[], None],
    ) -> Reply:
        """`book` gets the usage even of a stream that breaks off: it is billed all the same."""
        try:
            return self._stream(request, seconds, book, meanwhile)
        except anthropic.APIStatusError as error:
            if error.status_code == 413 or "prompt is too long" in error.message:
                return Reply("model_context_window_exceeded")
            raise self._classify(error) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise TransientError(f"the connection failed ({error})") from None
        except (anthropic.APIError, anthropic.RetryableError, ValueError) as error:
            raise TransientError(f"the reply could not be read ({error})") from None
        except ImportError as error:
            extra = f"pip install '.[{self._model.provider}]'"
            raise ConfigError(f"{error}. In git-evolve's folder, run `{extra}`.") from None
        except Exception as error:
            from_cloud = type(error).__module__.startswith(_CLOUD_LIBRARIES)
            unresolved = "Could not resolve" in str(error) or "could not resolve" in str(error)
            if from_cloud or unresolved or isinstance(error, anthropic.AnthropicError):
                raise self._no_credentials(error) from None
            raise

    def _stream(
        self,
        request: Mapping[str, Any],
        seconds: float,
        book: Callable[[Usage], None],
        meanwhile: Callable[[], None],
    ) -> Reply:
        deadline = time.monotonic() + seconds
        message = None
        with self._client.messages.stream(**request, timeout=seconds) as stream:
            try:
                for _ in stream:
                    message = stream.current_message_snapshot
                    meanwhile()
                    if time.monotonic() > deadline:
                        raise TransientError("the reply took too long")
            finally:
                if message:
                    book(_usage(message))
        if message is None or message.stop_reason is None:
            raise TransientError("the stream ended early")
        details = message.stop_details
        return Reply(
            message.stop_reason,
            _content(message),
            (details.category or "") if details else "",
        )

    def _classify(self, error: anthropic.APIStatusError) -> Exception:
        said = f"{error.type or error.status_code}: {error.api_message or error.message}"
        said = shorten(redact(said), 500)
        if error.type == "billing_error" or error.status_code == 402 or _is_spend_limit(error):
            return OutageError(
                f"The account for {self._model.name} cannot pay ({said}). "
                "Add credit or raise its limit; the same command then carries on."
            )
        # An error in the middle of a stream comes with status 200.
        in_stream = error.status_code == 200 and error.type not in _PERMANENT_TYPES
        if in_stream or error.status_code in (408, 409, 429, 499) or error.status_code >= 500:
            return TransientError(said, _retry_after(error.response.headers))
        fix = "Check the model's `name`, `base_url`, `max_tokens` and `effort` in evolve.yaml."
        if error.status_code in (401, 403):
            fix = _CREDENTIALS[self._model.provider]
        return ConfigError(f"The request to {self._model.name} was refused ({said}). {fix}")

    def _no_credentials(self, error: Exception) -> EvolveError:
        cause = shorten(redact(str(error)).partition(". ")[0], 200)
        fix = _CREDENTIALS[self._model.provider]
        return ConfigError(f"No credentials for {self._model.name}: {cause}. {fix}")


def _client(
    model: models.Model,
) -> anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex:
    # The SDK's own retries obey any `retry-after`, however long, and could not be booked.
    if model.provider == "bedrock":
        return anthropic.AnthropicBedrock(
            aws_region=model.region, base_url=model.base_url, max_retries=0
        )
    if model.provider == "vertex":
        return anthropic.AnthropicVertex(
            region=model.region or anthropic.not_given,
            project_id=model.project or anthropic.not_given,
            base_url=model.base_url,
            max_retries=0,
        )
    return anthropic.Anthropic(base_url=model.base_url, max_retries=0)


def _content(message: anthropic.types.Message) -> list[dict[str, Any]]:
    """The blocks as the API takes them back, thinking and its signature included."""
    blocks = [block.to_dict(mode="json", exclude_none=True) for block in message.content]
    return [block for block in blocks if block.get("text") != ""]


def _usage(message: anthropic.types.Message) -> Usage:
    usage = message.usage
    output = usage.output_tokens or 0
    if message.stop_reason is None:
        # The count comes with the last event, so a broken stream's has to be estimated.
        output = max(output, len(json.dumps(_content(message))) // 3)
    return Usage(
        usage.input_tokens or 0,
        output,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
    )


def _is_spend_limit(error: anthropic.APIStatusError) -> bool:
    return (error.error_code or "").endswith("spend_limit_reached")


def _retry_after(headers: httpx2.Headers) -> float:
    try:
        return float(headers.get("retry-after-ms", 0)) / 1000 or float(
            headers.get("retry-after", 0)
        )
    except ValueError:
        return 0
