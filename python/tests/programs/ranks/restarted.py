"""DDP that resumes from a checkpoint, after a rank is killed and again after one raises."""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import coll  # noqa: F401

attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
dist.init_process_group("coll")
rank = dist.get_rank()


def train(group, saved):
    torch.manual_seed(0)
    model, losses = DistributedDataParallel(nn.Linear(8, 2), process_group=group), []
    if saved.exists():
        weights, losses = torch.load(saved)
        model.load_state_dict(weights)
    resumed_at = len(losses)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(resumed_at, 12):
        x = torch.randn(16, 8, generator=torch.Generator().manual_seed(2 * step + rank))
        optimizer.zero_grad()
        (loss := nn.functional.mse_loss(model(x), x[:, :2])).backward()
        optimizer.step()
        dist.all_reduce(total := loss.detach(), group=group)
        if (attempt, step, rank) == (0, 4, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        if (attempt, step, rank) == (1, 8, 0):
            raise ValueError("a staged failure")
        losses.append(total.item())
        dist.barrier(group)
        if rank == 0:
            torch.save((model.state_dict(), losses), saved)
        dist.barrier(group)
    return resumed_at, losses


resumed_at, ours = train(None, Path(sys.argv[1], "coll.pt"))
assert resumed_at == 8
_, theirs = train(dist.new_group(backend="gloo"), Path(sys.argv[1], "gloo.pt"))
torch.testing.assert_close(ours, theirs)
dist.destroy_process_group()
print(f"the losses match after {attempt} restarts")
