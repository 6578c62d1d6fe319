"""Scores the agent on one message. evolve.yaml names `solve` as the runner."""

from typing import Any

from agent.router import Router, Routing

ROUTER = Router()


def solve(text: str, label: str) -> dict[str, Any]:
    routing = ROUTER.route(text)
    if routing.tool == label:
        return {"score": 1}
    return {"score": 0, "feedback": diagnose(routing, label)}


def diagnose(routing: Routing, label: str) -> str:
    """Feedback that names the fault is what lets failures be grouped into patterns."""
    faults = []
    if routing.reply not in ROUTER.tools:
        chatted = "The model answered the customer in prose instead of naming a tool"
        faults.append("The model made up a tool name" if "_" in routing.reply else chatted)
    if not routing.shown:
        faults.append("The prompt held no worked example")
    elif label not in routing.shown:
        faults.append("Retrieval recalled only examples of other tools")
    elif not faults:
        faults.append("The model passed over the recalled example of the right tool")
    return "; ".join(faults)
