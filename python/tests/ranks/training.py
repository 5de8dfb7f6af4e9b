"""DDP against DDP under Gloo, and FSDP2 against one process that has all the data."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import coll  # noqa: F401

cores = set(sorted(os.sched_getaffinity(0))[:2])
os.sched_setaffinity(0, cores)
dist.init_process_group("coll")
rank, size = dist.get_rank(), dist.get_world_size()
own = slice(8 * rank, 8 * rank + 8)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 257), nn.Tanh(), nn.Linear(257, 257), nn.Linear(257, 3))


def train(model, rows):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    source = torch.Generator().manual_seed(1)
    for _ in range(30):
        x = torch.randn(8 * size, 32, generator=source)[rows]
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x[:, :3].sin()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return list(model.parameters())


serial = train(make_model(), slice(None))
assert not torch.allclose(serial[0], next(make_model().parameters()), atol=1e-3)

ours = train(DistributedDataParallel(make_model(), bucket_cap_mb=0.01), own)
# With one core for each rank, the queue's thread keeps to its caller's, and no other is bound.
masks = [os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")]
assert sum(mask < cores for mask in masks) == len(cores) - 1 and os.sched_getaffinity(0) == cores
gloo = dist.new_group(backend="gloo")
theirs = train(DistributedDataParallel(make_model(), process_group=gloo), own)
torch.testing.assert_close(ours, theirs)
torch.testing.assert_close(ours, serial)

sharded, mesh = make_model(), init_device_mesh("cpu", (size,))
for part in (sharded[0], sharded[2], sharded):
    fully_shard(part, mesh=mesh)
torch.testing.assert_close([weight.full_tensor() for weight in train(sharded, own)], serial)

whole = make_model().state_dict()
from_rank_0 = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
set_model_state_dict(sharded, dict(whole) if rank == 0 else {}, options=from_rank_0)
torch.testing.assert_close(sharded[0].weight.full_tensor(), whole["0.weight"])

dist.destroy_process_group()
print("the weights agree")
