// What NCCL's calls compute.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <numeric>
#include <type_traits>

#include "support.cuh"

using test::expect;
using test::expect_nccl;
using test::nccl_rank;

namespace {

/// Small enough that every type holds every sum and product of three exactly.
int small_value(int rank, std::size_t i, bool has_sign) {
  const int size = 1 + static_cast<int>((i + static_cast<std::size_t>(rank)) % 5 % 2);
  return has_sign && (i + static_cast<std::size_t>(rank)) % 3 == 0 ? -size : size;
}

template <class T>
T from_number(double value) {
  return static_cast<T>(
      static_cast<std::conditional_t<std::is_arithmetic_v<T>, double, float>>(value));
}

template <class T>
double to_number(T value) {
  return static_cast<double>(
      static_cast<std::conditional_t<std::is_arithmetic_v<T>, double, float>>(value));
}

/// Rank r's factor in a pre-multiplied sum is r % 2 + 1.
template <class T>
double expected(int op, int ranks, std::size_t i) {
  std::vector<double> all;
  all.reserve(static_cast<std::size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank)
    all.push_back(small_value(rank, i, !std::is_unsigned_v<T>) *
                  (op < ncclNumOps ? 1 : rank % 2 + 1));
  const double sum = std::accumulate(all.begin(), all.end(), 0.0);
  switch (op) {
    case ncclProd: return std::accumulate(all.begin(), all.end(), 1.0, std::multiplies<>());
    case ncclMax: return std::ranges::max(all);
    case ncclMin: return std::ranges::min(all);
    case ncclAvg: return to_number(from_number<T>(sum / ranks));  // An integer's is truncated.
    default: return sum;
  }
}

template <class T>
void check_reductions(nccl_rank& own, ncclDataType_t type, std::size_t block) {
  const auto ranks = static_cast<std::size_t>(own.size);
  std::vector<T> values;
  values.reserve(block * ranks);
  for (std::size_t i = 0; i < block * ranks; ++i)
    values.push_back(from_number<T>(small_value(own.rank, i, !std::is_unsigned_v<T>)));
  T factor = from_number<T>(own.rank % 2 + 1);
  for (int index = 0; index < ncclNumOps + 2; ++index) {
    auto op = static_cast<ncclRedOp_t>(index);
    if (index == ncclNumOps)
      expect_nccl(ncclRedOpCreatePreMulSum(&op, &factor, type, ncclScalarHostImmediate, own.comm));
    if (index > ncclNumOps)
      expect_nccl(ncclRedOpCreatePreMulSum(&op, own.upload(std::vector{factor}), type,
                                           ncclScalarDevice, own.comm));
    T* const in = own.upload(values);
    T* const scattered = own.upload(values);
    T* const reduced = own.upload(values);
    expect_nccl(ncclReduceScatter(in, scattered, block, type, op, own.comm, own.stream));
    expect_nccl(ncclReduce(in, own.rank == 0 ? reduced : nullptr, values.size(), type, op, 0,
                           own.comm, own.stream));
    expect_nccl(ncclAllReduce(in, in, values.size(), type, op, own.comm, own.stream));
    if (index >= ncclNumOps) expect_nccl(ncclRedOpDestroy(op, own.comm));

    const auto check = [&](const T* result, std::size_t first, std::size_t count) {
      const std::vector<T> found = own.download(result, count);
      std::vector<double> model(15);  // The values repeat every 15.
      for (std::size_t i = 0; i < 15; ++i) model[i] = expected<T>(index, own.size, first + i);
      for (std::size_t i = 0; i < count; ++i) {
        if (to_number(found[i]) == model[i % 15]) continue;
        expect(false, coll::detail::concat("type ", int{type}, ", operator ", index, ": wrong at ",
                                           i, " of ", count));
      }
    };
    check(in, 0, values.size());
    check(scattered, static_cast<std::size_t>(own.rank) * block, block);
    if (own.rank == 0) check(reduced, 0, values.size());
  }
}

/// Rank r's block for rank s is 100 r + s.
std::vector<int> blocks(std::size_t count, int ranks, const std::function<int(int)>& value) {
  std::vector<int> all;
  for (int rank = 0; rank < ranks; ++rank) all.insert(all.end(), count, value(rank));
  return all;
}

}  // namespace

