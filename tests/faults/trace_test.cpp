#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"
#include "../support/scratch_file.hpp"

using coll::errc;
using test::expect;
using namespace std::chrono_literals;

namespace {

std::vector<nlohmann::json> events_named(const test::scratch_file& trace, int rank,
                                         const std::string& name) {
  std::vector<nlohmann::json> found;
  for (const nlohmann::json& event : nlohmann::json::parse(trace.text())) {
    if (event.at("pid") == rank && event.at("name") == name) found.push_back(event);
  }
  return found;
}

double end_of(const nlohmann::json& event) {
  return event.at("ts").get<double>() + event.at("dur").get<double>();
}

}  // namespace

TEST_CASE("one trace holds every rank's calls, and who waited for whom", "[trace]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    const test::scratch_file trace("what an earlier job left");
    const auto body = [](coll::communicator& world) {
      coll::barrier(world);
      if (world.rank() == 2) test::pause(300ms);
      expect(coll::all_reduce(world, 1) == 3);
      coll::communicator part = world.split(0, -world.rank());
      int value = 0;
      coll::broadcast(part.async(), value, 0).wait();
      if (part.rank() == 0) coll::send(part, value, 1);
      if (part.rank() == 1) coll::recv(part, value, 0);
    };
    test::require_success(test::run_job(how, 3, body, {.trace = trace.path()}));

    const nlohmann::json late = events_named(trace, 2, "all_reduce").at(0);
    CHECK(late.at("args").at("call") == "all_reduce<int32, sum, automatic>(count=1)");
    CHECK(late.at("args").at("location").dump().find("trace_test.cpp:") != std::string::npos);
    for (const int rank : {0, 1}) {
      const nlohmann::json call = events_named(trace, rank, "all_reduce").at(0);
      CHECK(call.at("args").at("number") == 2);
      CHECK(end_of(call) > late.at("ts").get<double>());
      int waits = 0;
      for (const nlohmann::json& wait : events_named(trace, rank, "waiting for rank 2"))
        waits += wait.at("ts") >= call.at("ts") && end_of(wait) <= end_of(call) + 0.01 ? 1 : 0;
      CHECK(waits >= 1);
      int arrows = 0;
      for (const nlohmann::json& end : events_named(trace, rank, "heard from rank 2"))
        arrows += end.at("bind_id") == late.at("bind_id") ? 1 : 0;
      CHECK(arrows == 1);
      CHECK(events_named(trace, rank, "broadcast").at(0).at("tid") != call.at("tid"));
    }
    CHECK(events_named(trace, 2, "send to rank 1").size() == 2);
    CHECK(events_named(trace, 1, "recv from rank 2").size() == 2);
  }
}

TEST_CASE("a long trace loses no call", "[trace]") {
  const test::scratch_file trace;
  const auto body = [](coll::communicator& comm) {
    for (int call = 0; call < 2000; ++call) coll::barrier(comm);
  };
  test::require_success(
      test::run_job({test::ranks_as::processes}, 2, body, {.trace = trace.path()}));
  for (const int rank : {0, 1}) CHECK(events_named(trace, rank, "barrier").size() == 2000);
}

TEST_CASE("the trace of a job that failed opens, and holds the error as text", "[trace]") {
  const test::driven_clock clock;
  const test::scratch_file trace;
  const auto body = [](coll::communicator& comm) {
    coll::barrier(comm);
    if (comm.rank() == 1) {
      test::pause(300ms);
      comm.abort("a \"quoted\"\n\\ \xff reason");
      test::pause(300ms);
      std::raise(SIGKILL);
    }
    coll::barrier(comm);
  };
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes}, 2, body, {.trace = trace.path()});
  test::require_error(ended[0], errc::aborted, {1}, test::promised::after_exit(300ms));
  const std::string error = events_named(trace, 0, "barrier").back().at("args").at("error");
  CHECK(error.find("a \"quoted\"") != std::string::npos);
}

TEST_CASE("a trace that cannot be written stops the start-up", "[trace]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  const test::scratch_file trace;
  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    std::ignore = coll::connect({.rank = rank,
                                 .size = 2,
                                 .root = port.root(),
                                 .trace = rank == 0 ? trace.path() : "/no/such/folder/trace.json"});
  });
  for (const test::outcome& each : ended) {
    test::require_error(each, errc::bootstrap, {1});
    CHECK(each.says("COLL_TRACE"));
  }
  CHECK(test::attempt([] {
          std::ignore = coll::connect({.trace = "/dev/null"});
        }).says("not a plain file"));
}

TEST_CASE("what a killed rank left half written is cut from the trace", "[trace]") {
  const test::scratch_file trace;
  {
    coll::communicator comm = coll::connect({.trace = trace.path()});
    coll::barrier(comm);
    std::filesystem::resize_file(trace.path(), trace.text().size() - 3);
    std::ofstream(trace.path(), std::ios::app) << ",\n{\"name\":\"" << std::string(9000, 'x');
    coll::barrier(comm);
  }
  CHECK(events_named(trace, 0, "barrier").size() == 2);
}

TEST_CASE("a trace that outgrows its limit ends, and the job goes on", "[trace]") {
  const test::scratch_file trace;
  test::require_success(test::run_processes(1, [&](int /*rank*/) {
    const rlimit most{400'000, 400'000};
    expect(::setrlimit(RLIMIT_FSIZE, &most) == 0);
    coll::communicator comm = coll::connect({.trace = trace.path(), .log = "error"});
    for (int call = 0; call < 5000; ++call) coll::barrier(comm);
  }));
  const std::size_t kept = events_named(trace, 0, "barrier").size();
  CHECK((kept > 0 && kept < 5000));
}
