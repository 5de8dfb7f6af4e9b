"""PyTorch's own distributed tests, from its installed package, on Gloo and then on coll.

python python/tests/pytorch_suite.py    # needs pytest, expecttest, hypothesis and numpy

It fails if Gloo passes a test that coll does not, unless that is listed below; and if coll passes
one that is listed. Further arguments go to pytest. The suite chooses its tests by the backend's
name, so it is told that both are Gloo.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections import Counter
from unittest import mock
from xml.etree import ElementTree

import coll  # noqa: F401

os.environ["TEMP_DIR"] = tempfile.gettempdir()  # Each test replaces it.
os.environ.setdefault("BACKEND", "gloo")
os.environ.setdefault("WORLD_SIZE", "8")  # With fewer, the tests of sub-groups are skipped.
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

from torch.testing._internal.common_distributed import DistTestCases
from torch.testing._internal.distributed import distributed_test as suite

_GLOOS_WORDS = "it looks for Gloo's words about the messages to and from rank 0, which coll lacks"
KNOWN_FAILURES = {
    "test_ddp_logging_data_cpu": 'PyTorch logs the name of any backend but its own as "custom"',
    "test_monitored_barrier_failure_order": _GLOOS_WORDS,
    "test_monitored_barrier_gloo": _GLOOS_WORDS,
    "test_monitored_barrier_gloo_rank_0_timeout": (
        "it expects rank 0, the only rank that has come, to be blamed; coll names the absent ones"
    ),
}

suite.BACKEND = os.environ.get("SUITE_BACKEND", "coll")
suite.PROFILING_SUPPORTED_BACKENDS.append("coll")
suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("coll")
DistTestCases.backend_feature["ddp"].add("coll")
DistTestCases.backend_feature["subgroup"].add("coll")


class TestBackend(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # A rank that is spawned afresh takes seconds to import the suite.
        self._start_processes(multiprocessing.get_context("fork").Process)

    def _test_accumulate_gradients_no_sync(self, *arguments, **keywords):
        """It builds its model only for a backend that it knows. The group exists already."""
        with mock.patch.object(suite, "BACKEND", "mpi"):
            super()._test_accumulate_gradients_no_sync(*arguments, **keywords)


def run_on(backend):
    """Each test's outcome: "passed", "skipped", "failure" or "error"."""
    with tempfile.NamedTemporaryFile() as report:
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=no",
            f"--junitxml={report.name}",
            __file__,
        ]
        subprocess.run([*command, *sys.argv[1:]], env={**os.environ, "SUITE_BACKEND": backend})
        cases = ElementTree.parse(report.name).iter("testcase")
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def main():
    gloo, ours = run_on("gloo"), run_on("coll")
    print(f"Gloo: {dict(Counter(gloo.values()))}\ncoll: {dict(Counter(ours.values()))}")
    fair = {name for name, outcome in gloo.items() if outcome == "passed"}
    behind = {name for name in fair if ours.get(name) != "passed"}
    for name in sorted(behind):
        print(f"{name}: {KNOWN_FAILURES.get(name, 'NOT LISTED')}")
    for name in sorted(fair & KNOWN_FAILURES.keys() - behind):
        print(f"{name}: LISTED, BUT IT PASSES")
    return 0 if fair and behind == fair & KNOWN_FAILURES.keys() else 1


if __name__ == "__main__":
    sys.exit(main())
