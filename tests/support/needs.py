"""Tools that `.ci/run` provides, and that a plain `make test` may lack."""

import os

import pytest


def need(found, reason):
    """Skips without it; under GIT_EVOLVE_NO_SKIPS, fails."""
    if not found:
        (pytest.fail if os.environ.get("GIT_EVOLVE_NO_SKIPS") else pytest.skip)(reason)
    return found
