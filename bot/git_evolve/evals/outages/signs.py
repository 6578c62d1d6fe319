"""Recognising a provider's outage in the errors of an agent whose calls the gateway has not seen.

Each search returns the line that tells of the outage, or "". An error of the agent's own tool is a
failure, whatever status it names.
"""

import re
from collections.abc import Iterable, Sequence

_STATUS = r"(?:40[12378]|429|499|50[0234]|52[0-49])(?![\w.,]\d|\w)"
_WRONG_KEY = (
    r"Incorrect API key provided|invalid x-api-key|Authentication Fails, Your api key|"
    r"invalid subscription key or wrong API endpoint|No auth credentials found"
)
_NO_KEY = (
    r"Could not resolve authentication method|api_key client option must be set|"
    r"Missing key inputs argument|Missing credentials|Unable to locate credentials|"
    r"^KeyError: '\w*API_KEY'|API key not valid|Please run /login|"
    r"API[ _]key\W{0,3}(?:(?:environment )?variable )?(?:is |must be )?(?:not set|missing)"
)
_NO_CREDIT = (
    r"credit balance is too low|insufficient_quota|billing_error|credits are depleted|"
    r"credit_balance_exhausted|billing_(?:hard_limit_reached|not_active)|spend_limit_reached|"
    r"reached your specified (?:workspace )?API usage limits"
)
_SDKS = r"anthropic|openai|litellm|google|mistralai|cohere|groq|ollama|together|huggingface_hub"
_PROVIDER = re.compile(
    rf"(?i:{_WRONG_KEY}|{_NO_KEY}|{_NO_CREDIT})|exceeded your current quota|"
    rf"\bError code: {_STATUS}|\b(?:{_SDKS})\.[\w.]+: .{{0,40}}\b{_STATUS}|"
    r"RateLimit(?:Exceeded)?(?:Error|Exception)|OverloadedError|ThrottlingException|"
    r"API(?:Connection|Timeout|ConnectionTimeout)Error|AI_RetryError|API call error|"
    r"^(?:Authentication|InternalServer|ServiceUnavailable)Error$|"
    r"\b\d{3} (?:RESOURCE_EXHAUSTED|UNAVAILABLE|INTERNAL|UNAUTHENTICATED|PERMISSION_DENIED)\b|"
    r"\W{2}(?:rate_limit|overloaded|authentication|api|server|service_unavailable)_error\b|"
    r"\b(?:server_is_overloaded|rate_limit_exceeded)\b|"
    rf"\b(?:{_SDKS})\.[\w.]*(?:Authentication|InternalServer|Unavailable|BadGateway|Timeout)|"
    r"\((?!Validation)\w+\) when calling the (?:Converse|InvokeModel)|"
    r"\b(?:Authentication|PermissionDenied|InternalServer|API(?:Status| )?|AI_APICall|ModelHTTP)"
    rf"[Ee]rror\W{{1,4}}(?:HTTP |status_code: )?{_STATUS}|"
    # OpenAI's error in a stream has no status. It is an outage unless it blames the request.
    r"\bAPIError\b.{0,80}(?:overloaded|[Rr]ate limit|error.{0,20} while processing)|"
    r"\bopenai\.APIError\b"
    r"(?!.*(?i:invalid|context|too long|too large|content.(?:filter|policy|management)|flagged))"
)
"""Words that only a model's provider or its SDK uses."""
_PASSING = r"(?:40[12]|429|50[0234]|529)\b"
_REFUSAL = re.compile(
    rf"HTTP(?:Status)?Error: (?:\[HTTP |HTTP Error |\w+ error ')?{_PASSING}|"
    rf"(?:URL returned error:|Request failed with status code) {_PASSING}"
)
_NETWORK = re.compile(
    r"\b(?:Connect(?:ion)?(?:Refused|Reset)?Error|(?:Connect|Read)Timeout|RemoteProtocolError|"
    r"(?:Remote|Server)Disconnected|ClientConnectorError|httpx\w*\.ReadError|gaierror|fetch failed)"
)
"""These two are an HTTP library's words. An agent may have no SDK, and some SDKs pass them on."""
_ADDRESS = re.compile(r"https?://|\burl: /")
_OF_A_MODEL = re.compile(
    rf"/(?:completions|v1/messages|responses|embeddings|api/chat|api/generate)\b|{_SDKS}|"
    r":\w*[gG]enerateContent|bedrock"
)
_RATE_LIMIT = re.compile(
    r"\b[45]29\b|rate.?limit|too many requests|throttl|overloaded|resource.?exhausted", re.I
)

_EXCEPTION = re.compile(
    r"(?:[\s|>]|E\s)*(?:Caused by: |\[cause\]: |Exception in thread \S+ )?"
    r"(?P<said>(?:[\w$<>]+\.)*(?P<type>_?[A-Z](?=\w*[a-z])\w+|gaierror)(?:$|[:(]| \[).*)"
)
_OWN_FAULT = re.compile(
    r"(?:Name|UnboundLocal|Attribute|Import|ModuleNotFound|Syntax|Reference|Key|Index|FileNotFound|"
    r"JSONDecode|Validation|Assertion\w*)Error|OutputParserException"
)
"""The agent's own errors. Their messages quote its code, data or answer, so any words may occur."""
_COMPARISON = re.compile(r"\b(?:expected|assert\w*|should|wrong answer)\b", re.IGNORECASE)
_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_LONGEST_LINE, _LONGEST_PREFACE = 4000, 60


