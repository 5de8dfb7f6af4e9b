"""PyTorch's own distributed tests, from its installed package, on the coll backend.

pytest python/tests/pytorch_suite.py    # needs expecttest, hypothesis and numpy
"""

import atexit
import os
import shutil
import tempfile

import coll  # noqa: F401

if "TEMP_DIR" not in os.environ:  # The ranks that each test starts inherit it.
    os.environ["TEMP_DIR"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["TEMP_DIR"], ignore_errors=True)
os.environ["BACKEND"] = "coll"
os.environ.setdefault("WORLD_SIZE", "3")

from torch.testing._internal.common_distributed import DistTestCases

DistTestCases.backend_feature["ddp"].add("coll")
DistTestCases.backend_feature["subgroup"].add("coll")
DistTestCases.skip_collective["sendrecv anysource"].add("coll")

from torch.testing._internal.distributed import distributed_test as suite  # noqa: E402


class TestColl(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._spawn_processes()
