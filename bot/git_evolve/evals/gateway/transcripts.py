"""The trace of a rollout, made from its model calls."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from git_evolve.evals.gateway.protocols import (
    Json,
    Question,
    Response,
    choices_in,
    is_last,
    object_at,
    objects_in,
)
from git_evolve.records import as_text


def transcript(calls: Iterable[tuple[Question, Response]]) -> list[Json]:
    """The messages of these calls, in one form. What a call repeats of earlier ones is left out.

    A message is known by the one before it, and not by all, since agents trim their history.
    """
    shown, said = Counter[object](), []
    for question, response in calls:
        if question.protocol in ("embeddings", "other"):
            continue
        sent, reply = Counter[object](), _reply(response)
        before: object = None
        for message in filter(None, [*_messages(question.body), reply]):
            key = before, (before := _gist(message))
            sent[key] += 1
            if message is reply or sent[key] > shown[key]:
                shown[key] += 1
                said.append(message)
            if message["role"] == "system":  # the rest of the history may be at the provider
                before = before, as_text(question.body.get("previous_response_id"))
    return said


def _gist(message: Json) -> object:
    """Agents reformat a reply's arguments and spaces when they send it back."""
    text, calls = message.get("content", ""), message.get("tool_calls", ())
    if message["role"] == "assistant":
        return "".join(text.split()), *(call["name"] for call in calls)
    return message["role"], text


def _messages(body: Json) -> Iterator[Json]:
    if system := body.get("system") or body.get("instructions"):
        yield _message("system", [system])
    given = body.get("messages") or body.get("input") or body.get("prompt")
    turn: list[Json] = []
    for item in objects_in(given) or [{"role": "user", "content": given}]:
        kind = str(item.get("type", ""))
        # The Responses API splits the model's turn into items.
        if item.get("role") == "assistant" or kind.endswith(("_call", "reasoning")):
            turn.append(item)
            continue
        yield _message("assistant", turn)
        is_result = any(b.get("type") == "tool_result" for b in objects_in(item.get("content")))
        yield _message("tool" if is_result else str(item.get("role", "tool")), [item])
        turn = []
    yield _message("assistant", turn)


def _reply(response: Response) -> Json:
    if response.status != 200:
        return _message("provider", [f"Error {response.status}: {as_text(response.events[0])}"])
    last = next((object_at(e, "response") for e in response.events if is_last(e)), {})
    if whole := last if response.is_stream else response.events[0]:
        choices = [object_at(choice, "message") or choice for choice in choices_in(whole)]
        return _message("assistant", choices[:1] or [whole])
    calls: dict[object, dict[str, str]] = {}
    text = ""
    for event in response.events:
        if event.get("type") == "response.output_text.delta":
            text += as_text(event.get("delta"))
        for delta in [object_at(c, "delta") for c in choices_in(event)[:1]] or [
            object_at(event, "delta")
        ]:
            text += as_text(delta.get("content") or delta.get("text"))
            block = {**object_at(event, "content_block"), "arguments": delta.get("partial_json")}
            pieces = [
                (c.get("index"), object_at(c, "function"))
                for c in objects_in(delta.get("tool_calls"))
            ]
            for index, piece in pieces or [(event.get("index"), block)]:
                if piece.get("name"):
                    calls[index] = {"name": piece["name"], "arguments": ""}
                if index in calls:
                    calls[index]["arguments"] += as_text(piece.get("arguments"))
    return _message("assistant", [text, *calls.values()])


def _message(role: str, parts: Sequence[object]) -> Json:
    """Gathers the text and the tool calls in these parts, however they are nested. May be empty."""
    texts, calls = [], []

    def gather(part: object) -> None:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, list):
            for each in part:
                gather(each)
        elif isinstance(part, dict) and "name" in part and part.keys() & {"arguments", "input"}:
            arguments = as_text(part.get("arguments", part.get("input")))
            calls.append({"name": as_text(part["name"]), "arguments": arguments})
        elif isinstance(part, dict):
            gather([part.get(k) for k in ("text", "content", "output", "tool_calls", "function")])

    gather(list(parts))
    found = {"content": "\n".join(filter(None, texts)), "tool_calls": calls}
    found = {key: value for key, value in found.items() if value}
    return found and {"role": role, **found}