def in_exception(cause: str, traceback: str = "") -> str:
    """Searches an exception. `cause` has a line for each of its chain; `traceback` may add more."""
    lines = _lines(cause)
    raised = [*lines[:1], *_exceptions(lines), *_exceptions(_last_chain(_lines(traceback)))]
    # Further lines of a message may be anything that a tool printed.
    return _first(raised, _REFUSAL, _NETWORK) or _first(lines)


def in_log(log: str, *, is_verdict: bool = False) -> str:
    """Searches the last error in a failed process's log, since it survived any earlier ones.

    With `is_verdict`, failing is how the process gives a 0, perhaps because a server that the
    agent was to start refuses connections.
    """
    lines = _lines(log)
    if chain := _last_chain(lines):
        last = [*_exceptions(chain), *chain[-1:]]
    else:
        # Other languages print an error first, and its stack and its causes after it.
        starts = [n for n, line in enumerate(lines) if re.match(r"(?=\S).*(Error|Exception)", line)]
        start = max((n for n in starts if not lines[n].startswith("Caused by")), default=-1)
        is_last = any(line.lstrip().startswith("at ") for line in lines[start:][:5])
        last = [lines[start], *_exceptions(lines[start:])] if is_last else lines[-1:]
    return _first(last, _REFUSAL) if is_verdict else _first(last, _REFUSAL, _NETWORK)


def last_error(log: str) -> str:
    """Returns Python's last exception with its causes, or the whole log if a subprocess failed."""
    chain = "\n".join(_last_chain(_lines(log)))
    return chain if chain and "CalledProcessError" not in chain else log


def in_failed_test(report: str) -> str:
    """Searches the report of a test that failed an assertion, perhaps about a caught error."""
    return _first(_exceptions(_lines(report)))


def in_zero(said: str) -> str:
    """Searches the feedback or output of a runner that may have caught an error and scored it 0."""
    lines = _lines(said)
    if _last_chain(lines):
        return in_log(said, is_verdict=True)
    is_error = lines and (_EXCEPTION.match(lines[0]) or _is_only_an_error(lines))
    return _first(lines[:1], _REFUSAL) if is_error else ""


def is_rate_limit(said: str) -> bool:
    """Whether an outage passes by waiting. An empty balance may also come with status 429."""
    return bool(_RATE_LIMIT.search(said)) and not is_lack_of_credit(said)


def is_lack_of_credit(said: str) -> bool:
    """For what is known to be a provider's answer."""
    return bool(
        re.search(rf"{_NO_CREDIT}|insufficient[ _](?:quota|credits|balance|funds)\b", said, re.I)
    )


def is_wrong_key(said: str) -> bool:
    return bool(re.search(_WRONG_KEY, said))


def _is_only_an_error(lines: list[str]) -> bool:
    """Whether the text is just a provider's error, and not a log or prose that mentions one."""
    if len(lines) > 1 or not (found := _PROVIDER.search(lines[0])):
        return False
    preface = lines[0][: found.start()]
    return len(preface) <= _LONGEST_PREFACE and not re.search(r"[A-Za-z] $", preface)


def _first(lines: Sequence[str], *of_http: re.Pattern[str]) -> str:
    """An HTTP library's error does not count if it names an address that is no model's."""
    addressed = [line for line in lines if _ADDRESS.search(line)]
    is_of_a_tool = addressed and not any(map(_OF_A_MODEL.search, addressed))
    signs = [_PROVIDER] if is_of_a_tool else [_PROVIDER, *of_http]
    for line in lines:
        raised = _EXCEPTION.match(line)
        if raised and _OWN_FAULT.fullmatch(raised["type"]):
            if raised["type"] != "AssertionError" and re.search(_NO_KEY, line, re.IGNORECASE):
                return line
            continue
        for found in filter(None, (sign.search(line) for sign in signs)):
            if not _COMPARISON.search(line, 0, found.start()):
                return line
    return ""


def _lines(text: str) -> list[str]:
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return [line[:_LONGEST_LINE].rstrip() for line in plain.splitlines() if line.strip()]


def _exceptions(lines: Iterable[str]) -> list[str]:
    """Returns the lines that state an exception, and not its frames or their source."""
    return [found["said"] for found in map(_EXCEPTION.match, lines) if found]


def _last_chain(lines: list[str]) -> list[str]:
    """Python's last traceback, with those of the exceptions that led to it, and without frames."""
    starts = [
        number
        for number, line in enumerate(lines)
        if line.endswith(_TRACEBACK)
        and "|" not in line  # a member of a group
        and not (number and lines[number - 1].startswith(_CHAINED))
    ]
    chain = lines[starts[-1] + 1 :] if starts else []
    return [line for line in chain if not re.match(r"(?:\s+\| )?  (?![\s|]*\|)", line)]
