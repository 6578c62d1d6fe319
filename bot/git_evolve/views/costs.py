"""A verdict's costs and metrics, in words. They are read from a note's keys."""

from collections.abc import Callable, Mapping
from typing import Any

from git_evolve.records import COST_NOUNS, counted, dollars

Entry = Mapping[str, Any]


def cost_rows(entry: Entry) -> list[tuple[str, str, str]]:
    """For tokens, dollars, seconds and each metric: its name, both sides' means, and the change."""
    rows = []
    if (tokens := entry["cost"]["tokens"]) is not None:
        bounds = entry.get("token_interval", {})
        rows.append(("tokens", "", _relative({"change": tokens, **bounds})))
    for name, shift in entry.get("per_rollout", {}).items():
        means = _means(shift, dollars if name == "usd" else _plain)
        rows.append((COST_NOUNS[name], means, _relative(shift)))
    for name, shift in entry.get("metrics", {}).items():
        rows.append((name, _means(shift, _plain), f"{shift['change']:+z.3g}"))
    return rows


def describe_costs(entry: Entry) -> list[str]:
    """A line for each but tokens, which an entry's heading has."""
    rows = cost_rows(entry)[entry["cost"]["tokens"] is not None :]
    lines = (f"{name}: {means}{', ' if means else ''}{change}" for name, means, change in rows)
    return [line.replace("→", "->") for line in lines]


def describe_spent(cost: Entry) -> str:
    price = "" if cost["usd"] is None else f", {dollars(cost['usd'])}"
    return counted(cost["rollouts"], "rollout") + price


def _means(shift: Entry, written: Callable[[float], str]) -> str:
    if "base" not in shift:
        return ""
    return " → ".join(written(shift[side]) for side in ("base", "candidate"))


def _plain(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def _relative(shift: Entry) -> str:
    bounds = f" ({shift['low']:+z.0%} to {shift['high']:+z.0%})" if "low" in shift else ""
    return f"{shift['change']:+z.0%}{bounds}"
