#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include "../coll/policy.hpp"
#include "../coll/request.hpp"
#include "arguments.hpp"
#include "call_state.hpp"
#include "host_context.hpp"
#include "host_reducer.hpp"
#include "transform_source.hpp"

namespace coll::detail {

/// Says that a call runs in host memory: now and on the calling thread, or else in the background.
template <class Algo = deduced, bool Defers = false>
class host_executor {
 public:
  using algorithm = Algo;
  using result = std::conditional_t<Defers, request, void>;
  static constexpr bool on_device = false;
  static constexpr bool defers = Defers;

  host_executor(host_context& context, seconds timeout, bool queued = false)
      : context_(&context), timeout_(timeout), queued_(queued) {}

  [[nodiscard]] host_executor within(seconds timeout) const { return {*context_, timeout}; }
  [[nodiscard]] host_executor<Algo, true> async() const { return {*context_, timeout_}; }

  template <class Other>
  [[nodiscard]] host_executor<Other, Defers> with(Other /*algorithm*/) const {
    return {*context_, timeout_};
  }

  [[nodiscard]] host_executor executor() const { return *this; }
  [[nodiscard]] call_state& state() const { return context_->state; }

  /// A blocking collective takes its turn after the asynchronous ones.
  [[nodiscard]] call_state& enter() const {
    if (!queued_ && !context_->queue.is_idle()) [[unlikely]] {
      context_->await_queue(timeout_);
    }
    return state();
  }

  template <class R>
  static constexpr bool reaches = std::ranges::contiguous_range<R&> && std::ranges::sized_range<R&>;

  template <class R>
  static auto elements(R& range) {
    return std::span(std::ranges::data(range), std::ranges::size(range));
  }

  /// Has `work` called in its turn, with an executor that blocks.
  template <class Work>
  request defer(Work work) const {
    state().throw_if_failed();
    try {
      return request(
          context_->queue.push(
              [work = std::move(work),
               later = host_executor<>(*context_, timeout_, true)]() mutable { work(later); }),
          state().shared_book());
    } catch (const std::exception& failure) {
      state().refuse(errc::resource, concat("could not queue a call: ", failure.what()));
    }
  }

  template <class Policy, class T, class Op>
  [[gnu::always_inline]] void run(const call_scope& scope, const call_shape& shape,
                                  const frame& buffers, Op& op) const {
    const reducer with = detail::reducer_of<T>(op);
    if (context_->replay(scope, buffers, with, timeout_)) return;
    context_->run({scope, shape, buffers, with, sizeof(T), plan_of<Policy>(shape),
                   std::same_as<Op, avg>, timeout_},
                  &host_context::run_policy<Policy>);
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
    run<Policy, maybe<wide>>(scope, shape, frame::in_place(&total, sizeof total), skip_absent);
    const auto folded = static_cast<T>(total.value());
    std::memcpy(static_cast<void*>(out), std::addressof(folded), sizeof folded);
  }

  /// A send, a receive or both. Either may be absent.
  result exchange(const parcel& outgoing, const parcel& incoming) const {
    if constexpr (Defers) {
      return request(context_->parcels.start(outgoing, incoming, timeout_), state().shared_book());
    } else {
      context_->parcels.carry(outgoing, incoming, timeout_);
    }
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
  bool queued_;  ///< The call is on the queue's own thread.
};

}  // namespace coll::detail
