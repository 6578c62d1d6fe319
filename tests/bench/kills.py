"""70 kills with SIGKILL at random moments, in runs of each policy. See `support/kills.py`."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment

from support.kills import play_with_kills, small_run

KILLS = 70
POLICIES = ["default", "rrsi", "activesaddler"]


def main():
    with clean_environment() as folder:
        for policy in sys.argv[1:] or POLICIES:
            kills = promoted = runs = 0
            while kills < KILLS:
                project = small_run(folder / f"{policy}{(runs := runs + 1)}", policy)
                kills += play_with_kills(project, random.Random(runs), KILLS - kills)
                promoted += project.json("status")["verdicts"].get("accepted", 0)
            print(f"{policy}: {kills} kills in {runs} runs, which accepted {promoted}", flush=True)


if __name__ == "__main__":
    main()
