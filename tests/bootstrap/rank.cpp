// One rank of a job that a script starts. It connects twice, uses every link, and says how it went.
//
//   rank quick     one connect and one small all-reduce, with the time and memory they took
//   rank survive   calls until one fails, and then shrinks
//   rank start CMD  its last rank runs a shell command between the two connects
//   rank late      connects once more from a global object's destructor

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <coll/coll.hpp>
#include <detail/os/socket_address.hpp>
#include <detail/state/call_state.hpp>

namespace {

std::string listeners() {
  std::string found;
  for (int socket = 0; socket < 64; ++socket) {
    int listens = 0;
    socklen_t size = sizeof listens;
    if (::getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0)
      continue;
    if ((::fcntl(socket, F_GETFD) & FD_CLOEXEC) == 0) continue;  // The launcher's, inherited.
    const auto where = coll::detail::address::of(socket);
    if (!where.is_same_host({})) found += " " + where.host_text();
  }
  return found.empty() ? " only locally" : found;
}

bool sums(coll::communicator& comm, std::size_t count, auto algorithm) {
  std::vector<int> data(count, comm.rank());
  coll::all_reduce(comm.with(algorithm), data);
  return data == std::vector<int>(count, comm.size() * (comm.size() - 1) / 2);
}

void survive(coll::communicator& comm) {
  try {
    coll::barrier(comm);
    if (comm.rank() == 0) std::printf("running\n");
    std::fflush(stdout);
    while (sums(comm, 1, coll::ring{})) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  } catch (const coll::error& failure) {
    std::printf("rank %d lost %s\n", comm.rank(),
                coll::detail::name_ranks(failure.ranks()).c_str());
    coll::communicator rest = comm.shrink();
    if (sums(rest, 100'000, coll::direct{})) std::printf("%d ranks go on\n", rest.size());
    rest.close();
  }
}

struct connect_at_exit {
  bool is_due = false;

  ~connect_at_exit() try {
    if (!is_due) return;
    coll::communicator comm = coll::connect();
    if (sums(comm, 1, coll::automatic{})) std::printf("right at exit\n");
  } catch (const coll::error& failure) {
    std::printf("%s\n", failure.what());
    return;
  }
} at_exit;

}  // namespace

int main(int argc, char** argv) try {
  const auto start = std::chrono::steady_clock::now();
  coll::communicator comm = coll::connect();
  if (!sums(comm, 1, coll::automatic{})) return 3;
  const std::string_view mode = argc > 1 ? argv[1] : "";
  at_exit.is_due = mode == "late";
  if (mode == "start" && comm.rank() + 1 == comm.size())
    std::printf("the helper %s\n", std::system(argv[2]) == 0 ? "succeeded" : "failed");
  if (mode == "survive") {
    survive(comm);
    return 0;
  }
  if (mode == "quick") {
    rusage used{};
    ::getrusage(RUSAGE_SELF, &used);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (comm.rank() == 0)
      std::printf("%d ranks: %.2f s, %ld KiB\n", comm.size(), time.count(), used.ru_maxrss);
    comm.close();
    return 0;
  }
  coll::communicator again = coll::connect({.log = "error"});
  if (!sums(again, 100'000, coll::direct{})) return 3;
  std::printf("rank %d of %d is right, on %d hosts, and listens%s\n", comm.rank(), comm.size(),
              coll::detail::access::context(comm).state().facts().hosts, listeners().c_str());
  comm.close();
  return 0;
} catch (const coll::error& failure) {
  std::printf("%s of %s: %s\n", std::string(to_string(failure.code())).c_str(),
              coll::detail::name_ranks(failure.ranks()).c_str(), failure.what());
  return 1;
}
