// How NCCL's communicators start, fail and end.

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "support.cuh"

using namespace std::chrono_literals;
using test::expect;
using test::expect_nccl;
using test::expect_refusal;
using test::nccl_rank;

// From later versions of NCCL than nccl.h declares.
ncclResult_t suspend(ncclComm_t comm, int flags) asm("ncclCommSuspend");
ncclResult_t configured_all_reduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t,
                                   ncclComm_t, cudaStream_t,
                                   const void* config) asm("ncclAllReduceConfig");

namespace {

/// The ranks of a communicator, by their numbers in the world.
std::vector<int> members(nccl_rank& own, ncclComm_t comm) {
  int size = 0;
  int rank = 0;
  expect_nccl(ncclCommCount(comm, &size));
  expect_nccl(ncclCommUserRank(comm, &rank));
  int* const all = own.upload(std::vector(static_cast<std::size_t>(size), own.rank));
  ncclComm_t world = std::exchange(own.comm, comm);
  expect_nccl(ncclAllGather(all + rank, all, 1, ncclInt, comm, own.stream));
  std::vector<int> found = own.download(all, static_cast<std::size_t>(size));
  own.comm = world;
  return found;
}

ncclResult_t sum(nccl_rank& own, std::size_t count) {
  float* const data = own.upload(std::vector(count, 1.0F));
  const ncclResult_t result =
      ncclAllReduce(data, data, count, ncclFloat, ncclSum, own.comm, own.stream);
  return result != ncclSuccess ? result : own.wait();
}

}  // namespace

DEVICE_TEST(nccl_mismatch, "unlike sizes give every rank an error that names the odd one") {
  test::require_success(test::run_nccl(mode, 3, [](nccl_rank& own) {
    const ncclResult_t result = sum(own, own.rank == 1 ? 1001 : 1000);
    for (const char* words :
         {"ranks disagree on call #1",
          "all_reduce<float32, sum, automatic>(count=1001)  at ncclAllReduce", "at fault: rank 1"})
      expect_refusal(result, ncclInvalidUsage, words, own.comm);
    expect_refusal(sum(own, 1), ncclInvalidUsage, "ranks disagree");
    expect_nccl(ncclCommDestroy(std::exchange(own.comm, nullptr)));
  }));
}

DEVICE_TEST(nccl_unasked, "an error that nobody asked for is returned by ncclCommDestroy") {
  test::require_success(test::run_nccl(mode, 2, [](nccl_rank& own) {
    int* const data = own.upload(std::vector(3, 0));
    expect_nccl(ncclGroupStart());
    expect_nccl(ncclSend(data, 1, ncclInt, 1 - own.rank, own.comm, own.stream));
    expect_nccl(ncclRecv(data + 1, 2, ncclInt, 1 - own.rank, own.comm, own.stream));
    const ncclResult_t launched = ncclGroupEnd();  // The peer may have found the fault already.
    const ncclResult_t ended = ncclCommDestroy(std::exchange(own.comm, nullptr));
    expect_refusal(launched != ncclSuccess ? launched : ended, ncclInvalidUsage,
                   "recv<int32>(count=2, peer=");
  }));
}

DEVICE_TEST(nccl_bad_arguments, "a bad argument on one rank is an error on all") {
  using mistake = std::pair<const char*, ncclResult_t (*)(nccl_rank&, int*)>;
  const std::vector<mistake> mistakes{
      {"no ncclDataType_t",
       [](nccl_rank& own, int* data) {
         return ncclBcast(data, 1, ncclNumTypes, 0, own.comm, own.stream);
       }},
      {"the operator 5",
       [](nccl_rank& own, int* data) {
         return ncclAllReduce(data, data, 1, ncclInt, ncclNumOps, own.comm, own.stream);
       }},
      {"root 2", [](nccl_rank& own,
                    int* data) { return ncclBcast(data, 1, ncclInt, 2, own.comm, own.stream); }},
      {"peer -1", [](nccl_rank& own,
                     int* data) { return ncclSend(data, 1, ncclInt, -1, own.comm, own.stream); }},
      {"no GPU has room",
       [](nccl_rank& own, int* data) {
         return ncclAllGather(data, data, SIZE_MAX, ncclInt, own.comm, own.stream);
       }},
      {"host memory", [](nccl_rank& own, int* data) {
         const int on_host = 0;
         return ncclBroadcast(&on_host, data, 1, ncclInt, 1, own.comm, own.stream);
       }}};
  for (const mistake& each : mistakes) {
    test::require_success(test::run_nccl(mode, 2, [&](nccl_rank& own) {
      if (own.rank == 0) return expect_refusal(sum(own, 1), ncclRemoteError, each.first, own.comm);
      expect_refusal(each.second(own, own.upload(std::vector{0})), ncclInvalidArgument, each.first,
                     own.comm);
    }));
  }
}

