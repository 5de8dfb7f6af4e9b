"""Each failure is staged in a group of its own. At the end rank 2 dies."""

import inspect
import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import coll

dist.init_process_group("coll", timeout=timedelta(seconds=120))
rank = dist.get_rank()


def fails(code, ranks, call, *arguments, **keywords):
    with pytest.raises(coll.Error) as raised:
        call(*arguments, **keywords)
    assert (raised.value.code, raised.value.ranks) == (code, ranks), raised.value
    return str(raised.value)


def mismatch():
    group = dist.new_group()
    line = inspect.currentframe().f_lineno
    with pytest.raises(coll.Error) as raised:
        if rank == 1:
            dist.broadcast(torch.ones(5), 0, group)
        else:
            dist.all_reduce(torch.ones(7), group=group)
    assert (raised.value.code, raised.value.ranks) == ("mismatch", [1])
    assert f"root=0) at failures.py:{line + 3}" in " ".join(str(raised.value).split())
    assert f"at failures.py:{line + 5}" in str(raised.value)
    fails("mismatch", [1], dist.barrier, group)


def mismatch_in_ddp():
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=dist.new_group())
    with pytest.raises(RuntimeError, match="ranks disagree"):
        if rank == 2:
            dist.barrier(model.process_group)
        model(torch.ones(2)).sum().backward()


def refusals():
    with torch._subclasses.FakeTensorMode():
        on_gpu = torch.empty(3, device="cuda")
    cases = [
        (on_gpu, dist.ReduceOp.SUM, "on cuda:0; the coll backend takes only CPU tensors"),
        (torch.ones(3).to_sparse(), dist.ReduceOp.SUM, "only dense"),
        (torch.ones(1).expand(3), dist.ReduceOp.SUM, "an expanded tensor"),
        (torch.ones(3, dtype=torch.int32), dist.ReduceOp.AVG, "avg of int32"),
    ]
    for wrong, op, cause in cases:
        group = dist.new_group()
        given = (wrong, op) if rank == 1 else (torch.ones(3),)
        assert cause in fails("invalid_argument", [1], dist.all_reduce, *given, group=group)


def deadline():
    group = dist.new_group(timeout=timedelta(seconds=3))
    if rank != 2:
        work = dist.barrier(group, async_op=True)
        fails("timeout", [], work.wait, timedelta(milliseconds=10))
        fails("timeout", [2], work.wait)
    dist.barrier()


def interruption():
    group = dist.new_group()
    if rank == 0:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            dist.barrier(group)
    if rank == 1:
        assert "KeyboardInterrupt" in fails("aborted", [0], dist.barrier, group)
    dist.barrier()


def absence():
    if rank == 0:
        fails("bootstrap", [1, 2], dist.new_group, timeout=timedelta(seconds=0.2))
    dist.barrier()


def death():
    if rank == 2:
        time.sleep(1)
        os._exit(0)
    fails("peer_lost", [2], dist.barrier)


signal.signal(signal.SIGINT, signal.default_int_handler)
for stage in (mismatch, mismatch_in_ddp, refusals, deadline, interruption, absence, death):
    stage()
print("all failures are named")
