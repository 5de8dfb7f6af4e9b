"""Every call against what PyTorch computes from all the ranks' inputs."""

import functools
import gc
import json
import operator
import os
import sys
import threading
import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch._C import _distributed_c10d
from torch._C._distributed_c10d import WorkResult
from torch.distributed import ReduceOp

import coll  # noqa: F401

# Before 2.15 PyTorch binds a group only to a GPU.
bound = torch.device("cpu", 0) if torch.__version__ >= "2.15" else None
dist.init_process_group("coll", device_id=bound)
rank, size = dist.get_rank(), dist.get_world_size()
ranks = range(size)
same = functools.partial(torch.testing.assert_close, rtol=0, atol=0)


def of(owner, rows=6, dtype=torch.float32):
    return ((torch.arange(rows * 4) * (owner + 2)) % 5).reshape(rows, 4).to(dtype)


def plain(tensor):
    return tensor.clone()


def strided(tensor):
    return torch.zeros(*tensor.shape, 2, dtype=tensor.dtype)[..., 1].copy_(tensor)


def transposed(tensor):
    return tensor.t().contiguous().t()


def reductions():
    folds = {ReduceOp.SUM: operator.add, ReduceOp.PRODUCT: operator.mul}
    folds |= {ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    bits = {ReduceOp.BAND: operator.and_, ReduceOp.BOR: operator.or_, ReduceOp.BXOR: operator.xor}
    floats = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    integers = [torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
    for dtype in floats + integers:
        for op, fold in (folds | bits if dtype in integers else folds).items():
            data = of(rank, dtype=dtype)
            dist.all_reduce(data, op)
            same(data, functools.reduce(fold, [of(r, dtype=dtype) for r in ranks]))
    data = of(rank) * size
    dist.all_reduce(data, ReduceOp.AVG)
    same(data, sum(of(r) for r in ranks))
    data = of(rank, dtype=torch.float8_e4m3fn)
    dist.broadcast(data, 1)
    same(data.float(), of(1))
    dist.all_reduce(torch.empty(0))


def derived_reductions():
    """The averages are negative and not whole, and their sums do not fit the type."""
    for dtype, base in [(torch.int8, -120), (torch.uint8, 250), (torch.int64, -(2**55))]:
        inputs = [(of(r).long() + base).to(dtype) for r in ranks]
        mean = sum(each.long() for each in inputs).div(size, rounding_mode="trunc").to(dtype)
        dist.all_reduce(data := strided(inputs[rank]), ReduceOp.AVG, async_op=True).wait()
        same(data, mean)
        dist.reduce(data := plain(inputs[rank]), 1, ReduceOp.AVG)
        same(data, mean if rank == 1 else inputs[rank])
        dist.reduce_scatter_tensor(data := mean[:2].clone().zero_(), inputs[rank], ReduceOp.AVG)
        same(data, mean[2 * rank : 2 * rank + 2])
    total = sum(of(r) * (r + 0.5) for r in ranks)
    for factor in (rank + 0.5, torch.tensor([rank + 0.5])):
        op = dist._make_nccl_premul_sum(factor)
        dist.all_reduce(data := of(rank), op)
        same(data, total)
        dist.reduce_scatter_tensor(data := torch.zeros(2, 4), given := of(rank), op)
        same([data, given], [total[2 * rank : 2 * rank + 2], of(rank)])


def sparse():
    """Rank 1 has no entries, and rank 2 has each of its own twice."""
    for dimensions, dtype in [(1, torch.float16), (2, torch.float64)]:
        inputs = [of(r, dtype=dtype).mul(r != 1).to_sparse(dimensions) for r in ranks]
        indices, values = inputs[2].indices().repeat(1, 2), torch.cat([inputs[2].values()] * 2)
        inputs[2] = torch.sparse_coo_tensor(indices, values, (6, 4), check_invariants=True)
        total = sum(each.to_dense() for each in inputs)
        dist.all_reduce(data := inputs[rank].clone(), async_op=True)
        dist.all_reduce(data)
        assert data.is_coalesced()
        same(data.to_dense(), total * size)
    dist.all_reduce(data := torch.zeros(3, 2).to_sparse())
    assert data._nnz() == 0
    one = torch.sparse_coo_tensor([[1]], torch.ones(3, 2)[:1, 0], [2], check_invariants=True)
    dist.all_reduce(one)
    same(one.to_dense(), torch.tensor([0.0, size]))


def copies_of_unfinished_results():
    """Rank 0 is late, so the others' first call is still running when they make the second."""
    cases = [
        (torch.int32, lambda data: dist.all_reduce(data, ReduceOp.AVG), 1),
        (torch.float32, lambda data: dist.all_reduce(data, dist._make_nccl_premul_sum(2.0)), 6),
        (torch.float32, lambda data: dist.all_reduce(data.t()), 3),
    ]
    for dtype, second, factor in cases:
        time.sleep(0.05 * (rank == 0))
        dist.all_reduce(data := of(rank, dtype=dtype), async_op=True)
        second(data)
        same(data, factor * sum(of(r, dtype=dtype) for r in ranks))


def nested_futures():
    """Each callback waits for a later call's future, so none can wait its turn for a thread."""
    for get in (lambda work: work.get_future(), lambda work: work.get_future_result()):
        time.sleep(0.05 * (rank == 0))
        works = [dist.all_reduce(of(rank).half(), async_op=True) for _ in range(os.cpu_count() + 1)]
        futures = [get(work) for work in works]
        waiting = [each.then(lambda _, last=futures[-1]: last.wait()) for each in futures[:-1]]
        assert len(torch.futures.wait_all(waiting)) == os.cpu_count()


def any_source():
    if rank != 0:
        return dist.send(of(rank), 0, tag=4)
    first = dist.recv(data := strided(of(0)), tag=4)
    same(data, of(first))
    work = dist.irecv(data, tag=4)
    work.wait()
    assert {first, work._source_rank()} == {1, 2}
    same(data, of(work._source_rank()))


def profile():
    with torch.profiler.profile(record_shapes=True) as recorded:
        dist.all_reduce(torch.ones(5))
        dist.broadcast(torch.ones(7), 0, async_op=True).wait()
    events = [event for event in recorded.events() if event.name.startswith("coll:")]
    shown = [(event.name, event.input_shapes) for event in events]
    assert all(event.is_async and event.time_range.elapsed_us() > 0 for event in events)
    assert shown == [("coll:all_reduce", [[5]]), ("coll:broadcast", [[7]])], shown


def threads():
    """One thread's calls wait while another's has the communicator."""
    if rank == 0:
        for peer in ranks[1:]:
            dist.recv(torch.zeros(1), peer)
        dist.all_reduce(first := of(rank))
        dist.all_reduce(second := of(rank, 3))
    else:
        other = threading.Thread(target=dist.all_reduce, args=[first := of(rank)])
        other.start()
        while not any(f.f_code.co_name == "all_reduce" for f in sys._current_frames().values()):
            time.sleep(0.01)
        time.sleep(0.1)
        work = dist.all_reduce(second := of(rank, 3), async_op=True)
        dist.send(torch.zeros(1), 0)
        work.wait()
        other.join()
    same([first, second], [sum(of(r) for r in ranks), sum(of(r, 3) for r in ranks)])


def collectives(lay):
    total = sum(of(r) for r in ranks)
    own = slice(2 * rank, 2 * rank + 2)

    def blank(rows=6):
        return lay(torch.zeros(rows, 4))

    dist.all_reduce(data := lay(of(rank)).requires_grad_())
    same(data, total)
    dist.reduce(data := lay(of(rank)), 1)
    same(data, total if rank == 1 else of(rank))
    dist.broadcast(data := lay(of(rank)), 2)
    same(data, of(2))
    dist.all_gather(blocks := [blank(r + 1) for r in ranks], lay(of(rank, rank + 1)))
    same(blocks, [of(r, r + 1) for r in ranks])
    dist.all_gather_into_tensor(data := blank(6 * size), lay(of(rank)))
    same(data, torch.cat([of(r) for r in ranks]))
    dist.reduce_scatter_tensor(data := blank(2), lay(of(rank)))
    same(data, total[own])
    dist.reduce_scatter(data := blank(rank + 1), [lay(x) for x in of(rank).split([1, 2, 3])])
    same(data, total.split([1, 2, 3])[rank])
    dist.gather(lay(of(rank)), blocks := [blank() for _ in ranks] if rank == 1 else None, 1)
    same(blocks, [of(r) for r in ranks] if rank == 1 else None)
    if hasattr(dist, "gather_single"):
        dist.gather_single(lay(of(rank)), data := blank(6 * size) if rank == 1 else None, 1)
        same(data, torch.cat([of(r) for r in ranks]) if rank == 1 else None)
    dist.scatter(data := blank(), [lay(of(r)) for r in ranks] if rank == 2 else None, 2)
    same(data, of(rank))
    dist.all_to_all_single(data := blank(), lay(of(rank)))
    same(data, torch.cat([of(r)[own] for r in ranks]))
    dist.all_to_all(blocks := [blank(r) for r in ranks], [lay(of(r, rank)) for r in ranks])
    same(blocks, [of(rank, r) for r in ranks])
    send = dist.P2POp(dist.isend, lay(of(rank)), (rank + 1) % size)
    receive = dist.P2POp(dist.irecv, data := blank(), (rank - 1) % size)
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()
    same(data, of((rank - 1) % size))

    dist.all_reduce(data := lay(of(rank)), async_op=True)  # The work is dropped.
    gc.collect()
    dist.barrier()
    same(data, total)
    data = lay(of(rank))
    for work in [dist.all_reduce(data, async_op=True) for _ in range(2)]:
        work.wait(60.0)
    same(data, total * size)
    with torch.inference_mode():
        work = dist.all_reduce(data := lay(of(rank)), async_op=True)
    same(work.get_future().wait(), [total])


def futures():
    """Rank 0 comes only when told, so the others' calls must be in flight with the GIL free."""
    data = torch.ones(3)
    if rank == 0:
        for peer in ranks[1:]:
            dist.recv(torch.zeros(1), peer)

    def again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    work = dist.all_reduce(data, async_op=True)
    future = work.get_future().then(again)
    if rank != 0:
        waiter = threading.Thread(target=work.wait)
        waiter.start()
        time.sleep(0.1)
        assert not work.is_completed() and not future.done()
        dist.send(torch.zeros(1), 0)
        waiter.join()
    same(future.wait(), torch.full([3], float(size * size)))
    outcome = dist.all_reduce(data := strided(of(rank)), async_op=True).get_future_result()
    assert WorkResult(outcome.wait()) == WorkResult.SUCCESS
    same(data, sum(of(r) for r in ranks))


def short_forms():
    world = dist.group.WORLD
    world.allreduce(data := of(rank), op=ReduceOp.MAX).wait()
    same(data, torch.stack([of(r) for r in ranks]).amax(0))
    world.broadcast(data := of(rank), 1).wait()
    same(data, of(1))
    world.allgather(blocks := [of(0) for _ in ranks], of(rank)).wait()
    same(blocks, [of(r) for r in ranks])
    world.barrier().wait()
    dist.all_reduce(data := functional.all_reduce(torch.ones(2), "sum", world))
    same(data + 0, torch.full([2], float(size * size)))


def compiled():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def double_sum(data):
        return functional.all_reduce(data * 2, "sum", dist.group.WORLD) + 0

    same(double_sum(of(rank)), 2 * sum(of(r) for r in ranks))


def groups():
    group = dist.new_group([0, 2])
    if rank != 1:
        dist.broadcast(data := of(rank), 2, group)
        same(data, of(2))
        assert dist.get_backend(group) == "coll"
        dist.destroy_process_group(group)
    dist.all_gather_object(objects := [None] * size, {"rank": rank})
    assert objects == [{"rank": r} for r in ranks]


def detailed_debugging():
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    group = dist.new_group()
    dist.set_debug_level(dist.DebugLevel.OFF)
    for is_async in (True, False, False):
        dist.all_reduce(data := of(rank), group=group, async_op=is_async)
    same(data, sum(of(r) for r in ranks))
    assert group._get_sequence_number_for_group() == 3


def backend_only():
    """What PyTorch allows only a backend inside its own group."""
    part = dist.split_group(split_ranks=[[0, 2], [1]])
    dist.all_reduce(data := of(rank), group=part)
    same(data, of(1) if rank == 1 else of(0) + of(2))
    mixed = dist.new_group(backend="cpu:coll,cuda:gloo")
    dist.all_reduce(data := torch.tensor([rank]), ReduceOp.AVG, mixed)
    same(data, torch.tensor([1]))
    assert mixed._get_backend(torch.device("cuda")).name() == "gloo"
    dist.all_reduce(torch.ones(11), async_op=True).wait()
    # The recorder hears from whichever thread first sees the call end, which need not be this one.
    for _ in range(1000):
        latest = json.loads(_distributed_c10d._dump_fr_trace_json(backend="coll"))["entries"][-1]
        if latest["state"] == "completed":
            break
        time.sleep(0.01)
    assert (latest["input_sizes"], latest["state"]) == ([[11]], "completed"), latest


reductions()
derived_reductions()
sparse()
copies_of_unfinished_results()
nested_futures()
any_source()
profile()
threads()
for layout in (plain, strided, transposed):
    collectives(layout)
futures()
short_forms()
compiled()
groups()
detailed_debugging()
if torch.__version__ >= "2.16":
    backend_only()
dist.destroy_process_group()
assert not [thread for thread in threading.enumerate() if thread.name == "coll"]
print("all calls are right")
