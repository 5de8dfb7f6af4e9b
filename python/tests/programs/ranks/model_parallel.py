"""FSDP2, and a pipeline of two stages under two schedules."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe

import coll  # noqa: F401


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 65), nn.Tanh(), nn.Linear(65, 65), nn.Linear(65, 3))


def train(model, step, seed):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    source, losses = torch.Generator().manual_seed(seed), []
    for x in torch.randn(15, 32, 16, generator=source):
        optimizer.zero_grad()
        losses += step(x, x[:, :3].sin())
        optimizer.step()
    return [loss.item() for loss in losses]


def sharded(policy):
    model, mesh = make_model(), init_device_mesh("cpu", (2,))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh, mp_policy=policy)

    def step(x, y):
        (loss := nn.functional.mse_loss(model(x).float(), y)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        return [loss]

    return train(model, step, dist.get_rank())


def pipelined(schedule_type):
    rank = dist.get_rank()
    part = make_model()[2 * rank : 2 * rank + 2]
    stage = PipelineStage(part, rank, 2, torch.device("cpu"))
    schedule = schedule_type(stage, 4, loss_fn=nn.functional.mse_loss)

    def step(x, y):
        losses = []
        schedule.step(x) if rank == 0 else schedule.step(target=y, losses=losses)
        return losses

    dist.broadcast_object_list(of_last_stage := [train(part, step, 0)], 1)
    return of_last_stage[0]


def run(backend):
    dist.init_process_group(backend)
    mixed = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    losses = [sharded(MixedPrecisionPolicy()), sharded(mixed)]
    losses += [pipelined(ScheduleGPipe), pipelined(Schedule1F1B)]
    dist.destroy_process_group()
    return losses


theirs, ours = run("gloo"), run("coll")
torch.testing.assert_close(ours, theirs)
assert all(losses[-1] < losses[0] / 2 for losses in ours), ours
print("the losses match")