DEVICE_TEST(nccl_split, "a split orders its ranks by key and leaves out those with no color") {
  test::require_success(test::run_nccl(mode, 4, [](nccl_rank& own) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = 1;
    ncclComm_t part = own.comm;
    expect_nccl(
        ncclCommSplit(own.comm, own.rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, -own.rank, &part, &config));
    expect_nccl(ncclCommFinalize(own.comm));
    expect_nccl(ncclCommDestroy(std::exchange(own.comm, part)));
    coll::barrier(own.host);
    expect(own.rank == 1 ? part == nullptr : members(own, part) == std::vector{3, 2, 0});
    coll::barrier(own.host);
  }));
}

TEST_CASE("the ranks that are left shrink past a dead one", "[processes]") {
  for (int victim : {0, 2}) {
    const test::outcomes ended = test::run_nccl(test::ranks_as::processes, 3, [&](nccl_rank& own) {
      expect_nccl(sum(own, 10));
      if (own.rank == victim) {
        test::pause(100ms);
        std::raise(SIGKILL);
      }
      expect_refusal(sum(own, 10), ncclRemoteError, "rank " + std::to_string(victim), own.comm);
      ncclComm_t rest = nullptr;
      expect_nccl(ncclCommShrink(own.comm, &victim, 1, &rest, nullptr, NCCL_SHRINK_ABORT));
      expect_nccl(ncclCommDestroy(std::exchange(own.comm, rest)));
      expect(members(own, rest) == (victim == 0 ? std::vector{1, 2} : std::vector{0, 1}));
    });
    test::require_success({ended[1], ended[victim == 0 ? 2 : 0]});
  }
}

DEVICE_TEST(nccl_shrink, "a shrink can leave out a rank that is alive") {
  test::require_success(test::run_nccl(mode, 3, [](nccl_rank& own) {
    int left_out = 1;
    ncclComm_t rest = nullptr;
    const ncclResult_t result =
        ncclCommShrink(own.comm, &left_out, 1, &rest, nullptr, NCCL_SHRINK_DEFAULT);
    expect(result == (own.rank == 1 ? ncclInvalidArgument : ncclSuccess));
    coll::barrier(own.host);  // No kernel may wait for a thread that is still setting up.
    expect(own.rank == 1 || members(own, rest) == std::vector{0, 2});
    expect_nccl(sum(own, 3));
    expect_nccl(ncclCommDestroy(rest));
    coll::barrier(own.host);
  }));
}

TEST_CASE("an abort from another thread ends a waiting call and the peer hears of it",
          "[processes]") {
  test::require_success(test::run_nccl(test::ranks_as::processes, 2, [](nccl_rank& own) {
    int* const data = own.upload(std::vector{0});
    expect_nccl(ncclRecv(data, 1, ncclInt, 1 - own.rank, own.comm, own.stream));
    if (own.rank == 1) {
      expect_refusal(own.wait(), ncclRemoteError, "rank 0", own.comm);
      return;
    }
    const std::jthread watchdog([comm = own.comm] {
      test::pause(100ms);
      ncclCommAbort(comm);
    });
    test::expect_cuda(cudaStreamSynchronize(own.stream));
  }));
}

