"""Times the merge of two one-line edits, in repositories of several sizes.

Each argument is the `bot` folder of another version, which is timed beside this one.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pygit2

SOURCE = Path(__file__).parents[2] / "bot"
SHAPES = [(500, 100), (5_000, 100), (50_000, 100), (50_000, 50_000)]
"""How many files there are in all, and in each folder."""
PROMPT = "".join(f"This is line {number}.\n" for number in range(40))
REPEATS = 7


def seconds_for_a_merge(folder, files, in_each):
    from git_evolve.store.git.diffing import DiffingObjects

    objects = DiffingObjects(pygit2.init_repository(folder, bare=True))
    filler = objects.add_blob(b"Filler.\n")
    paths = [f"folder{number // in_each}/file{number}.md" for number in range(files)]

    def with_prompt(tree, text):
        return objects.edit_tree(tree, {paths[0]: objects.add_blob(text.encode())})

    base, times = with_prompt(objects.edit_tree(None, dict.fromkeys(paths, filler)), PROMPT), []
    for repeat in range(REPEATS):
        first, last = f"First {repeat}.\n", f"Last {repeat}.\n"
        ours, theirs = with_prompt(base, first + PROMPT), with_prompt(base, PROMPT + last)
        started = time.perf_counter()
        merged = objects.carry(base, theirs, ours)
        times.append(time.perf_counter() - started)
        assert merged == with_prompt(base, first + PROMPT + last)
    return statistics.median(times)


def main(sources):
    print("files", "in a folder", *sources, sep="\t")
    for shape in SHAPES:
        times = []
        for source in sources:
            command = [sys.executable, __file__, "--one", *map(str, shape)]
            printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)})
            times.append(f"{float(printed) * 1000:.1f} ms")
        print(*shape, *times, sep="\t")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        with tempfile.TemporaryDirectory() as scratch:
            print(seconds_for_a_merge(scratch, *map(int, sys.argv[2:])))
    else:
        main([SOURCE, *sys.argv[1:]])
