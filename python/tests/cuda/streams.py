"""The order of calls among PyTorch's streams, and the life of their memory."""

import time
import weakref
from datetime import timedelta

import torch.distributed as dist
from support import check, cuda, delay_stream, eventually, expect, fails


def be_late(rank):
    """Rank 1 makes its next call only after rank 0 has got past its own and said "called"."""
    rank.connect()
    if rank.number == 1:
        rank.hear("called")
        time.sleep(0.1)


@check()
def a_call_follows_the_current_stream(rank):
    rank.connect()
    with cuda.stream(cuda.Stream()):
        data = rank.full(0)
        delay_stream()
        data.add_(rank.number + 1)
        dist.all_reduce(data)
        expect(data, 3)


@check()
def a_wait_holds_up_the_stream_and_not_the_host(rank):
    data, other = rank.full(1), rank.full(1)
    be_late(rank)
    work = dist.all_reduce(data, async_op=True)
    if rank.number == 0:
        expect(other.add_(1), 2)  # The stream goes on until the wait.
        with fails("timeout", "its call goes on"):
            work.wait(timedelta(milliseconds=10))
    work.wait()
    data.add_(10)
    assert rank.number == 1 or not work.is_completed()
    rank.tell("called")
    expect(data, 12)
    assert work.is_completed()
    assert work.get_future_result().wait() == 0


@check()
def a_future_is_ordered_after_its_call(rank):
    first, second = rank.full(1), rank.full(2)
    be_late(rank)
    works = [dist.all_reduce(each, async_op=True) for each in (first, second)]
    rank.tell("called")
    expect(works[0].get_future().then(lambda done: done.value()[0] + 1).wait(), 3)
    expect(works[1].get_future().wait()[0], 4)


@check()
def copies_keep_the_order_of_the_calls(rank):
    data = rank.full(1, 4, 2)
    be_late(rank)
    # The first is copied back after its call. The second is copied before its call too.
    dist.all_gather(list(data.t()), rank.full(rank.number + 1, 4), async_op=True)
    rank.tell("called")
    dist.all_reduce(data[:, 1], async_op=True).wait()
    expect(data, [1, 4])


@check()
def memory_is_held_until_its_call_is_over(rank):
    whole, own = rank.full(-1, 2000), rank.full(7, 1000)
    be_late(rank)
    storage = weakref.ref(own.untyped_storage())
    work = dist.all_gather_into_tensor(whole, own, async_op=True)
    del own
    if rank.number == 0:
        with cuda.stream(cuda.Stream()):
            work.wait()  # This does not order the stream that the memory would go back to.
        assert storage() is not None
        expect(rank.full(-2, 1000), -2)  # This would get the same memory.
    rank.tell("called")
    work.wait()
    assert storage() is None
    expect(whole, 7)


@check()
def a_call_that_is_never_waited_for_frees_its_memory(rank):
    data = rank.full(1)
    storage = weakref.ref(data.untyped_storage())
    dist.all_reduce(data, async_op=True)
    del data
    dist.barrier()
    dist.all_reduce(rank.full(1))
    eventually(lambda: storage() is None)  # PyTorch may keep a call until it hears the outcome.


@check()
def a_barrier_waits_for_the_gpu(rank):
    rank.connect()
    data = rank.full(1)
    with cuda.stream(cuda.Stream()):
        delay_stream()
        work = dist.all_reduce(data, async_op=True)
    dist.barrier()
    assert work.is_completed()


@check()
def a_group_ends_after_its_calls(rank):
    data, peer = rank.full(rank.number), 1 - rank.number
    for _ in range(2):
        (dist.send if rank.number == 0 else dist.recv)(data, peer)
        if rank.number == 0:
            delay_stream()
            data.add_(1)
    dist.destroy_process_group()
    expect(data, 2 - rank.number)


@check()
def a_graph_replays_a_blocking_collective(rank):
    rank.connect()
    data, graph = rank.full(1), cuda.CUDAGraph()
    with cuda.graph(graph):
        dist.all_reduce(data)
    for _ in range(3):
        graph.replay()
    dist.all_reduce(data)
    expect(data, 16)
