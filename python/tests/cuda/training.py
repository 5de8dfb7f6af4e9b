"""DDP on CUDA tensors, against one process that has the whole batch on the CPU."""

import copy

import torch
import torch._dynamo  # DDP imports it, which takes seconds, so that is done before the ranks fork.
from support import check
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def step(model, inputs, targets):
    model.zero_grad()
    nn.functional.mse_loss(model(inputs), targets).backward()
    with torch.no_grad():
        for weights in model.parameters():
            weights -= 0.1 * weights.grad


@check()
def ddp_matches_one_process(rank):
    def make_model(seed):
        torch.manual_seed(seed)
        layers = [nn.Linear(16, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 4)]
        return nn.Sequential(*layers).double()

    # DDP gives every rank the weights of rank 0. Its buckets are small so that there are several.
    model = DistributedDataParallel(make_model(rank.number).to(rank.device), bucket_cap_mb=0.01)
    alone = make_model(0)
    untrained = copy.deepcopy(alone)
    for _ in range(4):
        batch = [torch.randn(rank.size, 8, width, dtype=torch.float64) for width in (16, 4)]
        step(model, *(each[rank.number].to(rank.device) for each in batch))
        step(alone, *batch)
    for found, wanted, first in zip(
        model.parameters(), alone.parameters(), untrained.parameters(), strict=True
    ):
        assert torch.allclose(found.cpu(), wanted, rtol=0, atol=1e-10)
        assert not torch.allclose(wanted, first, rtol=0, atol=1e-5)
