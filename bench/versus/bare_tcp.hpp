#pragma once

#include <mpi.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include <detail/os/socket.hpp>
#include <detail/reduce/reduce_loops.hpp>

namespace versus {

/// A float sum between two processes over TCP on loopback, with no headers and no checks.
class bare_tcp {
 public:
  explicit bare_tcp(int rank) {
    using namespace coll::detail;
    const descriptor listener = listen_on(address::numeric("127.0.0.1", 0));
    int port = address::of(listener.get()).port();
    MPI_Bcast(&port, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) {
      await_socket(listener.get(), false, std::chrono::seconds(10));
      socket_ = accept_connection(listener.get());
    } else {
      socket_ = open_socket(AF_INET);
      start_connecting(socket_, address::numeric("127.0.0.1", static_cast<std::uint16_t>(port)));
    }
    set_no_delay(checked(socket_.get(), "accept"));
  }

  /// Whole chunks, of that many floats, change hands.
  void one_shot(std::span<const float> in, std::span<float> out, std::size_t chunk) {
    for (std::size_t done = 0; done < in.size(); done += chunk) {
      const std::size_t count = std::min(chunk, in.size() - done);
      swap(in.subspan(done, count), std::span(theirs_).first(count));
      coll::sum op;
      coll::detail::combine(&in[done], theirs_.data(), &out[done], &out[done], count, op);
    }
  }

  static constexpr std::size_t longest_chunk = 256000;

 private:
  void swap(std::span<const float> in, std::span<float> out) const {
    const auto moved = [](ssize_t result) {
      return result < 0 ? 0 : static_cast<std::size_t>(result);
    };
    std::span unsent = std::as_bytes(in);
    for (std::span unread = std::as_writable_bytes(out); !unsent.empty() || !unread.empty();) {
      if (!unsent.empty())
        unsent = unsent.subspan(moved(::send(socket_.get(), unsent.data(), unsent.size(), 0)));
      if (!unread.empty())
        unread = unread.subspan(moved(::recv(socket_.get(), unread.data(), unread.size(), 0)));
    }
  }

  coll::detail::descriptor socket_;
  std::vector<float> theirs_ = std::vector<float>(longest_chunk);
};

}  // namespace versus
