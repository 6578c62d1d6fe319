"""The gateway's server. It has its own thread, so that no call waits for the bot's git work."""

import asyncio
import atexit
import json
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from ssl import SSLContext
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from git_evolve.budget.pricing import Usage, list_price
from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.evals.gateway.meter import Call, Meter
from git_evolve.evals.gateway.protocols import Question, Response, is_only_usage
from git_evolve.evals.gateway.routes import Route

_KEY_HEADERS = {"authorization", "x-api-key", "api-key"}
"""No other header gets the real key, since a provider might quote it back in a changed form."""
_OF_ONE_HOP = {
    *("host", "connection", "keep-alive", "upgrade", "te", "expect", "proxy-authorization"),
    *("content-length", "transfer-encoding", "content-encoding", "accept-encoding", "set-cookie"),
}
_SHAPING = ("anthropic-beta", "anthropic-version", "openai-beta")
"""Headers that change a reply."""
_LARGEST_REQUEST = 1 << 30
_LINGER_SECONDS = 1
"""How long a reply that the agent has stopped reading is still followed, to learn its usage."""
_CONNECT_SECONDS = 60
_IDLE_SECONDS = 4
"""Many servers close an idle connection after 5, and a request sent just then would be lost."""
_NO_UPGRADE = (
    "WebSockets are not passed on, since their cost cannot be seen. Use HTTP, or set "
    "`runner.gateway: false`."
)
_UNREACHED = "If only the agent can reach that address, set `runner.gateway: false`."


@dataclass(eq=False)
class _Flight:
    """A request that is on its way to the provider, and the rollouts that wait for its reply."""

    response: Response
    calls: dict[Call, Meter] = field(default_factory=dict)
    """The first of them pays."""
    readers: int = 0
    task: "asyncio.Task[None] | None" = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def cancel_if_unread(self) -> None:
        if self.task and not self.readers:
            self.task.cancel()


@dataclass(frozen=True)
class _Outgoing:
    route: Route
    method: str
    url: str
    headers: list[tuple[str, str]]
    content: bytes


