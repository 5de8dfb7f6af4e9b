#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "erased_link.hpp"
#include "link_source.hpp"
#ifndef COLL_SEPARATE_COMPILATION
#include "link_source_impl.hpp"
#endif

namespace coll::detail {

/// The base of a built-in `Transport`, which has only to give its `name`.
template <class Transport>
class socket_transport {
 public:
  using link = built_in_link;

  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): each transport inherits it.
  explicit socket_transport(net::setup& job) : source_(make_link_source(job, Transport::name)) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    std::unique_ptr<any_link> opened = source_->try_open(peer, channel);
    if (!opened) return std::nullopt;
    return link(std::move(opened));
  }

  void close_channel(std::uint64_t channel) { source_->close_channel(channel); }

 protected:
  [[nodiscard]] int host_of(int rank) const {
    return source_->host_of[static_cast<std::size_t>(rank)];
  }

 private:
  std::unique_ptr<link_source> source_;
};

}  // namespace coll::detail
