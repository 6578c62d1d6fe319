"""200 kills with SIGKILL at random moments, over runs of each policy. See `support/kills.py`."""

import itertools
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment

from support.kills import play_with_kills, small_run

KILLS = 200


def main():
    seed, kills, promoted = sys.argv[1:] or ["0"], 0, 0
    policies = itertools.cycle(["default", "rrsi", "activesaddler"])
    with clean_environment() as folder:
        for runs, policy in enumerate(policies, 1):
            project = small_run(folder / str(runs), policy)
            kills += play_with_kills(project, random.Random(f"{seed}{runs}"), KILLS - kills)
            promoted += project.json("status")["verdicts"].get("accepted", 0)
            print(f"{kills} kills in {runs} runs, which accepted {promoted} candidates", flush=True)
            if kills == KILLS:
                return


if __name__ == "__main__":
    main()
