#pragma once

#include <linux/filter.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>

#include <detail/os/descriptor.hpp>

// Faults of one TCP connection, which the kernel carries out and which need no privilege.
namespace test {

/// This many of the process's next calls of sendmsg fail with ENOBUFS.
inline std::atomic<int> sends_without_buffers;

/// Both ends see a reset, as from a firewall.
inline void reset_connection(int socket) {
  const sockaddr nowhere{AF_UNSPEC, {}};
  // ThreadSanitizer would take a call of connect() for the making of the socket.
  coll::detail::checked(::syscall(SYS_connect, socket, &nowhere, sizeof nowhere), "connect");
}

/// From now on, packets to this socket are dropped if they have at least this many bytes.
inline void drop_packets(int socket, std::uint32_t shortest = 0) {
  std::array<sock_filter, 4> rules{{{BPF_LD | BPF_W | BPF_LEN, 0, 0, 0},
                                    {BPF_JMP | BPF_JGE | BPF_K, 0, 1, shortest},
                                    {BPF_RET | BPF_K, 0, 0, 0},
                                    {BPF_RET | BPF_K, 0, 0, 0xFFFFFFFFU}}};
  const sock_fprog program{rules.size(), rules.data()};
  coll::detail::checked(
      ::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), "setsockopt");
}

}  // namespace test
