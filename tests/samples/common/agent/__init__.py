"""A scripted agent that reverses words. It gets the long ones right only if told to take care.

It logs each call in the home folder, so that tests count rollouts from outside.
"""

from pathlib import Path

PROMPT = Path(__file__).with_name("prompt.txt").read_text()


class RateLimitError(Exception):
    pass


def answer(word):
    log = Path.home() / "meter/calls.log"
    with log.open("a") as file:
        file.write(f"{word}\n")
    is_careful = "letter by letter" in PROMPT
    if is_careful and not log.with_name("was-limited").exists():
        log.with_name("was-limited").touch()
        raise RateLimitError("the provider is busy")
    if not is_careful and word.startswith("q"):
        raise IndexError("the agent fell over")
    return word[::-1] if is_careful or len(word) < 4 else word
