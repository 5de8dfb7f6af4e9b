"""Each failure is staged in a group of its own. At the end rank 2 dies."""

import contextlib
import inspect
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import WorkResult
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
    cases = [
        (torch.ones(3).to_sparse(), dist.ReduceOp.MAX, "can only sum"),
        (torch.ones(1).expand(3), dist.ReduceOp.SUM, "an expanded tensor"),
        (torch.ones(3, dtype=torch.bool), dist.ReduceOp.AVG, "avg of bool"),
        (torch.ones(3, dtype=torch.int32), dist._make_nccl_premul_sum(2.0), "premul_sum of int32"),
    ]
    for wrong, op, cause in cases:
        group = dist.new_group()
        given = (wrong, op) if rank == 1 else (torch.ones(3),)
        assert cause in fails("invalid_argument", [1], dist.all_reduce, *given, group=group)


def limits_of_a_whole_group():
    if torch.__version__ >= "2.16":
        return
    group = dist.new_group(backend="cpu:coll,cuda:gloo")
    with torch._subclasses.FakeTensorMode():
        on_gpu = torch.empty(3, device="cuda")
    given = on_gpu if rank == 1 else torch.ones(3)
    assert "only from 2.16" in fails("invalid_argument", [1], dist.all_reduce, given, group=group)
    with pytest.raises(RuntimeError, match="split"):
        dist.split_group(split_ranks=[[0, 1, 2]])


def disguised_sums():
    """Each of these reaches the library as the same call on every rank, but for its label."""
    counts = torch.ones(3, dtype=torch.int64)
    pairs = [
        ((counts, dist.ReduceOp.AVG), (counts,), "avg of int64"),
        ((torch.ones(3), dist._make_nccl_premul_sum(2.0)), (torch.ones(3),), "premul_sum"),
        ((torch.ones(4).to_sparse(),), (torch.ones(3).to_sparse(),), "sparse sum of float32[4]"),
    ]
    for odd, usual, shown in pairs:
        given = odd if rank == 1 else usual
        assert shown in fails("mismatch", [1], dist.all_reduce, *given, group=dist.new_group())


def mismatch_on_a_thread():
    """The pool's thread runs no line of this file."""
    group = dist.new_group()
    with ThreadPoolExecutor() as pool, pytest.raises(coll.Error, match=r"5\) +at failures.py:"):
        pool.submit(dist.all_reduce, torch.ones(5 if rank == 1 else 3), group=group).result()


def mismatch_in_a_package():
    """The line is this file's, unless the stack has only installed code."""
    package = {"__name__": "helpers", "dist": dist, "torch": torch}
    text = "def call(count, group):\n    dist.all_reduce(torch.ones(count), group=group)"
    exec(compile(text, "/lib/site-packages/helpers.py", "exec"), package)
    given = (5 if rank == 1 else 3, dist.new_group())
    assert fails("mismatch", [1], package["call"], *given).count("at failures.py:") == 2
    with ThreadPoolExecutor() as pool, pytest.raises(coll.Error, match=r"at helpers.py:2\n"):
        pool.submit(package["call"], given[0], dist.new_group()).result()


def lines():
    for setting, is_checked in [("0", False), (" True", True)]:
        os.environ["COLL_CHECK_LINES"] = setting
        group = dist.new_group()
        dist.all_reduce(torch.ones(1), group=group)
        with pytest.raises(coll.Error) if is_checked else contextlib.nullcontext() as raised:
            if rank == 1:
                dist.all_reduce(torch.ones(1), group=group)
            else:
                dist.all_reduce(torch.ones(1), group=group)
    assert (raised.value.code, raised.value.ranks) == ("mismatch", [1])
    os.environ["COLL_CHECK_LINES"] = "maybe"
    assert 'COLL_CHECK_LINES="maybe"' in fails("invalid_argument", [], dist.new_group)
    del os.environ["COLL_CHECK_LINES"]


def shorter_deadlines():
    group = dist.new_group()
    getattr(dist, "set_timeout", lambda limit, of: of.set_timeout(limit))(
        timedelta(seconds=0.5), group
    )
    if rank != 2:
        work = dist.barrier(group, async_op=True)
        assert WorkResult(work.get_future_result().wait()) == WorkResult.TIMEOUT
        fails("timeout", [2], work.wait)
    group = dist.new_group()
    group.monitored_barrier(timedelta(seconds=60))
    if rank == 0:
        text = fails("timeout", [1, 2], group.monitored_barrier, timedelta(seconds=0.5))
        assert "Ranks 1, 2 failed to pass monitoredBarrier" in text
    dist.barrier()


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


def interrupt(number, group, handler):
    """Has the handler run during a barrier."""
    signal.signal(number, lambda *_: handler())
    threading.Timer(0.3, os.kill, [os.getpid(), number]).start()
    try:
        dist.barrier(group)
    finally:
        signal.signal(number, signal.SIG_DFL)


def preemption():
    """Rank 0's handler makes a call of its own, inside one that rank 1 joins only when told."""
    group, data = dist.new_group([0, 1]), torch.ones(1)
    if rank == 0:
        interrupt(
            signal.SIGUSR1, group, lambda: (dist.send(data, 1), dist.all_reduce(data, group=group))
        )
    if rank == 1:
        dist.recv(data, 0)
        dist.barrier(group)
        dist.all_reduce(data, group=group)
    assert data == (1 if rank == 2 else 2)


def other_signals():
    """For these, the barrier stays on the caller's thread."""
    group = dist.new_group([0, 1])
    if rank == 0:
        interrupt(signal.SIGURG, group, lambda: dist.send(torch.ones(1), 1))
        nested = (signal.SIGURG, group, lambda: dist.barrier(group))
        assert "from a signal handler" in fails("invalid_argument", [0], interrupt, *nested)
    if rank == 1:
        dist.recv(torch.ones(1), 0)
        dist.barrier(group)
    group = dist.new_group([0, 1])
    if rank == 0:
        destroying = (signal.SIGURG, group, lambda: dist.destroy_process_group(group))
        fails("aborted", [0], interrupt, *destroying)
    dist.barrier()


def no_senders():
    group = dist.new_group([0, 1])
    if rank == 0:
        with pytest.raises(coll.Error, match="any rank") as raised:
            dist.recv(torch.ones(1), group=group)
        assert raised.value.code == "peer_lost"
    if rank == 1:
        dist.destroy_process_group(group)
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
for stage in (
    *(mismatch, mismatch_in_ddp, mismatch_on_a_thread, mismatch_in_a_package),
    *(disguised_sums, lines, refusals, limits_of_a_whole_group),
    *(deadline, shorter_deadlines, interruption, preemption, other_signals),
    *(no_senders, absence, death),
):
    stage()
print("all failures are named")