DEVICE_TEST(nccl_reductions, "NCCL's reductions are right for every type and operator") {
  test::require_success(test::run_nccl(mode, 3, [mode](nccl_rank& own) {
    // As lines on threads, and through the slots on processes.
    const std::size_t bytes = mode == test::ranks_as::threads ? 328 : 18'008;
    check_reductions<std::int8_t>(own, ncclInt8, bytes + 1);
    check_reductions<std::uint8_t>(own, ncclUint8, bytes);
    check_reductions<std::int32_t>(own, ncclInt32, bytes / 4 + 1);
    check_reductions<std::uint32_t>(own, ncclUint32, bytes / 4);
    check_reductions<std::int64_t>(own, ncclInt64, bytes / 8);
    check_reductions<std::uint64_t>(own, ncclUint64, bytes / 8);
    check_reductions<__half>(own, ncclFloat16, bytes / 2 + 1);
    check_reductions<float>(own, ncclFloat32, bytes / 4);
    check_reductions<double>(own, ncclFloat64, bytes / 8);
    check_reductions<__nv_bfloat16>(own, ncclBfloat16, bytes / 2);
    check_reductions<__nv_fp8_e4m3>(own, ncclFloat8e4m3, bytes);
    check_reductions<__nv_fp8_e5m2>(own, ncclFloat8e5m2, bytes);
  }));
}

