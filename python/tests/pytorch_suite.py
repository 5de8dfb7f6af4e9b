"""PyTorch's own distributed tests, from its installed package, on the coll backend.

pytest python/tests/pytorch_suite.py    # needs expecttest, hypothesis and numpy

Many tests skip every backend but one that they name. BACKEND=gloo or BACKEND=mpi lets those
through, and they too run on coll.
"""

import multiprocessing
import os
import tempfile
from unittest import mock

import coll  # noqa: F401

os.environ["TEMP_DIR"] = tempfile.gettempdir()  # Each test replaces it.
os.environ.setdefault("BACKEND", "coll")
os.environ.setdefault("WORLD_SIZE", "3")

from torch.testing._internal.common_distributed import DistTestCases

DistTestCases.backend_feature["ddp"].add("coll")
DistTestCases.backend_feature["subgroup"].add("coll")
DistTestCases.skip_collective["sendrecv anysource"].add(os.environ["BACKEND"])

from torch.testing._internal.distributed import distributed_test as suite  # noqa: E402

suite.BACKEND = "coll"


class TestColl(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # A rank that is spawned afresh takes seconds to import the suite.
        self._start_processes(multiprocessing.get_context("fork").Process)

    def _test_accumulate_gradients_no_sync(self, *arguments, **keywords):
        """It builds its model only for a backend that it knows. The group is coll's already."""
        with mock.patch.object(suite, "BACKEND", "mpi"):
            super()._test_accumulate_gradients_no_sync(*arguments, **keywords)
