"""The parts of DDP that ask more of a backend than a plain step does, each against Gloo."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import coll  # noqa: F401

dist.init_process_group("coll")
rank = dist.get_rank()
gloo = dist.new_group(backend="gloo")


def wrap(make, group):
    torch.manual_seed(0)
    model = DistributedDataParallel(make(), process_group=group)
    torch.manual_seed(rank + 1)
    return model


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def uneven_inputs(group):
    model = wrap(lambda: nn.Linear(4, 3), group)
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    with model.join(divide_by_initial_world_size=False):
        return train(model, torch.randn(2 + 3 * rank, 5, 4))


def compressed(group):
    model = wrap(lambda: nn.Linear(4, 3), group)
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    return train(model, torch.randn(3, 5, 4))


def sparse_embedding(group):
    model = wrap(lambda: nn.Sequential(nn.Embedding(50, 4, sparse=True), nn.Linear(4, 3)), group)
    return train(model, torch.randint(50, (3, 6)))


for case in (uneven_inputs, compressed, sparse_embedding):
    torch.testing.assert_close(case(None), case(gloo))

failing = wrap(lambda: nn.Linear(4, 3), dist.new_group())
failing._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
with pytest.raises(RuntimeError, match="ranks disagree"):
    if rank == 1:
        dist.barrier(failing.process_group)
    train(failing, torch.randn(1, 5, 4))

dist.destroy_process_group()
print("DDP agrees with Gloo")
