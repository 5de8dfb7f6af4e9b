#include "job.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>
#include <thread>

#include <coll/connect.hpp>
#include <detail/base/serialization.hpp>
#include <detail/config/setting.hpp>
#include <detail/os/process.hpp>
#include <detail/os/socket.hpp>

#include "lazy.hpp"
#include "placed.hpp"
#include "trickle.hpp"
#include "ucx.hpp"

namespace test {
namespace {

using coll::detail::checked;
using coll::detail::descriptor;

/// Turns a hang into a failure.
constexpr unsigned watchdog_seconds = 240;

/// In a forked rank, where it writes how it ended. If that is not empty, the rank will thaw.
int own_report = -1;

/// As a container's sandbox might: either shared memory, or local sockets.
void forbid_sharing(bool memory) {
#ifdef COLL_PORTABLE_POSIX
  const std::uint32_t call = memory ? SYS_ftruncate : SYS_socket;  // shm_open is a plain open.
#else
  const std::uint32_t call = memory ? SYS_memfd_create : SYS_socket;
#endif
  std::array<sock_filter, 6> rules{
      {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
       {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, call},
       {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args)},
       {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(memory ? 0 : 1), AF_UNIX},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{rules.size(), rules.data()};
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  checked(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

[[noreturn]] void end_with(const outcome& own) {
  const std::string bytes =
      coll::detail::encode(own.threw, own.code, own.ranks, own.message, own.seconds);
  ::_exit(::write(own_report, bytes.data(), bytes.size()) > 0 ? 0 : 1);
}

outcomes fork_each(int count, const std::function<outcome(int)>& body) {
  std::vector<pid_t> children;
  std::vector<descriptor> reports;
  std::fflush(nullptr);
  for (int index = 0; index < count; ++index) {
    const descriptor& report = reports.emplace_back(checked(::memfd_create("report", 0), "memfd"));
    children.push_back(checked(::fork(), "fork"));
    if (children.back() != 0) continue;
    own_report = report.get();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int each : {SIGABRT, SIGSEGV, SIGTERM}) std::signal(each, SIG_DFL);
    ::alarm(watchdog_seconds);
    end_with(body(index));
  }

  outcomes ended(children.size());
  std::vector<pid_t> stopped;
  for (std::size_t i = 0; i < children.size(); ++i) {
    int status = 0;
    checked(::waitpid(children[i], &status, WUNTRACED), "waitpid");
    if (struct stat report{};
        WIFSTOPPED(status) && ::fstat(reports[i].get(), &report) == 0 && report.st_size != 0)
      checked(::waitpid(children[i], &status, 0), "waitpid");
    outcome& own = ended[i];
    std::array<char, 65536> bytes{};
    const auto length = checked(::pread(reports[i].get(), bytes.data(), bytes.size(), 0), "pread");
    if (WIFSTOPPED(status)) {
      stopped.push_back(children[i]);
      own.signal = WSTOPSIG(status);
    } else if (WIFSIGNALED(status)) {
      own.signal = WTERMSIG(status);
    } else if (status != 0 ||
               !coll::detail::decode({bytes.data(), static_cast<std::size_t>(length)}, own.threw,
                                     own.code, own.ranks, own.message, own.seconds)) {
      own.threw = true;
      own.message = "exited with status " + std::to_string(WEXITSTATUS(status));
    }
  }
  for (const pid_t child : stopped) {
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
  }
  return ended;
}

}  // namespace

std::string setting::name() const {
  return transport + (mode == ranks_as::threads ? ", threads" : ", processes");
}

void report_skip(const std::string& reason) {
  const char* const forbidden = std::getenv("COLL_TEST_NO_SKIPS");
  if (forbidden != nullptr && *forbidden != '\0') {
    throw std::runtime_error(
        "COLL_TEST_NO_SKIPS is set, but this test cannot run in full: " + reason + ".");
  }
  // Not to the standard error, which some tests capture.
  static std::set<std::string> printed;
  if (printed.insert(reason).second)
    std::printf("Warning: tests are skipped or weakened: %s.\n", reason.c_str());
}

bool can_mix() {
  if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr) < 0 && errno == EFAULT) return true;
  report_skip("there is no seccomp to deny a rank shared memory");
  return false;
}

std::vector<setting> settings() {
  if (replaces_tcp_by_ucx()) return {{ranks_as::threads, "tcp"}, {ranks_as::processes, "tcp"}};
  return {{ranks_as::threads, "shm"},
          {ranks_as::threads, "tcp"},
          {ranks_as::processes, "shm"},
          {ranks_as::processes, "tcp"}};
}

std::vector<setting> all_settings() {
  std::vector<setting> all = settings();
  all.push_back({ranks_as::processes, "mixed"});
  if (replaces_tcp_by_ucx()) return all;
  all.push_back({ranks_as::threads, "trickle"});
  all.push_back({ranks_as::threads, "lazy"});
  return all;
}

outcomes run_job(const setting& how, int ranks, const rank_body& body, coll::options given) {
  // A script that ends a slow case sets this, so that the case can first say why it is slow.
  const coll::detail::setting limit = coll::detail::variable("COLL_TEST_TIMEOUT");
  if (!given.timeout)
    given.timeout = std::chrono::seconds(limit ? limit.integer(1, 600) : int{watchdog_seconds / 2});
  if (given.log.empty()) given.log = "error";
  const bool by_ucx = how.transport == "tcp" && replaces_tcp_by_ucx();
  if (by_ucx) given.transport = "ucx";
  if (how.mode == ranks_as::threads) {
    outcomes ended(static_cast<std::size_t>(ranks));
    const rank_body observed = [&](coll::communicator& comm) {
      const auto rank = static_cast<std::size_t>(comm.rank());
      ended[rank] = attempt([&] { body(comm); });
    };
    if (how.transport == "trickle") {
      coll::run<trickle>(ranks, observed, given);
    } else if (how.transport == "placed") {
      coll::run<placed>(ranks, observed, given);
    } else if (how.transport == "lazy") {
      coll::run<lazy>(ranks, observed, given);
    } else if (by_ucx) {
      coll::run(ranks, observed, given);
    } else if (how.transport == "tcp") {
      coll::run<coll::net::tcp>(ranks, observed, given);
    } else {
      coll::run<coll::net::shm>(ranks, observed, given);
    }
    return ended;
  }

  const reserved_port port;
  given.size = ranks;
  given.root = port.root();
  given.token = coll::detail::random_token();
  const bool mixes = how.transport == "mixed" && can_mix();
  if (!mixes && !by_ucx) given.transport = how.transport == "mixed" ? "tcp" : how.transport;
  return fork_each(ranks, [&](int rank) {
    given.rank = rank;
    outcome own;
    const outcome joining = attempt([&] {
      if (mixes && rank % 3 == 1) {
        if (how.prepare != nullptr) how.prepare();
        forbid_sharing(rank % 2 == 0);
      }
      coll::communicator comm = coll::connect(given);
      own = attempt([&] { body(comm); });
    });
    return joining.threw ? joining : own;
  });
}

outcomes run_placed(const std::vector<int>& hosts, const rank_body& body,
                    const coll::options& given) {
  placed::hosts = hosts;
  return run_job({ranks_as::threads, "placed"}, static_cast<int>(hosts.size()), body, given);
}

outcomes run_processes(int count, const std::function<void(int)>& body) {
  return fork_each(count, [&](int index) { return attempt([&] { body(index); }); });
}

bool enter_own_network() {
  if (::unshare(CLONE_NEWNET) != 0 && ::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  ifreq loopback{};
  std::string_view("lo").copy(loopback.ifr_name, 2);
  loopback.ifr_flags = IFF_UP;
  return ::ioctl(coll::detail::open_socket(AF_INET).get(), SIOCSIFFLAGS, &loopback) == 0;
}

reserved_port::reserved_port()
    : socket_(coll::detail::bind_socket(coll::detail::resolve("127.0.0.1", 0).addresses.at(0))
                  .release()),
      port_(coll::detail::address::of(socket_).port()) {}

reserved_port::~reserved_port() { ::close(socket_); }

void expect(bool condition, std::string_view what, std::source_location where) {
  if (condition) return;
  throw std::logic_error(
      coll::detail::concat(where.file_name(), ":", where.line(), ": expectation failed: ", what));
}

outcome attempt(const std::function<void()>& action) {
  outcome ended;
  const auto start = std::chrono::steady_clock::now();
  try {
    action();
  } catch (const coll::error& thrown) {
    ended = {true, 0, thrown.code(), thrown.ranks(), thrown.what()};
  } catch (const std::exception& thrown) {
    ended = {true, 0, {}, {}, thrown.what()};
  }
  ended.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return ended;
}

void pause(std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }

void announce_thaw() { checked(::ftruncate(own_report, 1), "ftruncate"); }

void succeed_abruptly() { end_with({}); }

bool names_segment(std::string_view text) {
  return text.find("/memfd:coll") != text.npos || text.find("/dev/shm/coll-") != text.npos;
}

std::size_t resident_in_mappings_of(std::size_t bytes) {
  std::ifstream maps("/proc/self/smaps");
  std::size_t total = 0, size = 0;
  bool is_colls = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find('-') < line.find(' ')) is_colls = names_segment(line);
    if (line.starts_with("Size:")) size = 1024 * std::stoul(line.substr(5));
    if (line.starts_with("Rss:") && is_colls && size == bytes)
      total += 1024 * std::stoul(line.substr(4));
  }
  return total;
}

int count_held() {
  int held = 0;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    const std::string target = std::filesystem::read_symlink(each, closed_meanwhile).string();
    held +=
        target.starts_with("socket:") || target.starts_with("anon_inode:") || names_segment(target);
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) held += names_segment(line);
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(each.path() / "comm") >> name;
    held += name == "coll";
  }
  return held;
}

}  // namespace test
