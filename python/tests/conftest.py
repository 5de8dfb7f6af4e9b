import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def torchrun():
    """Runs a program under torchrun, and returns what it printed."""

    def run(ranks, program, *arguments, options=(), **environment):
        command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        command += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", *options]
        with subprocess.Popen(
            [*command, Path(__file__).parent / "ranks" / program, *arguments],
            env={**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as job:
            try:
                output = job.communicate(timeout=180)[0]
            except subprocess.TimeoutExpired:
                job.terminate()  # Unlike a kill, this has it end its ranks.
                pytest.fail(job.communicate()[0])
        assert job.returncode == 0, output
        return output

    return run
