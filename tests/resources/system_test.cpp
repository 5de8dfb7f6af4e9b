// What detail/os promises, whichever of its two implementations is in use.

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <detail/base/parsing.hpp>
#include <detail/os/futex.hpp>
#include <detail/os/socket.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/scratch_file.hpp"

namespace system_calls {
namespace {

using namespace std::chrono_literals;
using coll::detail::address;
using coll::detail::concat;
using coll::detail::descriptor;
using test::expect;

/// How many files of local sockets these processes have made and not removed.
int count_socket_files(const std::vector<int>& processes) {
  int found = 0;
  std::error_code missing;
  for (const auto& each :
       std::filesystem::directory_iterator(concat("/tmp/coll-", ::geteuid()), missing)) {
    for (const int process : processes)
      found += each.path().filename().string().starts_with(concat(process, "-"));
  }
  return found;
}

int connect_to(const address& where) {
  return coll::detail::start_connecting(coll::detail::open_socket(AF_UNIX), where);
}

}  // namespace

TEST_CASE("numbers are read as from_chars reads them", "[system]") {
  std::vector<std::string> texts{
      "",      "inf", "-Infinity",     "infin",           "NaN",   "0x10",
      "+1",    " 1",  "1e999",         "1e-999",          "0e999", "0.1s",
      "1e+-2", "1,5", "1e99999999999", "9007199254740993"};
  std::mt19937 random(1);
  while (texts.size() < 20'000) {
    std::string& text = texts.emplace_back();
    for (auto left = random() % 8; left > 0; --left) text += "00123456789..e+-s"[random() % 17];
  }
  for (const std::string& text : texts) {
    double expected = 7, read = 7;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), expected);
    if (std::fpclassify(expected) == FP_SUBNORMAL) continue;  // Libraries differ on those.
    const std::string_view rest = coll::detail::read_number(text, read);
    if (rest != (failure == std::errc{} ? end : text.data()) ||
        std::bit_cast<std::uint64_t>(read) != std::bit_cast<std::uint64_t>(expected))
      FAIL(text << " was read as " << read << ", leaving " << rest);
  }
}

TEST_CASE("no sleeper misses an event, and one that wakes may destroy it at once", "[system]") {
  using coll::detail::event_count;
  constexpr std::uint32_t rounds = 3000;
  const timespec moment{0, 20'000};
  event_count started, answered;
  std::atomic<event_count*> passing{};
  std::vector<std::jthread> sleepers;
  for (const timespec* const limit : {&moment, static_cast<const timespec*>(nullptr)}) {
    sleepers.emplace_back([&, limit] {
      for (std::uint32_t round = 0; round < rounds; ++round) {
        while (started.value() == round) started.sleep_on(round, limit);
        if (limit == nullptr) passing.load()->advance();
        answered.advance();
      }
    });
  }
  for (std::uint32_t round = 0; round < rounds; ++round) {
    auto brief = std::make_unique<event_count>();
    passing = brief.get();
    started.advance();
    while (brief->value() == 0) brief->sleep_on(0, round % 2 == 0 ? &moment : nullptr);
    brief.reset();
    for (std::uint32_t seen = 0; (seen = answered.value()) != 2 * (round + 1);)
      answered.sleep_on(seen, nullptr);
  }
  sleepers.clear();
  CHECK(answered.value() == 2 * rounds);
}

TEST_CASE("an agreed local name has one listener, and is free once that is killed", "[system]") {
  const address name = coll::detail::local_address("coll-test-" + coll::detail::random_token());
  const auto is_taken = [&] {
    std::error_code failure;
    return !coll::detail::try_listen_on(name, failure) && failure == std::errc::address_in_use;
  };
  CHECK(connect_to(name) == ECONNREFUSED);
  const test::outcomes killed = test::run_processes(1, [&](int) {
    const descriptor socket = coll::detail::listen_on(name);
    expect(connect_to(name) == 0 && is_taken());
    std::raise(SIGKILL);
  });
  CHECK(killed[0].signal == SIGKILL);
  CHECK(connect_to(name) == ECONNREFUSED);
  {
    const descriptor socket = coll::detail::listen_on(name);
    coll::detail::local_name_owner owner(address::of(socket.get()));
    test::require_success(test::run_processes(1, [&](int) { owner.remove(); }));
    CHECK(connect_to(name) == 0);
    CHECK(is_taken());
  }
  CHECK(connect_to(name) == ECONNREFUSED);
  CHECK(count_socket_files({::getpid()}) == 0);
}

TEST_CASE("a job leaves no file, and the next removes those of ranks that were killed",
          "[system]") {
  for (const bool is_killed : {false, true}) {
    const test::scratch_file list("");
    const test::outcomes ended =
        test::run_job({test::ranks_as::processes, "shm"}, 3, [&](coll::communicator& comm) {
          std::ofstream(list.path(), std::ios::app) << ::getpid() << "\n";
#ifdef COLL_PORTABLE_POSIX
          expect(count_socket_files({::getpid()}) == 1);
#endif
          coll::barrier(comm);
          if (is_killed) std::raise(SIGKILL);
        });
    if (!is_killed) test::require_success(ended);
    if (is_killed) test::require_success(test::run_job({}, 2, [](coll::communicator&) {}));
    std::ifstream written(list.path());
    const std::vector<int> ranks{std::istream_iterator<int>(written), {}};
    CHECK(ranks.size() == 3);
    CHECK(count_socket_files(ranks) == 0);
  }
}

TEST_CASE("ranks still meet if another user has taken the folder of local sockets", "[system]") {
  if (::geteuid() != 0) return test::report_skip("there is no privilege to become another user");
  const auto user = static_cast<uid_t>(1'000'000 + ::getpid());
  const std::string folder = concat("/tmp/coll-", user);
  REQUIRE((::mkdir(folder.c_str(), 0777) == 0 && ::chmod(folder.c_str(), 0777) == 0));
  const test::reserved_port port;
  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    expect(::setuid(user) == 0);
    coll::communicator comm = coll::connect({.rank = rank, .size = 2, .root = port.root()});
    expect(coll::all_reduce(comm, 1) == 2);
    expect(std::filesystem::is_empty(folder));
  });
  std::filesystem::remove_all(folder);
  test::require_success(ended);
}

}  // namespace system_calls
