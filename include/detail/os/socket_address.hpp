#pragma once

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "../base/immovable.hpp"
#include "../base/serialization.hpp"
#include "../base/text.hpp"
#include "descriptor.hpp"

namespace coll::detail {

/// As on macOS, where an address starts with its length, and the families have other numbers.
inline constexpr bool has_bsd_sockets = offsetof(sockaddr, sa_family) != 0;

/// A socket address of any family, as the bytes of its `sockaddr`; that is also how it travels.
class address {
 public:
  address() = default;
  address(const void* data, std::size_t size)
      : size_(static_cast<socklen_t>(std::min(size, sizeof storage_))) {
    if (size != 0) std::memcpy(&storage_, data, size_);
    // The kernel fills the length in, and addresses are compared by their bytes.
    if (has_bsd_sockets)
      *reinterpret_cast<unsigned char*>(&storage_) = static_cast<unsigned char>(size_);
  }
  explicit address(std::string_view bytes) : address(bytes.data(), bytes.size()) {}

  /// An IPv4 or IPv6 address as it is written.
  static address numeric(const char* host, std::uint16_t port) {
    sockaddr_in four{};
    sockaddr_in6 six{};
    four.sin_family = AF_INET;
    six.sin6_family = AF_INET6;
    const bool is_four = ::inet_pton(AF_INET, host, &four.sin_addr) == 1;
    ::inet_pton(AF_INET6, host, &six.sin6_addr);
    return (is_four ? address(&four, sizeof four) : address(&six, sizeof six)).with_port(port);
  }

  static address of(int socket) { return ask(::getsockname, socket); }
  static address of_peer(int socket) { return ask(::getpeername, socket); }

  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] bool is_local() const { return family() == AF_UNIX; }
  [[nodiscard]] bool is_ipv6() const { return family() == AF_INET6; }
  [[nodiscard]] const sockaddr* data() const {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }
  [[nodiscard]] socklen_t size() const { return size_; }
  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(&storage_), size_};
  }

  bool operator==(const address& other) const { return bytes() == other.bytes(); }

  [[nodiscard]] std::uint16_t port() const { return ntohs(as<sockaddr_in>().sin_port); }

  [[nodiscard]] address with_port(std::uint16_t port) const {
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    address changed = *this;
    if (is_local()) return changed;
    const std::uint16_t swapped = htons(port);
    std::memcpy(reinterpret_cast<char*>(&changed.storage_) + offsetof(sockaddr_in, sin_port),
                &swapped, sizeof swapped);
    return changed;
  }

  [[nodiscard]] bool is_loopback() const {
    if (family() == AF_INET) return ntohl(as<sockaddr_in>().sin_addr.s_addr) >> 24 == 127;
    const in6_addr host = as<sockaddr_in6>().sin6_addr;
    return is_ipv6() && IN6_IS_ADDR_LOOPBACK(&host);
  }

  [[nodiscard]] bool is_link_local() const {
    const in6_addr host = as<sockaddr_in6>().sin6_addr;
    return is_ipv6() && IN6_IS_ADDR_LINKLOCAL(&host);
  }

  /// Whether two ends of a connection are on one host.
  [[nodiscard]] bool is_same_host(const address& other) const {
    return is_local() || is_loopback() || with_port(0) == other.with_port(0);
  }

  [[nodiscard]] std::string host_text() const {
    std::array<char, NI_MAXHOST> host{};
    const bool is_named = !is_local() && ::getnameinfo(data(), size_, host.data(), host.size(),
                                                       nullptr, 0, NI_NUMERICHOST) == 0;
    return is_named ? host.data() : "a local socket";
  }

  [[nodiscard]] std::string text() const {
    if (is_ipv6()) return concat("[", host_text(), "]:", port());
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
    if (!found.is_ipv6() || !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return found;
    sockaddr_in four{};
    four.sin_family = AF_INET;
    four.sin_port = six.sin6_port;
    std::memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
    return {&four, sizeof four};
  }

  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

struct resolution {
  std::vector<address> addresses;
  std::string failure{};  ///< Empty if the lookup worked.
};

/// Looks a host up. With `only_literal`, it takes an address as it is written, and no name.
template <class = void>
resolution resolve(const std::string& host, std::uint16_t port, bool only_literal = false) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = only_literal ? AI_NUMERICHOST : 0;
  addrinfo* first = nullptr;
  if (const int status = ::getaddrinfo(host.c_str(), nullptr, &hints, &first))
    return {{}, ::gai_strerror(status)};
  const scope_exit release([first] { ::freeaddrinfo(first); });
  resolution found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    found.addresses.push_back(address(each->ai_addr, each->ai_addrlen).with_port(port));
  return found;
}

/// Calls `use(name, address)` for each IP address of each network interface that is up.
template <class Use>
void for_each_interface(const Use& use) {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "getifaddrs");
  const scope_exit release([first] { ::freeifaddrs(first); });
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_UP) == 0) continue;
    const int family = each->ifa_addr->sa_family;
    if (family == AF_INET) use(each->ifa_name, address(each->ifa_addr, sizeof(sockaddr_in)));
    if (family == AF_INET6) use(each->ifa_name, address(each->ifa_addr, sizeof(sockaddr_in6)));
  }
}

}  // namespace coll::detail
