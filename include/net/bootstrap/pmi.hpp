#pragma once

#include <chrono>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "../../detail/config/settings.hpp"
#include "../../detail/os/dynamic_library.hpp"
#include "../../detail/os/socket.hpp"
#include "../../detail/state/deadline.hpp"
#include "rank_claim.hpp"
#include "side_channel.hpp"

namespace coll::detail {

/// The value of `key=` in a line of PMI; empty if there is none.
inline std::string_view pmi_field(std::string_view line, std::string_view key) {
  while (!line.empty()) {
    const std::string_view pair = line.substr(0, line.find(' '));
    if (pair.starts_with(key) && pair.substr(key.size()).starts_with('='))
      return pair.substr(key.size() + 1);
    line.remove_prefix(smaller(line.size(), pair.size() + 1));
  }
  return {};
}

/// Asks "MPI_Initialized" or "MPI_Finalized", if the process has an MPI.
inline bool mpi_says(const char* question) {
  auto* const ask = find_symbol<int(int*)>(question);
  int answer = 0;
  return ask != nullptr && ask(&answer) == 0 && answer != 0;
}

/// Lines of PMI-1. The application's MPI may use the same socket, before or after, so this reads no
/// further than its own replies.
template <class = void>
class pmi_socket {
 public:
  pmi_socket(int socket, seconds timeout) : socket_(socket), deadline_(timeout) {}

  std::string ask(const std::string& command) {
    const std::string line = command + "\n";
    for (std::string_view rest = line; !rest.empty();)
      rest.remove_prefix(progress(send_some(socket_, rest), true));
    std::string reply = read_line();
    const std::string_view status = pmi_field(reply, "rc");
    if (!pmi_field(reply, "cmd").empty() && (status.empty() || status == "0")) return reply;
    throw std::runtime_error(
        concat("the launcher answered PMI's ", pmi_field(command, "cmd"), " with \"", reply, "\""));
  }

  std::string read_line() {
    std::string line;
    for (char letter = 0; line.size() < 4096; line += letter) {
      while (progress(receive_some(socket_, &letter, 1), false) == 0) continue;
      if (letter == '\n') break;
    }
    return line;
  }

 private:
  /// How many bytes a send or a receive has moved. If it has moved none, this waits a little.
  [[nodiscard]] std::size_t progress(std::ptrdiff_t moved, bool is_sending) {
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (moved == 0 || !may_retry())
      throw std::runtime_error("the connection to the launcher (PMI_FD or PMI_PORT) is closed");
    deadline_.advance(clock::now());
    if (deadline_.has_passed()) {
      throw error(errc::bootstrap, {},
                  concat("coll: not every rank called connect within ", deadline_.allowed(),
                         " (COLL_CONNECT_TIMEOUT)"));
    }
    await_socket(socket_, is_sending, std::chrono::milliseconds(50));
    return 0;
  }

  int socket_;
  deadline deadline_;
};

/// This process's session with Hydra or Flux. It lasts until the process exits.
struct pmi_session {
  int socket = -1;
  std::uint64_t identity = 0;
  int process = 0;
  int rank = 0;  ///< This and the size are known only from PMI_PORT.
  int size = 0;
  bool has_ended = false;
  const rank_claim<>* claim = nullptr;
  void (*end)() = nullptr;  ///< Has end_pmi_session() compiled.
};

[[gnu::visibility("default")]] inline pmi_session current_pmi_session;

/// Hydra kills the job if a rank that has spoken exits without this. As a destructor function it
/// runs after those of global objects, which may yet connect.
template <class = void>
[[gnu::destructor]] void end_pmi_session() try {
  pmi_session& own = current_pmi_session;
  if (own.process != process_id() || std::exchange(own.has_ended, true)) return;
  if (socket_identity(own.socket) == own.identity && !mpi_says("MPI_Initialized"))
    pmi_socket<>(own.socket, std::chrono::seconds(1)).ask("cmd=finalize");
} catch (const std::exception&) {
  return;  // The launcher has gone, or another copy of this library has said it.
}

/// `mpiexec -pmi-port` leaves no socket open, and gives an address in its place.
template <class = void>
void connect_to_pmi_port(pmi_session& into, seconds timeout) {
  if (find_symbol<void>("MPI_Initialized") != nullptr) {
    throw std::runtime_error(
        "the launcher (PMI_PORT) takes one connection from each rank, and that is MPI's; use "
        "coll::from_mpi");
  }
  launch_info server;
  read_root(variable("PMI_PORT"), server);
  for (const address& each : resolve(server.root_host, server.root_port).addresses) {
    descriptor socket = open_socket(each.family());
    if (const int status = start_connecting(socket, each); status != 0 && status != EINPROGRESS)
      continue;
    await_socket(socket.get(), true, std::chrono::seconds(10));
    if (connection_status(socket.get()) != 0) continue;
    pmi_socket<> launcher(socket.get(), timeout);
    launcher.ask(concat("cmd=initack pmiid=", variable("PMI_ID").integer(0, most_ranks)));
    into.size = parse_integer<int>(pmi_field(launcher.read_line(), "size")).value_or(0);
    into.rank = parse_integer<int>(pmi_field(launcher.read_line(), "rank")).value_or(-1);
    launcher.read_line();  // Whether to debug.
    into.socket = socket.release();
    return;
  }
  throw std::runtime_error(concat("no launcher answers at PMI_PORT=", variable("PMI_PORT").text(),
                                  " for PMI_ID=", variable("PMI_ID").text()));
}

/// The key-value store of PMI-1.
template <class = void>
class pmi_channel final : public store_channel {
 public:
  explicit pmi_channel(const settings& given)
      : store_channel(given.rank, given.size), launcher_(join(given), given.connect_timeout) {
    if (size_ == 0) {
      rank_ = current_pmi_session.rank;
      size_ = current_pmi_session.size;
    }
    launcher_.ask("cmd=init pmi_version=1 pmi_subversion=1");
    store_ = pmi_field(launcher_.ask("cmd=get_my_kvsname"), "kvsname");
  }

 private:
  /// Returns the session's socket.
  static int join(const settings& given) {
    pmi_session& own = current_pmi_session;
    if (own.has_ended) throw std::runtime_error(too_late_for_launcher);
    if (own.process == 0) {
      own.socket = parse_integer<int>(variable("PMI_FD").text()).value_or(-1);
      if (given.size == 0) connect_to_pmi_port(own, given.connect_timeout);
      own.identity = socket_identity(own.socket);
    }
    if (mpi_says("MPI_Finalized") || own.identity == 0 ||
        socket_identity(own.socket) != own.identity) {
      throw std::runtime_error(
          "the launcher's socket (PMI_FD) is not open; connect before MPI_Finalize, or set "
          "COLL_ROOT");
    }
    if (own.process == 0) {
      own.claim = new rank_claim<>;
      own.process = process_id();
      own.end = end_pmi_session<>;
    }
    return own.socket;
  }

  void put(const std::string& key, const std::string& value) override {
    launcher_.ask(concat("cmd=put kvsname=", store_, " key=", key, "-", rank_, " value=", value));
  }

  void fence() override { launcher_.ask("cmd=barrier_in"); }

  std::string get(int rank, const std::string& key) override {
    return std::string(pmi_field(
        launcher_.ask(concat("cmd=get kvsname=", store_, " key=", key, "-", rank)), "value"));
  }

  pmi_socket<> launcher_;
  std::string store_;
};

}  // namespace coll::detail
