// How the C interface reports failures and bad arguments.

#include <array>
#include <limits>
#include <string>
#include <thread>
#include <utility>

#include "support.hpp"

namespace test::in_c {

TEST_CASE("A bad argument in C fails every rank, and names the one that passed it", "[c]") {
  static std::array<std::int32_t, 8> in, out;
  static constexpr std::array<std::size_t, 3> ones{1, 1, 1}, far{0, SIZE_MAX, 2};
  const auto reducing = [](const void* from, void* to, std::size_t count, int type, int op) {
    return
        [=](coll_comm* comm) { return coll_all_reduce(comm, from, to, count, type, op, nullptr); };
  };
  const auto gathering = [](const std::size_t* counts, const std::size_t* displacements,
                            std::size_t count) {
    return [=](coll_comm* comm) {
      return coll_all_gather_v(comm, in.data(), count, out.data(), counts, displacements,
                               COLL_INT32, nullptr);
    };
  };
  const int freed = make_op(on_arrays<affine, compose>, false);
  REQUIRE(coll_op_free(freed) == COLL_SUCCESS);
  const std::vector<std::pair<std::string, std::function<int(coll_comm*)>>> cases{
      {"coll_all_reduce the type 30,", reducing(&in, &out, 1, 30, COLL_SUM)},
      {"the type -1,", reducing(&in, &out, 1, -1, COLL_SUM)},
      {"the type 101,", reducing(&in, &out, 1, COLL_SUM, COLL_INT32)},
      {"the type 0,", reducing(&in, &out, 1, coll_struct_type(0), COLL_SUM)},
      {"the type 0,", reducing(&in, &out, 1, coll_struct_type(std::size_t{1} << 30), COLL_SUM)},
      {"the operator 114,", reducing(&in, &out, 1, COLL_INT32, 114)},
      {"has been freed", reducing(&in, &out, 1, COLL_INT32, freed)},
      {"bit_and for the type float32", reducing(&in, &out, 1, COLL_FLOAT32, COLL_BIT_AND)},
      {"sum for the type 12-byte struct", reducing(&in, &out, 1, coll_struct_type(12), COLL_SUM)},
      {"of -1, which is negative", reducing(&in, &out, SIZE_MAX, COLL_INT32, COLL_SUM)},
      {"more than memory", reducing(&in, &out, std::size_t{1} << 62, COLL_INT32, COLL_SUM)},
      {"a null buffer", reducing(nullptr, &out, 1, COLL_INT32, COLL_SUM)},
      {"partly overlap", reducing(&in, &in[1], 2, COLL_INT32, COLL_SUM)},
      {"NULL for its counts", gathering(nullptr, nullptr, 1)},
      {"of -1, which is negative", gathering(ones.data(), far.data(), 1)},
      {"its own block 2 elements", gathering(ones.data(), nullptr, 2)},
      {"avg, which no scan has",
       [](coll_comm* comm) {
         return coll_inclusive_scan(comm, &in, &out, 1, COLL_FLOAT32, COLL_AVG, nullptr);
       }},
      {"root 3",
       [](coll_comm* comm) { return coll_broadcast(comm, &out, 1, COLL_INT32, 3, nullptr); }},
      {"peer 3",
       [](coll_comm* comm) { return coll_send(comm, &in, 1, COLL_INT32, 3, 0, nullptr); }},
      {"coll_recv the type 0,",
       [](coll_comm* comm) { return coll_recv(comm, &out, 1, 0, 0, 0, nullptr); }},
      {"a wildcard",
       [](coll_comm* comm) {
         return coll_send(comm, &in, 1, COLL_INT32, 0, COLL_ANY_TAG, nullptr);
       }},
      {"a wildcard",
       [](coll_comm* comm) {
         return coll_recv(comm, &out, 1, COLL_INT32, COLL_ANY_SOURCE, 0, nullptr);
       }},
      {"peer -2",
       [](coll_comm* comm) { return coll_probe(comm, -2, 0, nullptr, nullptr, nullptr, nullptr); }},
      {"coll_split NULL", [](coll_comm* comm) { return coll_split(comm, 0, 0, nullptr); }},
      {"must be positive", [](coll_comm* comm) { return coll_set_timeout(comm, -1); }}};
  for (const auto& each : cases) {
    CAPTURE(each.first);
    const outcomes ended = run_in_c(3, [&](coll_comm* comm, int rank) {
      // The others wait for a message, so that their calls are no mismatch.
      ok(rank == 1 ? each.second(comm) : coll_recv(comm, nullptr, 0, COLL_BYTE, 1, 0, nullptr));
    });
    for (const outcome& rank : ended) {
      require_error(rank, coll::errc::invalid_argument, {1});
      CAPTURE(rank.message);
      REQUIRE(rank.says(each.first));
    }
    REQUIRE(out == decltype(out){});
  }
}

TEST_CASE("Each built-in type in C has the operators that the header gives it", "[c]") {
  const auto has = [](int type, int op) {
    const bool is_bitwise = op >= COLL_BIT_AND && op <= COLL_BIT_XOR;
    if (type == COLL_BYTE) return is_bitwise;
    if (type <= COLL_UINT64) return op != COLL_AVG && op < COLL_ARGMIN;
    if (type <= COLL_LONG_DOUBLE) return op <= COLL_AVG;
    if (type <= COLL_COMPLEX_LONG_DOUBLE) return op <= COLL_PROD || op == COLL_AVG;
    return op >= COLL_ARGMIN;
  };
  for (int type = COLL_BYTE; type <= COLL_FLOAT64_INT64; ++type) {
    for (int op = COLL_SUM; op <= COLL_ARGMAX; ++op) {
      CAPTURE(type, op);
      std::array<long double, 2> data{};
      REQUIRE(coll_all_reduce(connect_alone().get(), &data, &data, 1, type, op, nullptr) ==
              (has(type, op) ? COLL_SUCCESS : COLL_ERROR_INVALID_ARGUMENT));
    }
  }
}

TEST_CASE("A null handle or result in C is an error that names the function", "[c]") {
  const auto is_refused = [](int status, std::string_view text) {
    return status == COLL_ERROR_INVALID_ARGUMENT && error_says(text) &&
           coll_error_ranks(nullptr, 0) == 0;
  };
  int number = 0;
  auto* request = reinterpret_cast<coll_request*>(&number);
  auto* made = reinterpret_cast<coll_comm*>(&number);
  REQUIRE(is_refused(coll_barrier(nullptr, &request), "coll_barrier was given NULL for its comm"));
  REQUIRE(request == nullptr);
  REQUIRE(is_refused(coll_shrink(nullptr, &made), "coll_shrink"));
  REQUIRE(made == nullptr);
  REQUIRE(is_refused(coll_send(nullptr, &number, 1, COLL_INT32, 0, 0, nullptr), "coll_send"));
  REQUIRE(is_refused(coll_abort(nullptr, "why"), "coll_abort"));
  REQUIRE(is_refused(coll_close(nullptr), "coll_close"));
  REQUIRE(is_refused(coll_connect(nullptr, nullptr), "coll_connect"));
  REQUIRE(is_refused(coll_connect_through(0, 2, nullptr, nullptr, nullptr, &made), "all-gather"));
  REQUIRE(is_refused(coll_options_create(nullptr), "coll_options_create"));
  REQUIRE(is_refused(coll_options_set(nullptr, "size", "1"), "coll_options_set"));
  REQUIRE(is_refused(coll_op_create(nullptr, nullptr, 0, nullptr, &number), "function"));
  REQUIRE(is_refused(coll_op_free(COLL_SUM), "coll_op_free"));
  REQUIRE(is_refused(coll_wait(nullptr), "coll_wait"));
  REQUIRE(is_refused(coll_test(&request, nullptr), "coll_test"));
  REQUIRE(is_refused(coll_wait_all(nullptr, 1), "coll_wait_all"));
  REQUIRE(is_refused(coll_wait_any(&request, 1, nullptr), "coll_wait_any"));
  REQUIRE(is_refused(coll_cancel(nullptr, &number), "coll_cancel"));
  REQUIRE(coll_rank(nullptr) == -1);
  REQUIRE(error_says("coll_rank"));
  REQUIRE(coll_size(nullptr) == -1);
  REQUIRE(coll_wait_all(nullptr, 0) == COLL_SUCCESS);
  REQUIRE(error_says("coll_size"));  // A success leaves the latest failure.
  coll_destroy(nullptr);
  coll_options_free(nullptr);

  std::string elsewhere = "unread";
  std::thread([&] { elsewhere = coll_error_message(); }).join();
  REQUIRE(elsewhere.empty());
}

TEST_CASE("Options in C are parsed, checked, and place the ranks", "[c]") {
  coll_options* options = nullptr;
  REQUIRE(coll_options_create(&options) == COLL_SUCCESS);
  const std::unique_ptr<coll_options, decltype(&coll_options_free)> owner(options,
                                                                          &coll_options_free);
  for (const auto& [name, value, text] :
       {std::array{"time_out", "1", "the options are rank, size, timeout"},
        std::array{"rank", "one", "a whole number"}, std::array{"timeout", "soon", "a time"}}) {
    REQUIRE(coll_options_set(options, name, value) == COLL_ERROR_INVALID_ARGUMENT);
    REQUIRE(error_says(text));
  }
  coll_comm* comm = nullptr;
  for (const char* name : {"transport", "log", "topology", "tuning", "timeout", "connect_timeout",
                           "silence_timeout"}) {
    ok(coll_options_set(options, name, "-1"));
    REQUIRE(coll_connect(options, &comm) == COLL_ERROR_INVALID_ARGUMENT);
    REQUIRE(error_says(std::string("options::") + name + " is"));
    ok(coll_options_set(options, name, ""));
  }

  const reserved_port port;
  require_success(run_processes(2, [&](int rank) {
    ok(coll_options_set(options, "rank", rank == 0 ? "0" : "1"));
    ok(coll_options_set(options, "size", "2"));
    ok(coll_options_set(options, "root", port.root().c_str()));
    ok(coll_options_set(options, "token", "secret"));
    ok(coll_connect(options, &comm));
    const owned_comm world = own(comm);
    expect(coll_rank(comm) == rank && coll_size(comm) == 2);
    ok(coll_close(comm));
  }));
}

TEST_CASE("An all-gather that fails is a failure to connect in C", "[c]") {
  const auto failing = [](const void*, void*, std::size_t, void*) { return 42; };
  coll_comm* comm = nullptr;
  REQUIRE(coll_connect_through(0, 2, failing, nullptr, nullptr, &comm) == COLL_ERROR_BOOTSTRAP);
  REQUIRE(error_says("the all-gather returned 42"));
  REQUIRE(coll_connect_through(2, 2, failing, nullptr, nullptr, &comm) ==
          COLL_ERROR_INVALID_ARGUMENT);
  REQUIRE(comm == nullptr);
}

TEST_CASE("A mismatch in C gives the text, the ranks and the history, and then stays", "[c]") {
  const outcomes ended = run_in_c(5, [](coll_comm* comm, int rank) {
    std::array<double, 2> data{};
    std::array<coll_request*, 2> requests{};
    coll_comm* part = nullptr;
    const int status = rank == 1 || rank == 3 ? coll_split(comm, 0, 0, &part)
                                              : coll_all_reduce(comm, &data, &data, 2, COLL_FLOAT64,
                                                                COLL_MAX, &requests[1]);
    const int waited = coll_wait_all(requests.data(), requests.size());
    expect((status != COLL_SUCCESS ? status : waited) == COLL_ERROR_MISMATCH);
    expect(requests[1] == nullptr && part == nullptr);
    std::array<int, 2> ranks{-1, -1};
    expect(coll_error_ranks(ranks.data(), 1) == 2 && ranks == std::array{1, -1});
    expect(std::string_view(coll_error_history()).find("coll_split") != std::string_view::npos);
  });
  for (const outcome& each : ended) {
    require_error(each, coll::errc::mismatch, {1, 3});  // From the close.
    REQUIRE(each.says("all_reduce<float64, max, automatic>(count=2)"));
    REQUIRE(each.says("at coll_split"));
  }
}

TEST_CASE("A C function that returns a failure aborts every rank", "[c]") {
  const int op = make_op([](const void*, void*, std::size_t, void*) { return 7; }, true);
  const outcomes ended = run_in_c(2, [&](coll_comm* comm, int rank) {
    ok(coll_reduce(comm, &rank, &rank, 1, COLL_INT32, op, 1, nullptr));
  });
  for (const outcome& each : ended) {
    require_error(each, coll::errc::aborted, {1});
    REQUIRE(each.says("has an operator that returned 7"));
  }
  REQUIRE(coll_op_free(op) == COLL_SUCCESS);
}

TEST_CASE("An abort in C ends the others' requests with its reason", "[c]") {
  const outcomes ended = run_in_c(2, [](coll_comm* comm, int rank) {
    if (rank == 1) {
      ok(coll_recv(comm, nullptr, 0, COLL_BYTE, 0, 0, nullptr));
      return ok(coll_abort(comm, "the mesh is tangled"));
    }
    coll_request* request = nullptr;
    ok(coll_barrier(comm, &request));
    int status = coll_send(comm, nullptr, 0, COLL_BYTE, 1, 0, nullptr);
    for (int done = 0; done == 0; pause(std::chrono::milliseconds(1)))
      status = coll_test(&request, &done);
    expect(status == COLL_ERROR_ABORTED && request == nullptr);
  });
  for (const outcome& each : ended) {
    require_error(each, coll::errc::aborted, {1});
    REQUIRE(each.says("the mesh is tangled"));
  }
}

TEST_CASE("A deadline set in C holds until it is set back", "[c]") {
  const outcomes ended = run_in_c(2, [](coll_comm* comm, int rank) {
    for (const double longer : {0.0, std::numeric_limits<double>::infinity()}) {
      ok(coll_set_timeout(comm, 0.05));
      ok(coll_set_timeout(comm, longer));
      if (rank == 1) pause(std::chrono::milliseconds(200));
      ok(coll_barrier(comm, nullptr));
    }
    ok(coll_set_timeout(comm, rank == 0 ? 0.125 : 0));
    ok(rank == 0 ? coll_barrier(comm, nullptr)
                 : coll_recv(comm, nullptr, 0, COLL_BYTE, 0, 0, nullptr));
  });
  for (const outcome& each : ended) {
    CAPTURE(each.message);
    REQUIRE(each.code == coll::errc::timeout);
    REQUIRE(each.says("0.125 s"));
  }
}

TEST_CASE("A C request outlives its communicator, and a closed one refuses calls", "[c]") {
  require_success(run_in_c(2, [](coll_comm* comm, int rank) {
    coll_comm* part = nullptr;
    ok(coll_split(comm, 0, 0, &part));
    coll_request* request = nullptr;
    if (rank == 0) {
      ok(coll_recv(part, nullptr, 0, COLL_BYTE, 1, 0, &request));
      coll_destroy(std::exchange(part, nullptr));
      expect(coll_wait(&request) == COLL_ERROR_ABORTED && request == nullptr);
    }
    ok(coll_close(comm));
    coll_destroy(part);
    expect(coll_barrier(comm, nullptr) == COLL_ERROR_INVALID_ARGUMENT && error_says("closed"));
  }));
}

TEST_CASE("Each status in C has a name", "[c]") {
  REQUIRE(std::string(coll_status_name(COLL_SUCCESS)) == "success");
  REQUIRE(std::string(coll_status_name(COLL_ERROR_PEER_LOST)) == "peer_lost");
  REQUIRE(std::string(coll_status_name(-1)) == "unknown");
}

}  // namespace test::in_c