class Server:
    """Forwards each call of a process that has a meter, unless its reply is stored."""

    def __init__(self) -> None:
        self.meters: dict[str, Meter] = {}
        """By token."""
        self._flights: set[_Flight] = set()
        self._by_name: dict[str, _Flight] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True).start()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"
        self._run(self._start(listener))
        list_price("openai", "gpt-4o", Usage())  # or the first call would wait for the list to load
        atexit.register(lambda: self._run(self._session.close()))

    def settle(self, meter: Meter, *, lingers: bool) -> None:
        """Returns when all of the meter's calls have ended, and have been priced."""
        self._run(self._settle(meter, _LINGER_SECONDS if lingers else 0))

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, listener: socket.socket) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            skip_auto_headers=("content-type", "user-agent", "accept"),
        )
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_route("*", "/{token}/{route}{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=1024).start()

    async def _settle(self, meter: Meter, seconds: float) -> None:
        own = [flight for flight in self._flights if meter in flight.calls.values()]
        if tasks := [flight.task for flight in own if flight.task]:
            await asyncio.wait(tasks, timeout=seconds)
        for flight in self._flights.intersection(own):
            if others := {call: each for call, each in flight.calls.items() if each is not meter}:
                meter.calls = [c for c in meter.calls if c in others or c not in flight.calls]
                flight.calls, next(iter(others)).is_paid = others, True
            elif flight.task:
                flight.task.cancel()
                await asyncio.wait([flight.task])

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        content, meter = await request.read(), self.meters.get(request.match_info["token"])
        route = meter and meter.routes.get(request.match_info["route"])
        if not (meter and route and meter.scopes is not None):
            return _refusal(401, "This address works only while its rollout runs.")
        path = "".join(str(request.rel_url).split("/", 3)[3:])
        if ".." in unquote(path.partition("?")[0]).split("/"):
            return _refusal(404, "The path leads out of the provider's address.")
        if request.headers.get("upgrade", "").lower() == "websocket":
            return _refusal(426, _NO_UPGRADE)
        headers = []
        for name, value in request.headers.items():
            sent = route.with_key(value, meter.token) if name.lower() in _KEY_HEADERS else value
            if sent is None:
                return _refusal(401, "This key works only in the rollout that was given it.")
            headers += [(name, sent)] if name.lower() not in _OF_ONE_HOP else []
        outgoing = _Outgoing(route, request.method, route.target(path), headers, content)
        place = [route.name, path, *(request.headers.get(name, "") for name in _SHAPING)]
        if question := Question.parse(path.partition("?")[0], content, place):
            flight = await self._answer(meter, question, outgoing)
        else:
            flight, meter.has_other_requests = self._launch(outgoing), True
        return await _relay(request, flight, hides_usage=bool(question and question.lacks_usage))

    async def _answer(self, meter: Meter, question: Question, outgoing: _Outgoing) -> _Flight:
        (turn, names), calls = meter.take_turn(question), meter.calls
        name = "".join(names[:1])
        if abandoned := meter.abandoned(names):
            stalled = self._stall(abandoned, lambda: meter.outwait(names))
            calls.append(call := Call(outgoing.route, question, stalled.response, is_paid=False))
            stalled.calls[call] = meter
            return stalled
        flight, held = self._known(meter, names), None
        if not flight:
            held = await _permit(meter, outgoing)
            # While it waited for room in the budget, the other side may have asked.
            if flight := self._known(meter, names):
                meter.till.settle(held, 0, 0)
                held = None
        flight = flight or self._launch(outgoing, question)
        call = Call(outgoing.route, question, flight.response, held is not None, name)
        calls.append(call)
        flight.calls[call] = meter
        if flight.task:
            self._by_name |= dict.fromkeys(names[:1], flight)

            def conclude(task: object) -> None:
                if self._by_name.get(name) is flight:
                    del self._by_name[name]
                if held is not None:
                    self._charge(flight, name)
                    meter.till.settle(held, call.spend.usd, len(outgoing.content))
                if not (flight.response.is_success or flight.response.is_abandoned):
                    meter.give_back(question, turn)

            flight.task.add_done_callback(conclude)
        return flight

    def _known(self, meter: Meter, names: Sequence[str]) -> _Flight | None:
        for name in names:
            if flight := self._by_name.get(name):
                return flight
            if stored := meter.replies.find(name):
                return _Flight(stored)
        return None

    def _stall(self, abandoned: Response, on_outwaited: Callable[[], None]) -> _Flight:
        """Replays what had arrived of a reply, and then nothing for as long as the agent waited."""
        seconds, began = abandoned.seconds or 0, time.time()
        status = 200 if abandoned.is_stream else 0
        flight = _Flight(replace(abandoned, status=status, seconds=None, is_abandoned=True))

        async def wait() -> None:
            await asyncio.sleep(seconds + _LINGER_SECONDS)
            if flight.readers:
                on_outwaited()
            await asyncio.Future[None]()

        def end(task: object) -> None:
            flight.response.seconds = max(seconds - (time.time() - began), 0)  # what was saved
            self._flights.remove(flight)
            flight.announce()

        self._flights.add(flight)
        flight.task = asyncio.create_task(wait())
        flight.task.add_done_callback(end)
        return flight

    def _charge(self, flight: _Flight, name: str) -> None:
        call, payer = next(iter(flight.calls.items()))
        payer.unbooked.append(call.spend)
        if name and flight.response.is_success:
            try:
                payer.replies.save(name, flight.response)
            except OSError as error:
                payer.fail(OutageError(f"A model's reply could not be stored: {error}."))

    def _launch(self, outgoing: _Outgoing, question: Question | None = None) -> _Flight:
        def end(task: "asyncio.Task[None]") -> None:
            flight.response.is_abandoned = task.cancelled()
            flight.response.seconds = time.time() - flight.response.started
            self._flights.remove(flight)
            flight.announce()

        is_opaque = not question or question.protocol == "other"
        self._flights.add(flight := _Flight(Response(time.time(), is_opaque=is_opaque)))
        flight.task = asyncio.create_task(self._fetch(flight, outgoing, question))
        flight.task.add_done_callback(end)
        return flight

    async def _fetch(self, flight: _Flight, outgoing: _Outgoing, question: Question | None) -> None:
        response, route = flight.response, outgoing.route
        try:
            async with await self._send(outgoing, question) as upstream:
                headers = upstream.headers.items()
                response.headers = [(k, v) for k, v in headers if k.lower() not in _OF_ONE_HOP]
                if upstream.status != 200 or not response.is_stream:
                    body = await upstream.read()
                    response.chunks.append(
                        body if upstream.status == 200 else route.without_keys(body)
                    )
                response.status = upstream.status
                while response.is_stream and not upstream.content.at_eof():
                    flight.announce()
                    response.chunks.append(await upstream.content.readany())
        except (aiohttp.ClientError, TimeoutError) as error:
            if response.status:
                response.is_broken = True
            else:
                host = urlsplit(route.url).hostname
                said = _error(f"Connection error at {host}: {error}. {_UNREACHED}")
                response.status, response.chunks = 502, [route.without_keys(said)]
                response.headers = [("Content-Type", "application/json")]

    async def _send(self, outgoing: _Outgoing, question: Question | None) -> aiohttp.ClientResponse:
        async def send(content: bytes) -> aiohttp.ClientResponse:
            return await self._session.request(
                outgoing.method,
                URL(outgoing.url, encoded=True),
                headers=outgoing.headers,
                data=content or None,
                allow_redirects=False,
                proxy=_proxy(outgoing.route.url),
                ssl=_certificates() if outgoing.url.startswith("https") else True,
            )

        if question and question.lacks_usage:
            upstream = await send(question.asking_for_usage())
            if upstream.status not in (400, 422):  # some servers do not know that option
                return upstream
            upstream.release()
        return await send(outgoing.content)


@cache
def server() -> Server:
    """One for the process, started when it is first needed."""
    return Server()


async def _permit(meter: Meter, outgoing: _Outgoing) -> float:
    """The dollars held for a call. One that must not be paid for waits until its process is ended.

    An error would let the agent go on, and score a rollout that was cut short.
    """
    if meter.is_dry:
        meter.stopped_at = outgoing.route
        meter.wake()
    else:
        try:
            return await meter.till.hold(len(outgoing.content))
        except BudgetSpentError as spent:
            meter.fail(spent)
    return await asyncio.Future[float]()


async def _relay(request: web.Request, flight: _Flight, *, hides_usage: bool) -> web.StreamResponse:
    response = flight.response
    flight.readers += 1
    try:
        while response.seconds is None and not (response.status == 200 and response.is_stream):
            await flight.changed.wait()
        if response.status != 200 or not response.is_stream:
            status, body = response.status or 499, b"".join(response.chunks)
            return web.Response(status=status, headers=response.headers, body=body)
        await (stream := web.StreamResponse(headers=response.headers)).prepare(request)
        with suppress(ConnectionError):  # the agent has hung up
            await _stream(stream, flight, hides_usage=hides_usage)
        if response.is_broken and request.transport:
            request.transport.close()
        return stream
    finally:
        flight.readers -= 1
        if response.seconds is None:
            seconds = _LINGER_SECONDS if response.status else 0
            asyncio.get_running_loop().call_later(seconds, flight.cancel_if_unread)


async def _stream(stream: web.StreamResponse, flight: _Flight, *, hides_usage: bool) -> None:
    response, sent, unfinished = flight.response, 0, b""
    while sent < len(response.chunks) or response.seconds is None:
        if sent == len(response.chunks):
            await flight.changed.wait()
            continue
        part, sent = b"".join(response.chunks[sent:]), len(response.chunks)
        if hides_usage:
            *lines, unfinished = (unfinished + part).split(b"\n")
            part = b"".join(line + b"\n" for line in lines if not is_only_usage(line))
        await stream.write(part)
    await stream.write(unfinished)


def _refusal(status: int, message: str) -> web.Response:
    return web.Response(status=status, body=_error(message), content_type="application/json")


def _error(message: str) -> bytes:
    error = {"type": "gateway_error", "message": f"git-evolve's gateway: {message}"}
    return json.dumps({"type": "error", "error": error}).encode()


@cache
def _proxy(url: str) -> str | None:
    parts = urlsplit(url)
    return None if proxy_bypass(parts.hostname or "") else getproxies().get(parts.scheme)


@cache
def _certificates() -> SSLContext:
    """Those that the providers' SDKs would trust."""
    import httpx2

    return httpx2.create_ssl_context()
