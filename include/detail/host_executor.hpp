#pragma once

#include <chrono>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>

#include "../coll/policy.hpp"
#include "arguments.hpp"
#include "call_state.hpp"
#include "host_primitives.hpp"

namespace coll::detail {

/// Says that a call runs now, on the calling thread, in host memory.
template <class Algo = deduced>
class host_executor {
 public:
  using algorithm = Algo;
  static constexpr bool on_device = false;

  host_executor(host_context& context, seconds timeout) : context_(&context), timeout_(timeout) {}

  [[nodiscard]] host_executor within(seconds timeout) const { return {*context_, timeout}; }

  template <class Other>
  [[nodiscard]] host_executor<Other> with(Other /*algorithm*/) const {
    return {*context_, timeout_};
  }

  [[nodiscard]] host_executor executor() const { return *this; }
  [[nodiscard]] call_state& state() const { return context_->state; }
  [[nodiscard]] call_shape shape() const {
    return {.ranks = context_->facts.size, .hosts = context_->facts.hosts};
  }

  template <class R>
  static constexpr bool reaches = std::ranges::contiguous_range<R&> && std::ranges::sized_range<R&>;

  template <class R>
  static auto elements(R& range) {
    return std::span(std::ranges::data(range), std::ranges::size(range));
  }

  template <class Policy, class T, class Op>
  void run(std::uint64_t signature, const call_shape& shape, const T* in, T* out, Op& op) const {
    if (shape.ranks == 1) {
      if (in == out) return;
      return copy_bytes(reinterpret_cast<std::byte*>(out), reinterpret_cast<const std::byte*>(in),
                        shape.bytes);
    }
    try {
      context_->post.begin(signature, timeout_, sizeof(T) > message_capacity);
      host_primitives<T, Op>(*context_, op).template run<Policy>(shape, in, out);
      context_->post.finish();
    } catch (...) {
      context_->abandon_call();
      throw;
    }
  }

 private:
  host_context* context_;
  seconds timeout_;
};

}  // namespace coll::detail
