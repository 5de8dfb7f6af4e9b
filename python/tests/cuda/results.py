"""Each call's results on CUDA tensors."""

import functools

import torch
import torch.distributed as dist
from support import check, expect, on_host
from torch.distributed import ReduceOp

ARITHMETIC = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul}
ORDER = {ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
BITS = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
AVERAGE = {ReduceOp.AVG: lambda left, right: (left + right) / 2}
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64)
OPERATORS = {
    **dict.fromkeys(FLOATS, ARITHMETIC | ORDER | AVERAGE),
    **dict.fromkeys(INTEGERS, ARITHMETIC | ORDER | BITS | AVERAGE),
    torch.int16: BITS,
    torch.complex64: {ReduceOp.SUM: torch.add} | AVERAGE,
}


@check()
def reductions_match_a_serial_loop(rank):
    for dtype, operators in OPERATORS.items():
        inputs = [torch.tensor(each).to(dtype) for each in ([0, 0, 3, -2, 5], [0, 6, 0, 7, 2])]
        for op, combine in operators.items():
            if op == ReduceOp.AVG and dtype in (torch.bool, torch.uint8):
                continue
            data = inputs[rank.number].to(rank.device, copy=True)
            dist.all_reduce(data, op)
            expect(data, functools.reduce(combine, inputs))


@check(ranks=3)
def every_collective_gives_its_result(rank):
    own, ranks = rank.number, range(3)
    long = (torch.arange(300_001.0) + own).to(rank.device)
    dist.all_reduce(long)
    expect(long, 3 * torch.arange(300_001.0) + 3)
    dist.all_reduce(rank.full(0, 0))

    data = rank.full(own + 1)
    dist.reduce(data, 1)
    expect(data, 6 if own == 1 else own + 1)
    data = rank.full(own, dtype=torch.int16)
    dist.broadcast(data, 2)
    expect(data, 2)
    data = rank.full(own, dtype=torch.uint8)
    dist.broadcast(data.view(torch.float8_e4m3fn), 1)
    expect(data, 1)

    whole = rank.full(-1, 3)
    dist.all_gather_into_tensor(whole, rank.full(own, 1))
    expect(whole, [0, 1, 2])
    dist.reduce_scatter_tensor(data := rank.full(-1, 1), whole)
    expect(data, 3 * own)
    blocks = [rank.full(-1, each + 1) for each in ranks]
    dist.all_gather(blocks, rank.full(own, own + 1))
    expect(torch.cat(blocks), [0, 1, 1, 2, 2, 2])
    dist.reduce_scatter(data := rank.full(-1, own + 1), blocks)
    expect(data, 3 * own)

    blocks = [rank.full(-1, 1) for _ in ranks] if own == 1 else None
    dist.gather(rank.full(own + 4, 1), blocks, 1)
    dist.scatter(data := rank.full(-1, 1), blocks and blocks[::-1], 1)
    expect(data, 6 - own)
    blocks = [rank.full(-1, each + 1) for each in ranks]
    dist.all_to_all(blocks, [rank.full(10 * own + each, own + 1) for each in ranks])
    expect(torch.cat(blocks), torch.tensor([0, 10, 10, 20, 20, 20]) + own)

    columns = rank.full(own, 4, 2)
    dist.all_reduce(columns[:, 1])
    expect(columns, [own, 3])
    dist.all_reduce(data := on_host(torch.ones(2)))
    expect(data, 3)


@check(ranks=1)
def one_rank_is_enough(rank):
    dist.all_gather_into_tensor(data := rank.full(-1), rank.full(3))
    dist.all_reduce(data, ReduceOp.AVG)
    expect(data, 3)


def pass_round_ring(rank, order):
    """Nothing has been connected, and no send can finish before its receive has begun."""
    before, after = (rank.number - 1) % 3, (rank.number + 1) % 3
    for lap in range(2):
        sent, received = rank.full(rank.number + lap, 1_500_000), rank.full(-1, 1_500_000)
        calls = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, received, before)]
        for work in dist.batch_isend_irecv(order(calls)):
            work.wait()
        expect(received, before + lap)


@check(ranks=3)
def a_ring_may_begin_with_sends(rank):
    pass_round_ring(rank, list)


@check(ranks=3)
def a_ring_may_begin_with_receives(rank):
    pass_round_ring(rank, lambda calls: calls[::-1])


@check(ranks=2)
def a_pair_exchanges_many_short_messages(rank):
    peer, received = 1 - rank.number, rank.full(-1, 3)
    for lap in range(40):
        if lap % 2 == rank.number:
            dist.send(rank.full(lap, 3), peer)
        else:
            dist.recv(received, peer)
            expect(received, lap)


@check(ranks=3)
def a_pair_needs_no_other_rank(rank):
    if rank.number == 0:
        return rank.hear("done")
    peer, received = 3 - rank.number, rank.full(-1, 3, 2)
    works = [dist.irecv(received.t()[0], peer), dist.isend(rank.full(rank.number, 3), peer)]
    for work in works:
        work.wait()
    expect(received, [peer, -1])
    rank.tell("done")
