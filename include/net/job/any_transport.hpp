#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "../../detail/state/job.hpp"
#include "../socket/erased_link.hpp"
#include "../transport.hpp"

// Hides a transport's type, so that the rest of `connect` is compiled once for all transports.
namespace coll::detail {

template <class Transport>
class socket_transport;

/// Any model of net::transport.
class any_transport : immovable {
 public:
  virtual ~any_transport() = default;
  /// Null until the link is open.
  virtual std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) = 0;
  virtual void close_channel(std::uint64_t channel) = 0;
  [[nodiscard]] virtual int host_of(int rank) const = 0;
  /// Whether it adds the ranks that open a link to this one to the network's `callers`.
  [[nodiscard]] virtual bool lists_callers() const = 0;
};

template <net::transport Transport>
class erased_transport final : public any_transport {
 public:
  explicit erased_transport(net::setup& job) : transport_(job) {}

  std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) override {
    auto link = transport_.try_open(peer, channel);
    return link ? erase_link(std::move(*link)) : nullptr;
  }
  void close_channel([[maybe_unused]] std::uint64_t channel) override {
    if constexpr (requires { transport_.close_channel(channel); })
      transport_.close_channel(channel);
  }
  [[nodiscard]] int host_of(int rank) const override {
    if constexpr (net::mapped_transport<Transport>) return transport_.host_of(rank);
    return rank;
  }
  [[nodiscard]] bool lists_callers() const override {
    return std::is_base_of_v<socket_transport<Transport>, Transport>;
  }

 private:
  Transport transport_;
};

/// A transport's name, and how to make it.
struct transport_kind {
  std::string name;
  std::unique_ptr<any_transport> (*make)(net::setup&);

  template <net::transport Transport>
  static transport_kind of() {
    return {std::string(std::string_view(Transport::name)), [](net::setup& job) {
              return std::unique_ptr<any_transport>(new erased_transport<Transport>(job));
            }};
  }
};

}  // namespace coll::detail
