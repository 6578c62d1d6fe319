"""Recognising an outage in an exception, a log or a result, for every kind of runner.

Each function returns the line that tells of the outage, or None. The less surely a text is about
the agent's own call to its provider, the surer a sign has to be to count in it.
"""

import re
from collections.abc import Iterable, Iterator

_STATUS = r"(?:40[12378]|429|499|50[0234]|52[0-49])(?![\w.,]\d|\w)"
_NO_KEY = (
    r"Could not resolve authentication method|api_key client option must be set|"
    r"Missing key inputs argument|Missing credentials|Unable to locate credentials|"
    r"^KeyError: '\w*API_KEY'|(?:No|Missing|Invalid|Incorrect) (?:x-)?API[ _-]key|"
    r"API[ _]key\W{0,3}(?:(?:environment )?variable )?"
    r"(?:is |was |has |must be )?(?:not set|not valid|missing|invalid|expired)"
)
_NO_CREDIT = (
    r"credit balance is too low|insufficient[ _](?:quota|credits|balance|funds)\b|billing_error|"
    r"credits are depleted|credit_balance_exhausted|"
    r"billing_(?:hard_limit_reached|not_active)|spend_limit_reached|"
    r"reached your specified (?:workspace )?API usage limits"
)
_IN_STREAM = (
    r"\b(?:service_unavailable_error|server_is_overloaded|rate_limit_exceeded)\b|"
    r"APIError\b.{0,80}(?:overloaded|[Rr]ate limit|error.{0,20} while processing)|"
    r"\bopenai\.APIError\b"
    r"(?!.*(?i:invalid|context|too long|too large|content.(?:filter|policy|management)|flagged))"
)
"""OpenAI's error in a stream has no status. It is an outage unless it blames the request."""
_PROVIDER = re.compile(
    rf"{_NO_KEY}|{_NO_CREDIT}|exceeded your current quota|\bError code: {_STATUS}|"
    r"(?-i:RateLimit(?:ed|Exceeded)?(?:Error|Exception)|OverloadedError|ResourceExhausted|"
    r"ThrottlingException|API(?:Connection|Timeout)Error|RESOURCE_EXHAUSTED|"
    r"\b\d{3} (?:UNAVAILABLE|INTERNAL|UNAUTHENTICATED|PERMISSION_DENIED|DEADLINE_EXCEEDED)\b|"
    r"\b(?:rate_limit|overloaded|authentication|permission|api|timeout|server)_error\b|"
    rf"{_IN_STREAM}|"
    r"\b(?:anthropic|openai|litellm)\.[\w.]*(?:Authentication|PermissionDenied|InternalServer)|"
    rf"(?:Authentication|PermissionDenied|InternalServer|API\w*)Error\W{{1,4}}{_STATUS})",
    re.IGNORECASE,
)
"""Words that only a model's provider or its SDK uses."""
_SERVICE = re.compile(
    r"rate.?limit(?:ed\b|[ _](?:exceeded|reached|hit|error))|quota.{0,20}(?:exceeded|exhausted)|"
    r"(?:hit|exceed\w*|reached) .{0,30}(?:rate.limit|quota)|\bis (?:currently )?overloaded|"
    r"Too ?Many ?Requests|Service ?Unavailable|Internal ?Server ?Error|Bad ?Gateway|"
    r"Gateway ?Time-?out|Payment ?Required|(?-i:RateLimit|Overloaded|Throttl|DeadlineExceeded|"
    r"AuthenticationError|PermissionDeniedError|ModelStreamError|ModelTimeout|ExpiredToken|"
    r"AccessDeniedException|UnrecognizedClient|CredentialsError)|"
    rf"\b{_STATUS}\W{{1,3}}(?:Unauthori[sz]ed|Forbidden|Overloaded|(?:Client|Server) Error)|"
    r"(?:\b(?:HTTP(?:/[\d.]+)?|status|error|code|returned|responded with)|"
    rf"(?:Client|Server|HTTP|API|Status|Provider)\w*(?:Error|Exception)|_code)\W{{1,4}}{_STATUS}",
    re.IGNORECASE,
)
"""A refusal by any service."""
_NETWORK = re.compile(
    r"Connect(?:ion)?(?:Error|Exception|Refused|Reset|Aborted|Timeout)|ClientConnector|"
    r"(?:Read|Write|Pool|Socket)Timeout|RemoteProtocolError|(?:Remote|Server)Disconnected|"
    r"http(?:x|core)\w*\.(?:Read|Write|Proxy)Error|IncompleteRead|ChunkedEncodingError|"
    r"gaierror|NameResolution|UnknownHostException|[Cc]onnection (?:error|refused|reset)|"
    r"failure in name resolution|Name or service not known|socket hang up|fetch failed|"
    r"\bE(?:CONNREFUSED|CONNRESET|NOTFOUND|TIMEDOUT|AI_AGAIN)\b"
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


def in_exception(cause: str, traceback: str = "") -> str | None:
    """Searches an exception. `cause` has a line for each of its chain; `traceback` may add more."""
    lines = _lines(cause)
    raised = [*lines[:1], *_exceptions(lines), *_exceptions(_last_chain(_lines(traceback)))]
    # Further lines of a message may be anything that a tool printed.
    return _first(raised, _PROVIDER, _SERVICE, _NETWORK) or _first(lines, _PROVIDER)


def in_log(log: str, *, is_verdict: bool = False) -> str | None:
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
    signs = (_PROVIDER, _SERVICE) if is_verdict else (_PROVIDER, _SERVICE, _NETWORK)
    return _first(last, *signs, but_comparisons=True)


def last_error(log: str) -> str:
    """Returns Python's last exception with its causes, or the whole log if a subprocess failed."""
    chain = "\n".join(_last_chain(_lines(log)))
    return chain if chain and "CalledProcessError" not in chain else log


def in_failed_test(report: str) -> str | None:
    """Searches the report of a test that failed an assertion, perhaps about a caught error."""
    return _first(_exceptions(_lines(report)), _PROVIDER, but_comparisons=True)


def in_zero(said: str, tokens: float | None) -> str | None:
    """Searches the feedback or output of a runner that may have caught an error and scored it 0."""
    lines = _lines(said)
    if tokens == 0:
        return _first(lines, _PROVIDER, _SERVICE, _NETWORK, but_comparisons=True)
    if chain := _last_chain(lines):
        return _first(_exceptions(chain), _PROVIDER, but_comparisons=True)
    is_error = lines and (_EXCEPTION.match(lines[0]) or _is_only_an_error(lines))
    return _first(lines[:1], _PROVIDER, but_comparisons=True) if is_error else None


def is_rate_limit(said: str) -> bool:
    """Whether an outage passes by waiting. An empty balance may also come with status 429."""
    return bool(_RATE_LIMIT.search(said)) and not is_lack_of_credit(said)


def is_lack_of_credit(said: str) -> bool:
    return bool(re.search(_NO_CREDIT, said, re.IGNORECASE))


def _is_only_an_error(lines: list[str]) -> bool:
    """Whether the text is just a provider's error, and not a log or prose that mentions one."""
    if len(lines) > 1 or not (found := _PROVIDER.search(lines[0])):
        return False
    preface = lines[0][: found.start()]
    return len(preface) <= _LONGEST_PREFACE and not re.search(r"[A-Za-z] $", preface)


def _first(
    lines: Iterable[str], *signs: re.Pattern[str], but_comparisons: bool = False
) -> str | None:
    for line in lines:
        raised = _EXCEPTION.match(line)
        if raised and _OWN_FAULT.fullmatch(raised["type"]):
            if raised["type"] != "AssertionError" and re.search(_NO_KEY, line, re.IGNORECASE):
                return line
            continue
        for found in filter(None, (sign.search(line) for sign in signs)):
            if not (but_comparisons and _COMPARISON.search(line, 0, found.start())):
                return line
    return None


def _lines(text: str) -> list[str]:
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return [line[:_LONGEST_LINE].rstrip() for line in plain.splitlines() if line.strip()]


def _exceptions(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines that state an exception, and not its frames or their source."""
    return (found["said"] for found in map(_EXCEPTION.match, lines) if found)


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
