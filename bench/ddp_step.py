"""Training steps under coll, Gloo and a backend that does nothing, in alternating batches.

torchrun --standalone --nproc-per-node 2 bench/ddp_step.py    # PyTorch 2.16 or later

A step's time in communication is its time, less that of the same step on the backend that does
nothing. That counts what a backend's threads take from the computation too. Where a model lies in
memory can slow it by a third, which in that baseline would flatter coll. So there are two such
models, and the faster one counts.
"""

import signal
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import Backend, Work
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

import coll  # noqa: F401

ROUNDS = 25
WIDTHS = (128, 512, 2048)

# It runs a batch, and returns the seconds for one repetition on the slowest rank.
Batch = Callable[[], float]


class Finished(Work):
    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__()
        self._future: Future[list[Tensor]] = Future()
        self._future.set_result(tensors)

    def wait(self, timeout: object = None) -> bool:
        return True

    def get_future(self) -> Future[list[Tensor]]:
        return self._future


class Nothing(Backend):
    def allreduce(self, tensors: list[Tensor], opts: Any) -> Work | None:
        return Finished(tensors) if opts.asyncOp else None

    broadcast = allreduce

    def getBackendName(self) -> str:
        return "nothing"


def timed(action: Callable[[], object], repetitions: int) -> Batch:
    def batch() -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(repetitions):
            action()
        spent = torch.tensor((time.perf_counter() - start) / repetitions)
        dist.all_reduce(spent, dist.ReduceOp.MAX)
        return spent.item()

    batch()
    return batch


def race(batches: Sequence[Batch]) -> list[list[float]]:
    """Each round starts with another of them. Returns each round's times, in the order given."""
    rounds = []
    for first in range(ROUNDS):
        order = [(first + each) % len(batches) for each in range(len(batches))]
        times = {index: batches[index]() for index in order}
        rounds.append([times[index] for index in range(len(batches))])
    return rounds


def make_model(width: int) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(*[part for _ in range(4) for part in (nn.Linear(width, width), nn.Tanh())])


def replicated(width: int, group: dist.ProcessGroup) -> nn.Module:
    return DistributedDataParallel(make_model(width), process_group=group, init_sync=False)


def sharded(width: int, group: dist.ProcessGroup) -> nn.Module:
    model, mesh = make_model(width), DeviceMesh.from_group(group, "cpu")
    for part in (*model[::2], model):
        fully_shard(part, mesh=mesh)
    return model


def steps(model: nn.Module, width: int) -> Batch:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x = torch.randn(32, width, generator=torch.Generator().manual_seed(dist.get_rank()))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x.sin()).backward()
        optimizer.step()

    return timed(step, max(2, 4096 // width))


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def race_steps(name: str, width: int, models: Sequence[nn.Module]) -> None:
    """The models are coll's, Gloo's and any on the backend that does nothing."""
    rounds = race([steps(model, width) for model in models])
    ms = [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]
    weights = list(zip(models[0].parameters(), models[1].parameters(), strict=True))
    local = [[getattr(each, "_local_tensor", each) for each in pair] for pair in weights]
    text = f"{name} {sum(a.numel() for a, _ in weights):>10,} weights:"
    text += f" coll {ms[0]:.2f} ms, Gloo {ms[1]:.2f} ms,"
    text += f" ratio {statistics.median(times[1] / times[0] for times in rounds):.2f},"
    if len(models) > 2:
        best = ms.index(min(ms[2:]), 2)
        share = statistics.median((t[0] - t[best]) / (t[1] - t[best]) for t in rounds)
        text += f" nothing {ms[best]:.2f} ms, communication {share:.2f} of Gloo's,"
    report(f"{text} largest difference {max((a - b).abs().max().item() for a, b in local):.1e}")


def race_one_element(name: str, groups: Sequence[dist.ProcessGroup]) -> None:
    data = torch.zeros(1)

    def calls(group: dist.ProcessGroup) -> Batch:
        return timed(lambda: dist.all_reduce(data, group=group), 1000)

    rounds = race([calls(group) for group in groups])
    us = [1e6 * statistics.median(times) for times in zip(*rounds, strict=True)]
    extra = 1e6 * statistics.median(ours - none for ours, _, none in rounds)
    report(
        f"{name}: coll {us[0]:.1f} us, Gloo {us[1]:.1f} us,"
        f" nothing {us[2]:.1f} us, coll less nothing {extra:.1f} us"
    )


def main() -> None:
    torch.set_num_threads(1)
    dist.Backend.register_backend("nothing", lambda _, r, n, __: Nothing(r, n), devices=["cpu"])
    dist.init_process_group("coll")
    groups: list[Any] = [dist.new_group(backend=name) for name in ("coll", "gloo", "nothing")]
    race_one_element("all_reduce of one element", groups)
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    race_one_element("the same with a handler for SIGTERM", groups)
    signal.signal(signal.SIGTERM, usual)
    for width in WIDTHS:
        race_steps("DDP  ", width, [replicated(width, group) for group in (*groups, groups[2])])
    # With no communication FSDP2 would compute on memory that nothing has written.
    for width in WIDTHS:
        race_steps("FSDP2", width, [sharded(width, group) for group in groups[:2]])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
