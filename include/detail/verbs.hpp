#pragma once

#include <cstddef>

#include "../coll/policy.hpp"
#include "bits.hpp"

namespace coll::detail {

/// The model of `primitives` that every policy sees. It spells each verb as a transfer, the one
/// thing that a backend (the host, a thread block) has to carry out.
template <class Backend>
class verbs {
 public:
  COLL_HOST_DEVICE verbs(Backend& backend, int rank, const call_shape& shape)
      : backend_(&backend), shape_(&shape), rank_(rank), size_(shape.ranks) {}

  [[nodiscard]] COLL_HOST_DEVICE int rank() const { return rank_; }
  [[nodiscard]] COLL_HOST_DEVICE int size() const { return size_; }
  [[nodiscard]] COLL_HOST_DEVICE int wrap(int rank) const { return detail::wrap(rank, size_); }
  [[nodiscard]] COLL_HOST_DEVICE const call_shape& shape() const { return *shape_; }
  [[nodiscard]] COLL_HOST_DEVICE region input() const { return {{space::input, 0, size_}, size_}; }
  [[nodiscard]] COLL_HOST_DEVICE region output() const {
    return {{space::output, 0, size_}, size_};
  }

  COLL_HOST_DEVICE void send(int peer, region source) { fold(from(source), to(peer)); }
  COLL_HOST_DEVICE void recv(int peer, region target) { fold(from(peer), to(target)); }

  COLL_DETAIL_EITHER_SIDE
  template <class... Sources, class... Targets>
  COLL_HOST_DEVICE void fold(const places<source_side, Sources...>& sources,
                             const places<target_side, Targets...>& targets) {
    static_assert(
        places<source_side, Sources...>::has_region || places<target_side, Targets...>::has_region,
        "coll: a fold needs a region among its sources or targets, to give its length");
    backend_->transfer(sources, targets);
  }

 private:
  Backend* backend_;
  const call_shape* shape_;
  int rank_;
  int size_;
};

template <class Policy>
constexpr plan plan_of(const call_shape& shape) {
  if constexpr (requires { Policy::plan_for(shape); }) {
    return Policy::plan_for(shape);
  } else {
    return {};
  }
}

/// The stretch of the buffers that one run of a policy covers, and its division into parts.
struct slice {
  const std::byte* input;
  std::byte* output;
  std::size_t bytes;
  std::size_t part_bytes;

  /// Parts start on a multiple of `grain` bytes from the start of the slice.
  COLL_HOST_DEVICE static constexpr std::size_t part_bytes_for(std::size_t bytes, int ranks,
                                                               std::size_t grain) {
    if (bytes <= grain) return grain;
    return divide_up(divide_up(bytes, grain), static_cast<std::size_t>(ranks)) * grain;
  }

  [[nodiscard]] COLL_HOST_DEVICE std::size_t offset(int part) const {
    return smaller(static_cast<std::size_t>(part) * part_bytes, bytes);
  }
  [[nodiscard]] COLL_HOST_DEVICE std::size_t length(const place& local) const {
    return offset(local.last) - offset(local.first);
  }
  [[nodiscard]] COLL_HOST_DEVICE const std::byte* source(const place& local) const {
    return (local.where == space::input ? input : output) + offset(local.first);
  }
  [[nodiscard]] COLL_HOST_DEVICE std::byte* target(const place& local) const {
    return output + offset(local.first);
  }
};

}  // namespace coll::detail
