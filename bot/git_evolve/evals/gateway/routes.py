"""Which providers an agent is given, and the variables that send its calls to the gateway."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from git_evolve.config.programs import owner_of
from git_evolve.redaction import is_secret_variable

WITHHELD = "withheld"
"""In place of a token, in a file that all the rollouts of a checkout read."""
_SHORTEST_KEY = 8
_STAND_IN = re.compile(r"git-evolve-(?P<token>[a-z\d]+)-(?P<variable>[A-Z_]+)")


@dataclass(frozen=True)
class _Provider:
    name: str
    default_url: str
    url_variables: tuple[str, ...]
    """As its SDK, LiteLLM and LangChain read them."""
    key_variables: tuple[str, ...]
    has_sdk: bool = True
    """Without one, an agent often has the address in its own code."""


_PROVIDERS = (
    _Provider(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
    ),
    _Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    _Provider(
        "azure",
        "",
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    ),
    _Provider(
        "deepseek",
        "https://api.deepseek.com",
        ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"),
        ("DEEPSEEK_API_KEY",),
        has_sdk=False,
    ),
    _Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        ("OPENROUTER_API_KEY",),
        has_sdk=False,
    ),
)


@dataclass(frozen=True)
class Route:
    """One address that the gateway forwards to, and the real keys that it may send there."""

    name: str
    """Its part of the gateway's address."""
    provider: str
    url: str
    variables: tuple[str, ...]
    """Those that the agent finds its address in."""
    keys: Mapping[str, str]
    """By variable."""
    is_certain: bool
    """Whether an agent that takes any address from a variable is sure to take this one too."""

    def target(self, path: str) -> str:
        """Anthropic's SDKs add `v1` to the address, and the AI SDK expects it to be there."""
        lacks_version = self.url == "https://api.anthropic.com" and path.startswith("messages")
        return f"{self.url}/{'v1/' * lacks_version}{path}"

    def with_key(self, header: str, token: str) -> str | None:
        """Puts the real key in place of its stand-in. None if that is another rollout's."""
        if not (found := _STAND_IN.search(header)):
            return header
        if found["token"] not in (token, WITHHELD) or found["variable"] not in self.keys:
            return None
        return header.replace(found[0], self.keys[found["variable"]])

    def without_keys(self, body: bytes) -> bytes:
        """A provider may quote the key that it refuses."""
        for key in filter(is_real, self.keys.values()):
            body = body.replace(key.encode(), b"[secret]")
        return body


def is_real(key: str) -> bool:
    """A local server's key is often a word such as `none`, which other text may hold too."""
    return len(key) >= _SHORTEST_KEY


def routes_in(variables: Mapping[str, str]) -> list[Route]:
    """One for each address that these variables name, or whose provider's key they hold."""
    routes = []
    for provider in _PROVIDERS:
        keys = {name: variables[name] for name in provider.key_variables if variables.get(name)}
        given = {n: variables[n].rstrip("/") for n in provider.url_variables if variables.get(n)}
        usual = next(iter(given.values()), provider.default_url if keys else "")
        urls = {name: given.get(name, usual) for name in provider.url_variables}
        for number, url in enumerate(filter(None, dict.fromkeys(urls.values()))):
            own = tuple(name for name in urls if urls[name] == url)
            name, owner = f"{provider.name}{number or ''}", owner_of(url) or provider.name
            routes.append(Route(name, owner, url, own, keys, provider.has_sdk or bool(given)))
    return routes


def stand_ins(routes: Iterable[Route], token: str) -> dict[str, str]:
    """By variable that holds a real key, what the agent gets in its place."""
    return {name: f"git-evolve-{token}-{name}" for route in routes for name in route.keys}


def gateway_variables(
    routes: Sequence[Route], given: Mapping[str, str], address: str, token: str
) -> dict[str, str]:
    """What replaces some of the `given` variables, for a process that has this token."""
    keys = stand_ins(routes, token)
    by_value = {given[name]: stand_in for name, stand_in in keys.items()}
    copies = {n: by_value[v] for n, v in given.items() if v in by_value and is_real(v)}
    urls = {name: f"{address}/{token}/{r.name}" for r in routes for name in r.variables}
    direct = given.get("no_proxy") or given.get("NO_PROXY")
    unproxied = dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct or 'localhost'},127.0.0.1")
    return copies | keys | urls | (unproxied if direct != "*" else {})


def has_other_keys(routes: Iterable[Route], given: Mapping[str, str]) -> bool:
    """Whether the agent could also pay for calls that the gateway does not see."""
    held = {key for route in routes for key in route.keys.values()}
    return any(
        is_secret_variable(name, value) or name.startswith(("AWS_", "GOOGLE_"))
        for name, value in given.items()
        if value not in held
    )
