"""Where in a file's structure some lines are, going by indentation."""

from collections.abc import Collection, Iterator


def headings_over(text: str, numbers: Collection[int]) -> Iterator[str]:
    """The lines that these are nested in, each with its decorators."""
    above: list[tuple[float, str]] = []
    decorators = ""
    for number, line in enumerate(text.split("\n"), 1):
        if not (content := line.strip()):
            continue
        # YAML lets a list stand as far left as its key.
        depth = len(line) - len(line.lstrip()) + 0.5 * content.startswith(("- ", ")"))
        while above and above[-1][0] >= depth:
            above.pop()
        above.append((depth, decorators + content))
        decorators = f"{decorators}{content} " if content.startswith("@") else ""
        if number in numbers:
            yield from (heading for _, heading in above)
