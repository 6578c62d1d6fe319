"""An environment with none of the machine's keys, home or git config, and no model or Docker."""

import os
import sys
from pathlib import Path

NO_MODEL = "http://127.0.0.1:9/v1"
_CLEARED = ("ANTHROPIC", "CLAUDE", "AWS_", "GOOGLE_", "CLOUD_ML_", "GIT_", "XDG_", "PRE_COMMIT")
_CLEARED += ("DOCKER_", "GITHUB_", "OPENAI_", "AZURE_", "GEMINI_", "DEEPSEEK_", "OPENROUTER_")
_KEPT = ("GIT_SSL_CAINFO", "GIT_EVOLVE_")
_GIT_CONFIG = """\
[user]
name = Test
email = test@example.invalid
[maintenance]
auto = false  # or each commit and fetch would start another git
"""


def memory_folder():
    """A folder in memory that has room and can hold programs, if the machine has one."""
    if not (folder := Path("/dev/shm")).is_dir():
        return None
    status = os.statvfs(folder)
    has_room = status.f_bavail * status.f_frsize > 2 << 30
    return folder if has_room and not status.f_flag & os.ST_NOEXEC else None


def isolate(monkeypatch, folder):
    for name in list(os.environ):
        if name.startswith(_CLEARED) and not name.startswith(_KEPT):
            monkeypatch.delenv(name)
    for name in ("GIT_EVOLVE_SANDBOX", "GIT_EVOLVE_SANDBOX_READ"):
        monkeypatch.delenv(name, raising=False)
    home, temporary = folder / "home", folder / "tmp"
    (home / "meter").mkdir(parents=True)
    temporary.mkdir()
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name, value in {
        "HOME": str(home),
        # `python3` may be a version manager's script, which takes longer than Python to start.
        "PATH": f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(temporary),
        # Or each process that draws a report would first read every font.
        "MPLCONFIGDIR": str(Path(__file__).parents[2] / "build/matplotlib"),
        "OPENBLAS_NUM_THREADS": "1",  # the others would spin while each command starts
        "GIT_EVOLVE_SANDBOX_WRITE": "~/meter",  # where the samples log their calls
        "GIT_CONFIG_NOSYSTEM": "1",
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        "OPENAI_API_KEY": "dummy",
        "OPENAI_BASE_URL": NO_MODEL,
        "DOCKER_HOST": f"unix://{folder}/no-engine",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
