"""Python loads this at its start, under `check`. It logs each file that the sandbox refuses.

A program may catch such an error and go on without the file, and nothing else would show that.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_HERE = os.path.dirname(__file__)  # noqa: PTH120
_LOG = f"{_HERE}/denials.log"
_tried = {_LOG}


def _log_refusal(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        path = os.path.abspath(arguments[0])  # noqa: PTH100
        if path not in _tried and os.path.isfile(path):  # noqa: PTH113
            _tried.add(path)
            try:
                os.close(os.open(path, os.O_RDONLY))
            except PermissionError as error:
                with open(_LOG, "a", errors="replace") as log:  # noqa: PTH123
                    print(error, file=log)


sys.addaudithook(_log_refusal)

# This file stands in front of the installation's own, if there is one.
_others = [folder for folder in sys.path if folder != _HERE]
_own = PathFinder.find_spec("sitecustomize", _others)
if _own and _own.loader:
    _own.loader.exec_module(module_from_spec(_own))
