"""What the tests of packaging share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]


def run(*command: str | Path, fails: bool = False, **environment: str) -> str:
    """Returns what the command printed, on one line, since CMake wraps its messages."""
    done = subprocess.run(
        command,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode != 0) == fails, done.stdout
    return " ".join(done.stdout.split())
