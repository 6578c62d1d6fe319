"""Steps of a scripted model proposer, and how a project names the stand-in."""

BEHAVIOUR = "agent/behaviour.json"
IMPROVE = ("edit_file", {"path": BEHAVIOUR, "old": "4", "new": "7"})


def submit(*files, component="config"):
    edit = {"component": component, "hypothesis": "More reach.", "files": list(files)}
    return ("submit", {"edits": [edit | {"predicts": ["task-5"]}]})


def one_change(path=BEHAVIOUR, old_line='{"solves": 4}', new_text='{"solves": 7}'):
    said = {"cause": "Too little reach.", "component": "config", "hypothesis": "More reach."}
    return said | {"path": path, "old_line": old_line, "new_text": new_text}


def settings(server, provider="anthropic"):
    """With either provider, a reply costs `model_server.PRICE`."""
    if provider == "anthropic":
        return {"name": "claude-sonnet-5-5", "base_url": server.url, "backoff_seconds": 0.01}
    price = {"input": 2, "output": 10, "cache_read": 0.6}
    given = {"name": "qwen3-32b", "provider": provider, "base_url": f"{server.url}/v1"}
    return given | {"price": price, "backoff_seconds": 0.01}
