"""The runs that `samples/finished-run.bundle` holds, with the scripted agent.

`main` played the default policy, was tested and audited; `paper` and `early` played RRSI, and
`patterns` ActiveSaddler. The verdicts of `early` list no trials. The branch `mine` was reviewed.
Every version must open this very file, so it is never made again.
"""

from support.project import ROOT

BUNDLE = ROOT / "tests/samples/finished-run.bundle"
