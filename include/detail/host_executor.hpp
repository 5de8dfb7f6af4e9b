#pragma once

#include <chrono>
#include <cstddef>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

#include "../coll/policy.hpp"
#include "arguments.hpp"
#include "call_state.hpp"
#include "host_primitives.hpp"
#include "transform_source.hpp"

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
  void run(const call_scope& scope, const call_shape& shape, const T* in, T* out, Op& op) const {
    if (shape.ranks == 1) {
      if (in == out) return;
      return copy_bytes(reinterpret_cast<std::byte*>(out), reinterpret_cast<const std::byte*>(in),
                        shape.bytes);
    }
    try {
      context_->post.begin(scope.hash(), timeout_, sizeof(T) > message_capacity);
      host_primitives<T, Op>(*context_, op).template run<Policy>(shape, in, out);
      context_->post.finish();
    } catch (...) {
      context_->abandon_call();
      throw;
    }
  }

  template <class Policy, class T, class Op, class Source>
  void run_transform(const call_scope& scope, call_shape shape, Source& source, const T& init,
                     Op& op, T* out) const {
    using wide = accumulator<T, Op>;
    auto skip_absent = [&op](const maybe<wide>& a, const maybe<wide>& b) {
      if (!a.present || !b.present) return a.present ? a : b;
      return maybe<wide>::of(static_cast<wide>(op(a.value(), b.value())));
    };
    maybe<wide> total{};
    try {
      if (context_->facts.rank == 0) total = maybe<wide>::of(static_cast<wide>(init));
      total = skip_absent(total, fold_pairwise<wide>(source, 0, source.count, skip_absent));
    } catch (...) {
      context_->abandon_call();
      throw;
    }
    shape.bytes = sizeof total;
    run<Policy>(scope, shape, &total, &total, skip_absent);
    const auto result = static_cast<T>(total.value());
    std::memcpy(static_cast<void*>(out), std::addressof(result), sizeof result);
  }

 private:
  /// In order, but by halves, so that a sum's rounding error grows with log n and not with n.
  template <class T, class Source, class Op>
  static maybe<T> fold_pairwise(Source& source, std::size_t first, std::size_t last, Op& op) {
    if (last - first > 128) {
      const std::size_t middle = first + (last - first) / 2;
      const maybe<T> left = fold_pairwise<T>(source, first, middle, op);
      return op(left, fold_pairwise<T>(source, middle, last, op));
    }
    maybe<T> running{};
    for (std::size_t i = first; i < last; ++i) {
      running = op(running, maybe<T>::of(static_cast<T>(source(i))));
    }
    return running;
  }

  host_context* context_;
  seconds timeout_;
};

}  // namespace coll::detail
