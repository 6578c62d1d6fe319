"""Anthropic's Messages API, directly or on Bedrock or Vertex."""

import json
from collections.abc import Sequence
from typing import Any

import anthropic
import httpx2

from git_evolve.budget.pricing import Usage
from git_evolve.config import programs
from git_evolve.errors import ConfigError
from git_evolve.llm.reply import Reply, TransientError
from git_evolve.llm.transport import Book, Message, Request, no_credentials, refused

_CACHED = {"cache_control": {"type": "ephemeral"}}
_IN_STREAM = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}
"""An error in the middle of a stream comes with status 200. Those not listed here pass."""
# The SDK passes on the credential errors of the cloud libraries, which may not be installed.
_CLOUD_LIBRARIES = ("botocore", "google")


class AnthropicTransport:
    """Streams one reply through the `anthropic` SDK."""

    def __init__(self, model: programs.Model) -> None:
        self._model = model
        try:
            self._client = _client(model)
        except (anthropic.AnthropicError, ValueError) as error:
            raise no_credentials(model, error) from None

    def require_credentials(self) -> None:
        """A cloud's own library finds its credentials only when it signs a request."""
        client = self._client
        if isinstance(client, anthropic.AsyncAnthropic) and not (
            client.api_key or client.auth_token or client.credentials
        ):
            raise no_credentials(self._model, LookupError("no API key is set"))

    async def send(self, request: Request, book: Book) -> Reply:
        try:
            return await self._stream(request, book)
        except anthropic.APIStatusError as error:
            status = error.status_code
            status = _IN_STREAM.get(error.type or "", 500) if status == 200 else status
            kind = " ".join(filter(None, (error.type, error.error_code))) or status
            said = f"{kind}: {error.api_message or error.message}"
            return refused(self._model, status, said, error.response.headers)
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise TransientError(f"the connection failed ({error})") from None
        except (anthropic.APIError, anthropic.RetryableError, ValueError) as error:
            raise TransientError(f"the reply could not be read ({error})") from None
        except ImportError as error:
            extra = f"pip install '.[{self._model.provider}]'"
            raise ConfigError(f"{error}. In git-evolve's folder, run `{extra}`.") from None
        except Exception as error:
            if "project" in str(error) and "could not be resolved" in str(error):
                raise ConfigError(
                    f"Vertex needs to know the Google Cloud project for {self._model.name}. "
                    "Add `project: YOUR-PROJECT-ID` to that model in evolve.yaml."
                ) from None
            from_cloud = type(error).__module__.startswith(_CLOUD_LIBRARIES)
            unresolved = "could not resolve" in str(error).lower()
            if from_cloud or unresolved or isinstance(error, anthropic.AnthropicError):
                raise no_credentials(self._model, error) from None
            raise

    async def _stream(self, request: Request, book: Book) -> Reply:
        message = None
        async with (
            _client(self._model) as client,
            client.messages.stream(**self._body(request), timeout=None) as stream,
        ):
            try:
                async for _ in stream:
                    message = stream.current_message_snapshot
            finally:
                if message:
                    book(_usage(message), None)
        if message is None or message.stop_reason is None:
            raise TransientError("the stream ended early")
        details = message.stop_details
        return Reply(
            message.stop_reason,
            _content(message),
            (details.category or "") if details else "",
        )

    def _body(self, request: Request) -> dict[str, Any]:
        model, messages = self._model, request.messages
        output: dict[str, Any] = {"effort": model.effort} if model.effort else {}
        if request.answer_schema:
            output["format"] = {"type": "json_schema", "schema": request.answer_schema}
        body = {
            "model": model.name,
            "max_tokens": model.max_tokens,
            "system": [{"type": "text", "text": request.system, **_CACHED}],
            # Only a conversation is read again; caching a single question would cost extra.
            "messages": _cached_to_the_end(messages) if request.tools else list(messages),
            "tools": list(request.tools),
            "output_config": output,
        }
        return {key: value for key, value in body.items() if value}


def _client(
    model: programs.Model,
) -> anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex:
    # The SDK's own retries obey any `retry-after`, however long, and could not be booked.
    if model.provider == "bedrock":
        return anthropic.AsyncAnthropicBedrock(
            aws_region=model.region, base_url=model.base_url, max_retries=0
        )
    if model.provider == "vertex":
        return anthropic.AsyncAnthropicVertex(
            region=model.region or anthropic.not_given,
            project_id=model.project or anthropic.not_given,
            base_url=model.base_url,
            max_retries=0,
        )
    return anthropic.AsyncAnthropic(base_url=model.base_url, max_retries=0)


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


def _cached_to_the_end(messages: Sequence[Message]) -> list[Message]:
    """Marks the first block, which a round's drafts share, and the user's last."""
    marked: list[Message] = json.loads(json.dumps(messages))
    asked = [message for message in marked if message["role"] == "user"]
    asked[0]["content"][0] |= _CACHED
    asked[-1]["content"][-1] |= _CACHED
    return marked
