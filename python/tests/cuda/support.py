"""What the checks share. They run unchanged on a GPU and on the CPU stand-in."""

import contextlib
import os
import time
from dataclasses import dataclass

import torch
import torch.distributed as dist

import coll

IS_STAND_IN = bool(os.environ.get("STAND_IN_PAGEABLE"))
if IS_STAND_IN:
    import stand_in as cuda
else:
    from torch import cuda


def check(ranks=2, seconds=20, **environment):
    """Marks a function that each rank runs in a new group, whose timeout is `seconds`."""

    def mark(function):
        function.ranks, function.seconds, function.environment = ranks, seconds, environment
        return function

    return mark


@dataclass
class Rank:
    number: int
    size: int
    device: torch.device
    store: dist.Store
    log: str  # The file that has its stderr.

    def full(self, value, *shape, dtype=torch.float32):
        return torch.full(shape or [5], value, dtype=dtype, device=self.device)

    def connect(self):
        """Makes the group's first call, which waits for the other ranks.

        It also has CUDA load the kernels that the checks use while one of coll's is waiting.
        """
        data = self.full(1, 4, 2)
        dist.all_reduce(data.t())
        torch.cat([data.add_(1).fill_(1).clone(), data])
        cuda._sleep(1)
        expect(data, 1)

    def tell(self, event):
        self.store.set(event, "")

    def hear(self, event):
        self.store.wait([event])


def delay_stream():
    """Keeps the current stream busy for about a tenth of a second."""
    cuda._sleep(200_000_000)


def on_host(tensor):
    """A CPU tensor that the stand-in, too, takes for one."""
    tensor.is_on_host = True
    return tensor


def expect(tensor, wanted):
    """Reads it in the order of the current stream."""
    found = tensor.clone().cpu()
    wanted = torch.as_tensor(wanted).to(found.dtype).expand_as(found)
    assert torch.equal(found, wanted), f"got {found}, and not {wanted}"


def eventually(is_true):
    end = time.monotonic() + 10
    while not is_true():
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.01)


@contextlib.contextmanager
def fails(code, *phrases, ranks=None):
    try:
        yield
    except coll.Error as failure:
        if failure.code != code or any(each not in str(failure) for each in phrases):
            raise
        assert ranks in (None, failure.ranks), failure.ranks
    else:
        raise AssertionError(f"there was no {code} error")
