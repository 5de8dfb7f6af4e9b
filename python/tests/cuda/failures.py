"""How a failure of a call on CUDA tensors reaches Python."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from support import IS_STAND_IN, check, cuda, delay_stream, eventually, expect, fails, on_host

LONG = timedelta(seconds=15)


def finish(work):
    work.wait(LONG)


def has_stopped(data):
    try:
        data.clone().cpu()
    except RuntimeError:
        return True
    return False


@check()
def a_mismatch_stops_the_gpu_before_it_uses_the_result(rank):
    rank.connect()
    data = rank.full(1, 5 + rank.number)
    words = ("count=5", "count=6", "failures.py:")
    work = dist.all_reduce(data, async_op=True)
    with fails("mismatch", *words):
        finish(work)
    eventually(lambda: has_stopped(data))
    assert "count=6" in Path(rank.log).read_text()
    with fails("mismatch", *words):
        dist.all_reduce(data)
    os._exit(0)  # PyTorch may abort as it frees what is on a GPU that has stopped.


@check(COLL_GPU_TRAP="0")
def without_the_trap_other_groups_go_on(rank):
    group, data = dist.new_group(), rank.full(1, dtype=torch.int64)
    op = dist.ReduceOp.SUM if rank.number == 0 else dist.ReduceOp.AVG  # Both are made from a sum.
    with fails("mismatch", "avg of int64"):
        work = dist.all_reduce(data.clone(), op, group, async_op=True)
        assert work.get_future_result().wait() != 0
        assert work.is_completed()
        work.wait()
    with fails("mismatch", "avg of int64"):
        dist.all_reduce(data.clone(), group=group)
    dist.all_reduce(data)
    expect(data, 2)


@check(COLL_GPU_TRAP="0")
def the_end_raises_a_failure_that_nothing_else_has(rank):
    rank.connect()
    work = dist.all_reduce(rank.full(1, 5 + 2 * rank.number), async_op=True)
    with fails("mismatch", "count=7"):
        dist.destroy_process_group()
    assert work.is_completed()


def meet_barrier(rank, calls_ahead):
    data = rank.full(1)
    with fails("mismatch", "all_reduce" if calls_ahead else "first use of CUDA", "barrier"):
        if rank.number == 0:
            for _ in range(calls_ahead):
                dist.all_reduce(data)
            finish(dist.all_reduce(data, async_op=True))
        dist.barrier()


@check(COLL_GPU_TRAP="0")
def a_first_cuda_call_against_a_barrier_is_a_mismatch(rank):
    meet_barrier(rank, 0)


@check(COLL_GPU_TRAP="0")
def so_is_one_that_its_rank_has_run_far_ahead_of(rank):
    rank.connect()
    if rank.number == 1:
        time.sleep(0.3)
    meet_barrier(rank, 100)


@check(COLL_GPU_TRAP="0")
def a_cuda_send_does_not_match_a_cpu_receive(rank):
    with fails("mismatch", "of another type"):
        if rank.number == 0:
            finish(dist.isend(rank.full(1), 1))
        dist.recv(on_host(torch.empty(5)), 0)


@check(ranks=3, COLL_GPU_TRAP="0")
def a_pairs_failure_is_the_whole_groups(rank):
    with fails("mismatch", "between ranks 1 and 2", ranks=[1, 2]):
        if rank.number == 1:
            finish(dist.isend(rank.full(1, 4), 2))
        elif rank.number == 2:
            finish(dist.irecv(rank.full(1, 5), 1))
        dist.barrier()


@check(COLL_GPU_TRAP="0")
def a_lost_rank_is_named(rank):
    rank.connect()
    dist.barrier()
    if rank.number == 1:
        rank.hear("called")
        os._exit(0)
    work = dist.all_reduce(rank.full(1), async_op=True)
    rank.tell("called")
    with fails("peer_lost", ranks=[1]):
        finish(work)


@check(COLL_GPU_TRAP="0")
def a_late_rank_is_named_at_the_deadline(rank):
    rank.connect()
    dist.barrier()
    if rank.number == 1:
        rank.hear("failed")
    options = dist.AllreduceOptions()
    options.timeout = timedelta(milliseconds=300)
    with fails("timeout", ranks=[1]):
        finish(dist.group.WORLD.allreduce([rank.full(1)], options))
        dist.barrier()
    rank.tell("failed")


@check()
def a_receive_that_is_left_aborts_and_spares_the_gpu(rank):
    data = rank.full(rank.number)
    if rank.number == 1:
        finish(dist.isend(data, 0))
        rank.hear("ending")
        delay_stream()  # The receive that rank 0 has waited for must still finish.
        with fails("aborted", "before a receive", ranks=[0]):
            dist.send(data.add_(1), 0)
            dist.barrier()
        return
    left = rank.full(0)
    dist.recv(data, 1)
    dist.recv(data, 1)
    dist.irecv(left, 1)
    rank.tell("ending")
    dist.destroy_process_group()
    expect(data, 2)


@check(ranks=1)
def what_cannot_be_done_is_refused(rank):
    data, short = rank.full(1), rank.full(1, dtype=torch.int16)
    for phrase, call in {
        "no src": lambda group: dist.recv(data, group=group),
        "must be another rank": lambda group: group.send([data], 0, 0),
        "sum of int16": lambda group: dist.all_reduce(short, group=group),
    }.items():
        group = dist.new_group()
        with fails("invalid_argument", phrase, "failures.py:"):
            call(group)
    for phrase, is_async in {"make one before": False, "only those": True}.items():
        group = dist.new_group()
        with fails("invalid_argument", phrase), cuda.graph(cuda.CUDAGraph()):
            dist.all_reduce(data, group=group, async_op=is_async)


@check()
def a_build_without_the_module_says_so_on_every_rank(rank):
    if rank.number == 1:
        sys.modules["coll._cuda"] = None
    with fails("invalid_argument", "takes only CPU tensors", "COLL_PYTHON_CUDA=ON", ranks=[1]):
        dist.all_reduce(rank.full(1))


if IS_STAND_IN:  # Elsewhere PyTorch could not make the tensor.

    @check(ranks=1, STAND_IN_FAULT="no_driver")
    def a_missing_driver_is_named(rank):
        with fails("invalid_argument", "passed a CUDA tensor, but no NVIDIA driver was found"):
            dist.all_reduce(rank.full(1))