DEVICE_TEST(nccl_windows, "NCCL's reductions are right in a window and on one rank") {
  for (const int ranks : {1, 2}) {
    test::require_success(test::run_nccl(mode, ranks, [](nccl_rank& own) {
      ncclWindow_t window = nullptr;
      void* pointer = nullptr;
      void* hint = nullptr;
      expect_nccl(ncclCommRegister(own.comm, own.pool, 16, &hint));
      expect_nccl(ncclCommWindowRegister(own.comm, own.pool, nccl_rank::pool_bytes, &window,
                                         NCCL_WIN_COLL_SYMMETRIC));
      expect_nccl(ncclWinGetUserPtr(own.comm, window, &pointer));
      expect(pointer == own.pool);
      check_reductions<float>(own, ncclFloat32, 70'000);
      expect_nccl(ncclCommWindowDeregister(own.comm, window));
      expect_nccl(ncclCommDeregister(own.comm, hint));
      check_reductions<float>(own, ncclFloat32, 10'000);
    }));
  }
}

DEVICE_TEST(nccl_movements, "NCCL's collectives move blocks in place and out of place") {
  test::require_success(test::run_nccl(mode, 3, [](nccl_rank& own) {
    for (const std::size_t count : {0U, 5U, 20'001U}) {
      for (const bool in_place : {false, true}) {
        const std::size_t mine = static_cast<std::size_t>(own.rank) * count;
        int* in = nullptr;
        int* out = nullptr;
        const auto prepare = [&] {
          in = own.upload(blocks(count, 3, [&](int to) { return 100 * own.rank + to; }));
          out = in_place ? in : own.upload(std::vector(3 * count, -1));
        };
        prepare();
        expect_nccl(ncclBroadcast(own.rank == 1 ? in : nullptr, out, count, ncclInt, 1, own.comm,
                                  own.stream));
        expect(own.download(out, count) == std::vector(count, 100));
        prepare();
        expect_nccl(ncclBcast(in, count, ncclInt, 2, own.comm, own.stream));
        expect(own.download(in, count) == std::vector(count, 200));
        prepare();
        expect_nccl(ncclAllGather(in + mine, out, count, ncclInt, own.comm, own.stream));
        expect(own.download(out, 3 * count) ==
               blocks(count, 3, [](int from) { return 101 * from; }));
        prepare();
        expect_nccl(ncclAlltoAll(in, out, count, ncclInt, own.comm, own.stream));
        expect(own.download(out, 3 * count) ==
               blocks(count, 3, [&](int from) { return 100 * from + own.rank; }));
        prepare();
        expect_nccl(ncclGather(in + mine, own.rank == 1 ? out : nullptr, count, ncclInt, 1,
                               own.comm, own.stream));
        expect(own.rank != 1 || own.download(out, 3 * count) ==
                                    blocks(count, 3, [](int from) { return 101 * from; }));
        prepare();
        expect_nccl(ncclScatter(own.rank == 2 ? in : nullptr, out + mine, count, ncclInt, 2,
                                own.comm, own.stream));
        expect(own.download(out + mine, count) == std::vector(count, 200 + own.rank));
      }
    }
  }));
}

DEVICE_TEST(nccl_groups,
            "a group on two streams holds collectives and messages and can be captured") {
  test::require_success(test::run_nccl(mode, 3, [](nccl_rank& own) {
    const std::size_t count = 400'000;
    int* const in = own.upload(blocks(count, 3, [&](int to) { return 100 * own.rank + to; }));
    int* const out = own.upload(std::vector(3 * count, -1));
    int* const total = own.upload(std::vector{1});
    cudaStream_t other = nullptr;
    test::expect_cuda(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    coll::barrier(own.host);  // Making a stream can wait for another thread's kernel.
    const auto calls = [&](cudaStream_t sending) {
      expect_nccl(ncclGroupStart());
      for (int peer = 0; peer < 3; ++peer) {
        const std::size_t at = static_cast<std::size_t>(peer) * count;
        expect_nccl(ncclGroupStart());
        expect_nccl(ncclSend(in + at, count, ncclInt, peer, own.comm, sending));
        expect_nccl(ncclRecv(out + at, count, ncclInt, peer, own.comm, own.stream));
        expect_nccl(ncclGroupEnd());
        if (peer == own.rank)
          expect_nccl(ncclAllReduce(total, total, 1, ncclInt, ncclSum, own.comm, own.stream));
      }
      expect_nccl(ncclGroupEnd());
    };
    calls(other);
    expect(own.download(out, 3 * count) ==
           blocks(count, 3, [&](int from) { return 100 * from + own.rank; }));
    const test::graph replay(own.stream, [&] { calls(own.stream); });
    coll::barrier(own.host);
    for (int round = 0; round < 2; ++round) replay.launch(own.stream);
    expect(own.download(total, 1) == std::vector{27});
    coll::barrier(own.host);
    test::expect_cuda(cudaStreamDestroy(other));
  }));
}

DEVICE_TEST(nccl_routes,
            "NCCL's pairs on one host go direct: a send from a window waits for its reader") {
  test::require_success(test::run_nccl(mode, 2, [](nccl_rank& own) {
    ncclWindow_t window = nullptr;
    expect_nccl(ncclCommWindowRegister(own.comm, own.pool, nccl_rank::pool_bytes, &window, 0));
    // It fits the slots, so through the proxy the send would end at once.
    const std::size_t count = 250'000;
    int* const data = own.upload(std::vector(count, 1));
    cudaEvent_t sent = nullptr;
    test::expect_cuda(cudaEventCreateWithFlags(&sent, cudaEventDisableTiming));
    if (own.rank == 0) {
      expect_nccl(ncclSend(data, count, ncclInt, 1, own.comm, own.stream));
      test::expect_cuda(cudaEventRecordWithFlags(sent, own.stream, cudaEventRecordDefault));
      test::pause(std::chrono::milliseconds(300));
    }
    const bool has_waited = own.rank == 1 || cudaEventQuery(sent) == cudaErrorNotReady;
    coll::barrier(own.host);
    if (own.rank == 1) expect_nccl(ncclRecv(data, count, ncclInt, 0, own.comm, own.stream));
    expect_nccl(own.wait());
    test::expect_cuda(cudaEventDestroy(sent));
    expect(has_waited, "wrong route: the send was staged");
  }));
}

DEVICE_TEST(nccl_group_order, "a group keeps the order of two communicators on one stream") {
  test::require_success(test::run_nccl(mode, 2, [](nccl_rank& own) {
    ncclComm_t second = nullptr;
    expect_nccl(ncclCommSplit(own.comm, 0, 0, &second, nullptr));
    int* const data = own.upload(std::vector{1});
    if (own.rank == 0) expect_nccl(ncclGroupStart());
    for (ncclComm_t each : {own.comm, own.comm, second})
      expect_nccl(ncclAllReduce(data, data, 1, ncclInt, ncclSum, each, own.stream));
    if (own.rank == 0) expect_nccl(ncclGroupEnd());
    expect(own.download(data, 1) == std::vector{8});
    expect_nccl(ncclCommDestroy(second));
  }));
}

TEST_CASE("one thread drives several GPUs through groups", "[threads]") {
  for (const bool by_id : {false, true}) {
    std::deque<test::gpu_slot> slots;
    std::vector<int> devices(4);
    std::vector<ncclComm_t> comms(4);
    for (int& device : devices) device = slots.emplace_back(static_cast<int>(slots.size())).device;
    const auto for_each_rank = [&](const std::function<void(int, test::gpu_slot&)>& call) {
      expect_nccl(ncclGroupStart());
      for (int rank = 0; rank < 4; ++rank) call(rank, slots[static_cast<std::size_t>(rank)]);
      expect_nccl(ncclGroupEnd());
    };
    if (by_id) {
      ncclUniqueId id{};
      expect_nccl(ncclGetUniqueId(&id));
      for_each_rank([&](int rank, test::gpu_slot& own) {
        test::expect_cuda(cudaSetDevice(own.device));
        expect_nccl(ncclCommInitRank(&own.comm, 4, id, rank));
      });
    } else {
      expect_nccl(ncclCommInitAll(comms.data(), 4, devices.data()));
      for (std::size_t rank = 0; rank < 4; ++rank) slots[rank].comm = comms[rank];
    }

    std::vector<ncclWindow_t> windows(4);
    std::vector<int*> data;
    const std::size_t count = 100'000;
    for_each_rank([&](int rank, test::gpu_slot& own) {
      const auto at = static_cast<std::size_t>(rank);
      data.push_back(own.upload(std::vector(2 * count, rank)));
      expect_nccl(ncclCommWindowRegister(own.comm, data[at], 8 * count, &windows[at], 0));
      expect_nccl(ncclCommSplit(own.comm, rank % 2, 0, &comms[at], nullptr));
    });
    for_each_rank([&](int rank, test::gpu_slot& own) {
      const auto at = static_cast<std::size_t>(rank);
      expect_nccl(
          ncclAllReduce(data[at], data[at], count, ncclInt, ncclSum, comms[at], own.stream));
    });
    for_each_rank([&](int rank, test::gpu_slot& own) {
      int* const mine = data[static_cast<std::size_t>(rank)];
      expect_nccl(ncclSend(mine, count, ncclInt, (rank + 1) % 4, own.comm, own.stream));
      expect_nccl(ncclRecv(mine + count, count, ncclInt, (rank + 3) % 4, own.comm, own.stream));
    });
    for (std::size_t rank = 0; rank < 4; ++rank) {
      int device = -1;
      expect_nccl(ncclCommCuDevice(comms[rank], &device));
      CHECK(device == slots[rank].device);
      CHECK(slots[rank].download(data[rank] + count, count) ==
            std::vector(count, rank % 2 == 0 ? 4 : 2));
      expect_nccl(ncclCommWindowDeregister(slots[rank].comm, windows[rank]));
      expect_nccl(ncclCommDestroy(comms[rank]));
    }
  }
}
