#pragma once

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "../detail/shortage.hpp"
#include "../detail/text.hpp"
#include "posix.hpp"

namespace coll::detail {

/// A socket address of any family, as the bytes of its `sockaddr`; that is also how it travels.
class address {
 public:
  address() = default;
  explicit address(std::string_view bytes)
      : size_(static_cast<socklen_t>(std::min(bytes.size(), sizeof storage_))) {
    bytes.copy(reinterpret_cast<char*>(&storage_), size_);
  }

  /// A name in Linux's abstract namespace: no file, and gone with its socket.
  static address local(const std::string& name) {
    const sa_family_t family = AF_UNIX;
    return address(std::string(reinterpret_cast<const char*>(&family), sizeof family) + '\0' +
                   name);
  }

  /// An IPv4 or IPv6 address as it is written.
  static address numeric(const char* host, std::uint16_t port) {
    sockaddr_in four{};
    sockaddr_in6 six{};
    four.sin_family = AF_INET;
    six.sin6_family = AF_INET6;
    const bool is_four = ::inet_pton(AF_INET, host, &four.sin_addr) == 1;
    ::inet_pton(AF_INET6, host, &six.sin6_addr);
    return address(is_four ? std::string_view(reinterpret_cast<const char*>(&four), sizeof four)
                           : std::string_view(reinterpret_cast<const char*>(&six), sizeof six))
        .with_port(port);
  }

  static address of(int socket) { return ask(::getsockname, socket); }
  static address of_peer(int socket) { return ask(::getpeername, socket); }

  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] const sockaddr* data() const {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }
  [[nodiscard]] socklen_t size() const { return size_; }
  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(&storage_), size_};
  }

  [[nodiscard]] std::uint16_t port() const { return ntohs(as<sockaddr_in>().sin_port); }

  [[nodiscard]] address with_port(std::uint16_t port) const {
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    address changed = *this;
    if (family() == AF_UNIX) return changed;
    const std::uint16_t swapped = htons(port);
    std::memcpy(reinterpret_cast<char*>(&changed.storage_) + offsetof(sockaddr_in, sin_port),
                &swapped, sizeof swapped);
    return changed;
  }

  [[nodiscard]] bool is_loopback() const {
    if (family() == AF_INET) return ntohl(as<sockaddr_in>().sin_addr.s_addr) >> 24 == 127;
    const in6_addr host = as<sockaddr_in6>().sin6_addr;
    return family() == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&host);
  }

  [[nodiscard]] bool is_link_local() const {
    const in6_addr host = as<sockaddr_in6>().sin6_addr;
    return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&host);
  }

  /// For the two ends of a connection.
  [[nodiscard]] bool is_same_host(const address& other) const {
    return family() == AF_UNIX || is_loopback() ||
           with_port(0).bytes() == other.with_port(0).bytes();
  }

  [[nodiscard]] std::string host_text() const {
    std::array<char, NI_MAXHOST> host{};
    const bool is_named =
        family() != AF_UNIX &&
        ::getnameinfo(data(), size_, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
    return is_named ? host.data() : "a local socket";
  }

  [[nodiscard]] std::string text() const {
    if (family() == AF_INET6) return concat("[", host_text(), "]:", port());
    return family() == AF_INET ? concat(host_text(), ":", port()) : host_text();
  }

 private:
  template <class Family>
  [[nodiscard]] Family as() const {
    Family copy{};
    std::memcpy(&copy, &storage_, sizeof copy);
    return copy;
  }

  /// Empty if the socket is not connected. An IPv4 address in IPv6 form is given as IPv4.
  static address ask(int (*getter)(int, sockaddr*, socklen_t*), int socket) {
    address found;
    found.size_ = sizeof storage_;
    if (getter(socket, reinterpret_cast<sockaddr*>(&found.storage_), &found.size_) != 0) return {};
    const auto six = found.as<sockaddr_in6>();
    if (found.family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return found;
    sockaddr_in four{};
    four.sin_family = AF_INET;
    four.sin_port = six.sin6_port;
    std::memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
    return address({reinterpret_cast<const char*>(&four), sizeof four});
  }

  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

struct resolution {
  std::vector<address> addresses;
  int status = 0;  ///< getaddrinfo's.
};

inline resolution resolve(const std::string& host, std::uint16_t port, int flags = 0) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags;
  addrinfo* first = nullptr;
  resolution found{{}, ::getaddrinfo(host.c_str(), nullptr, &hints, &first)};
  if (found.status != 0) return found;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const address host_only({reinterpret_cast<const char*>(each->ai_addr), each->ai_addrlen});
    found.addresses.push_back(host_only.with_port(port));
  }
  return found;
}

inline descriptor open_socket(int family) {
  return descriptor(
      checked(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
}

inline void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

/// A job that restarts at once can bind its old port again, and `[::]` takes IPv4 as well.
inline descriptor bind_socket(const address& where) {
  descriptor socket = open_socket(where.family());
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (where.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  checked(::bind(socket.get(), where.data(), where.size()), "bind");
  return socket;
}

inline descriptor listen_on(const address& where) {
  descriptor socket = bind_socket(where);
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

/// It sends nothing.
inline bool has_route_to(const address& where) {
  const descriptor probe(checked(::socket(where.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  return ::connect(probe.get(), where.data(), where.size()) == 0;
}

/// Loopback, or where even that is down, a local socket.
inline descriptor listen_locally() {
  for (const char* host : {"127.0.0.1", "::1"}) {
    try {
      descriptor socket = listen_on(address::numeric(host, 0));
      if (has_route_to(address::of(socket.get()))) return socket;
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
    }
  }
  return listen_on(address::local("coll-" + random_token()));
}

/// Anyone may take or call a local socket's name, but the kernel says who did. Other sockets pass.
inline bool is_trusted(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return address::of(socket).family() != AF_UNIX ||
         (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
          peer.uid == ::geteuid());
}

}  // namespace coll::detail
