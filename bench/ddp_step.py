"""DDP's step time under coll and under Gloo, in alternating batches of steps.

torchrun --standalone --nproc-per-node 2 bench/ddp_step.py
"""

import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import coll  # noqa: F401

PAIRS = 15


def trainer(width: int, group: dist.ProcessGroup | None) -> tuple[nn.Module, Callable[[], float]]:
    """A model, and a function that trains it a little and returns a step's milliseconds."""
    torch.manual_seed(0)
    layers = [module for _ in range(4) for module in (nn.Linear(width, width), nn.Tanh())]
    model = DistributedDataParallel(nn.Sequential(*layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x = torch.randn(32, width, generator=torch.Generator().manual_seed(dist.get_rank()))
    steps = max(2, 4096 // width)

    def batch() -> float:
        dist.barrier(group)
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), x.sin()).backward()
            optimizer.step()
        spent = torch.tensor((time.perf_counter() - start) * 1e3 / steps)
        dist.all_reduce(spent, dist.ReduceOp.MAX)
        return spent.item()

    batch()
    return model, batch


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("coll")
    gloo = dist.new_group(backend="gloo")
    for width in (128, 512, 2048):
        (model, ours), (twin, theirs) = trainer(width, None), trainer(width, gloo)
        pairs = [(ours(), theirs()) for _ in range(PAIRS)]
        weights = list(zip(model.parameters(), twin.parameters(), strict=True))
        if dist.get_rank() == 0:
            print(
                f"{sum(a.numel() for a, _ in weights):>10,} weights:",
                f"coll {statistics.median(a for a, _ in pairs):.2f} ms,",
                f"Gloo {statistics.median(b for _, b in pairs):.2f} ms,",
                f"ratio {statistics.median(b / a for a, b in pairs):.2f},",
                f"largest difference {max((a - b).abs().max().item() for a, b in weights):.1e}",
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
