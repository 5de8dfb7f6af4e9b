#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../detail/call_state.hpp"
#include "../detail/launchers.hpp"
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
  const auto ask = reinterpret_cast<int (*)(int*)>(::dlsym(RTLD_DEFAULT, question));
  int answer = 0;
  return ask != nullptr && ask(&answer) == 0 && answer != 0;
}

/// PMI-1, on the socket that Hydra or Flux has left open. The application's MPI uses the same
/// socket, before or after, so this reads no further than its own replies, and leaves `finalize`
/// until the process exits.
class pmi_channel final : public store_channel {
 public:
  explicit pmi_channel(const settings& given)
      : store_channel(given.rank, given.size),
        patience_(given.connect_timeout),
        socket_(parse_integer<int>(variable("PMI_FD").text()).value_or(-1)) {
    if (mpi_says("MPI_Finalized") || identify(socket_) == 0) {
      throw std::runtime_error(
          "the launcher's socket (PMI_FD) is not open; connect before MPI_Finalize, or set "
          "COLL_ROOT");
    }
    finalize_at_exit();
    ask("cmd=init pmi_version=1 pmi_subversion=1");
    store_ = pmi_field(ask("cmd=get_my_kvsname"), "kvsname");
  }

 private:
  pmi_channel(int socket, seconds patience)
      : store_channel(0, 0), patience_(patience), socket_(socket) {}

  void put(const std::string& key, const std::string& value) override {
    ask(concat("cmd=put kvsname=", store_, " key=", key, "-", rank_, " value=", value));
  }

  void fence() override { ask("cmd=barrier_in"); }

  std::string get(int rank, const std::string& key) override {
    return std::string(
        pmi_field(ask(concat("cmd=get kvsname=", store_, " key=", key, "-", rank)), "value"));
  }

  /// 0 if it is no socket.
  static ino_t identify(int socket) {
    struct stat status{};
    return ::fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
  }

  /// Hydra kills the job if a rank that has spoken exits without it.
  void finalize_at_exit() const {
    static const struct farewell {
      int socket;
      ino_t identity = identify(socket);
      pid_t process = ::getpid();

      ~farewell() {
        if (::getpid() != process || identify(socket) != identity || mpi_says("MPI_Initialized"))
          return;
        try {
          pmi_channel(socket, std::chrono::seconds(1)).ask("cmd=finalize");
        } catch (const std::exception&) {
          return;  // The launcher has gone, or another copy of this library has said it.
        }
      }
    } once{socket_};
  }

  std::string ask(const std::string& command) {
    const std::string line = command + "\n";
    for (std::size_t sent = 0; sent < line.size();) {
      sent += retry(POLLOUT, [&] {
        return ::send(socket_, &line[sent], line.size() - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
      });
    }
    std::string reply;
    for (char letter = 0; reply.size() < 4096; reply += letter) {
      retry(POLLIN, [&] { return ::recv(socket_, &letter, 1, MSG_DONTWAIT); });
      if (letter == '\n') break;
    }
    const std::string_view status = pmi_field(reply, "rc");
    if (!pmi_field(reply, "cmd").empty() && (status.empty() || status == "0")) return reply;
    throw std::runtime_error(
        concat("the launcher answered PMI's ", pmi_field(command, "cmd"), " with \"", reply, "\""));
  }

  template <class Attempt>
  std::size_t retry(short event, const Attempt& attempt) const {
    while (true) {
      const ssize_t moved = attempt();
      if (moved > 0) return static_cast<std::size_t>(moved);
      if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
        throw std::runtime_error("the launcher has closed its socket (PMI_FD)");
      }
      if (clock::now() - start_ > patience_) {
        throw error(errc::bootstrap, {},
                    concat("coll: not every rank called connect within ", patience_,
                           " (COLL_CONNECT_TIMEOUT)"));
      }
      pollfd watched{socket_, event, 0};
      ::poll(&watched, 1, 50);
    }
  }

  seconds patience_;
  clock::time_point start_ = clock::now();
  int socket_;
  std::string store_;
};

}  // namespace coll::detail
