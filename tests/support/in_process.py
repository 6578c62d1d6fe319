"""The real command, called inside the tests' process, since starting Python takes far longer."""

import gc
import io
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

import pygit2
from pygit2.enums import ConfigLevel

from git_evolve import redaction
from git_evolve.cli.main import main


def call(arguments, folder):
    """As `subprocess.run` would. What a new process has afresh is reset, and put back after."""
    output, errors = io.StringIO(), io.StringIO()
    for level in (ConfigLevel.GLOBAL, ConfigLevel.XDG, ConfigLevel.SYSTEM):
        pygit2.settings.search_path[level] = os.environ["HOME"]
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(gc.unfreeze)
        for change in (
            chdir(folder),
            redirect_stdout(output),
            redirect_stderr(errors),
            patch.multiple(sys, __stdout__=output, stdin=io.StringIO()),
            patch.dict(os.environ),
            patch.object(os, "fsync", lambda descriptor: None),  # test_power_cut.py checks it
            patch.object(tempfile, "tempdir", None),
            patch.object(redaction, "_rules", redaction._Rules()),
        ):
            stack.enter_context(change)
        try:
            main([os.fspath(word) for word in arguments], prog_name="git-evolve")
        except SystemExit as ending:
            status = int(ending.code or 0)
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())