TEST_CASE("what a rank sent arrives though it exits without destroying anything", "[processes]") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    auto* const id =
        static_cast<ncclUniqueId*>(::mmap(nullptr, sizeof(ncclUniqueId) + 1, PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const std::atomic_ref is_made(*reinterpret_cast<char*>(id + 1));
    const test::outcomes ended = test::run_processes(2, [&](int rank) {
      // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads a variable, or exits.
      ::setenv("COLL_TRANSPORT", transport, 1);
      static int held = 0;
      std::atexit([] {  // It runs after the library's, which must have ended its threads and links.
        if (test::count_held() > held) std::abort();
        test::succeed_abruptly();
      });
      test::gpu_slot own(rank);
      held = test::count_held();  // With the driver's own sockets, which it may keep.
      if (rank == 0) expect_nccl(ncclGetUniqueId(id));
      if (rank == 0) is_made = 1;
      while (is_made == 0) test::pause(1ms);
      expect_nccl(ncclCommInitRank(&own.comm, 2, *id, rank));
      int* const data = own.upload(std::vector(1000, rank + 5));
      if (rank == 1) test::pause(300ms);
      expect_nccl(ncclBcast(data, 1000, ncclInt, 0, own.comm, own.stream));
      test::expect_cuda(cudaStreamSynchronize(own.stream));
      if (rank == 0) std::exit(0);
      // NOLINTEND(concurrency-mt-unsafe)
      expect(own.download(data, 1000) == std::vector(1000, 5));
    });
    ::munmap(id, sizeof(ncclUniqueId) + 1);
    test::require_success(ended);
  }
}

TEST_CASE("ranks that cannot meet are told why", "[processes]") {
  struct mistake {
    const char* words;
    int rank;  ///< What the last rank says that it is; or -1 if it never comes.
    int size;
  };
  for (const mistake& each :
       {mistake{"are both rank 0", 0, 3}, {"was told of", 2, 4}, {"rank 2 did not call", -1, 3}}) {
    test::require_success(
        test::run_job({test::ranks_as::processes}, 3, [&](coll::communicator& host) {
          ::setenv("COLL_CONNECT_TIMEOUT", each.rank < 0 ? "300ms" : "60",
                   1);  // NOLINT(concurrency-mt-unsafe)
          const ncclUniqueId id = test::share_id(host);
          const bool is_odd = host.rank() == 2;
          ncclComm_t comm = nullptr;
          if (!is_odd || each.rank >= 0) {
            expect_refusal(ncclCommInitRank(&comm, is_odd ? each.size : 3, id,
                                            is_odd ? each.rank : host.rank()),
                           ncclSystemError, each.words);
          }
          coll::barrier(host);
        }));
  }
}

TEST_CASE("misuse and what coll lacks are errors that say so", "[threads]") {
  test::require_success(test::run_nccl(test::ranks_as::threads, 1, [](nccl_rank& own) {
    ncclComm_t comm = nullptr;
    int number = 0;
    expect_nccl(ncclGetVersion(&number));
    expect(number == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
    expect_refusal(ncclCommInitRank(&comm, 2, ncclUniqueId{}, 0), ncclInvalidArgument,
                   "did not make");
    expect_refusal(ncclCommInitRank(&comm, 2, ncclUniqueId{}, 2), ncclInvalidArgument,
                   "rank 2 of 2");
    ncclConfig_t blank{};
    expect_refusal(ncclCommSplit(own.comm, 0, 0, &comm, &blank), ncclInvalidArgument,
                   "NCCL_CONFIG_INITIALIZER");
    expect_refusal(ncclCommInitAll(&comm, 1, &(number = 99)), ncclInvalidArgument, "device 99");
    expect_refusal(ncclGroupEnd(), ncclInvalidUsage, "no ncclGroupStart");
    expect_refusal(ncclRedOpDestroy(ncclSum, own.comm), ncclInvalidArgument, "has not made");
    expect_refusal(suspend(own.comm, 0), ncclInvalidUsage, "ncclCommSuspend is not implemented");
    expect_nccl(ncclGroupStart());
    expect_refusal(ncclGroupSimulateEnd(nullptr), ncclInvalidUsage, "is not implemented");

    int* const data = own.upload(std::vector{5, 0});
    expect_nccl(
        configured_all_reduce(data, data + 1, 1, ncclInt, ncclSum, own.comm, own.stream, nullptr));
    expect(own.download(data, 2) == std::vector{5, 5});
    expect_nccl(ncclCommRevoke(own.comm, NCCL_REVOKE_DEFAULT));
    expect_refusal(sum(own, 1), ncclInvalidUsage, "by ncclCommRevoke");
    expect_nccl(ncclCommDestroy(own.comm));
    expect_refusal(ncclCommCount(own.comm, &number), ncclInvalidArgument, "has been destroyed");
  }));
}
