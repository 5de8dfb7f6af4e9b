#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>

#include "../../coll/policy.hpp"
#include "../../coll/request.hpp"
#include "../call/arguments.hpp"
#include "engine.hpp"
#include "reducer.hpp"
#include "transform.hpp"

namespace coll::detail {

template <class Collective, class Algo, class T, class Op>
inline constexpr host_form host_form_of{form_of<Collective, Algo, T, Op>,
                                        &plan_of<typename Collective::template policy<Algo>>,
                                        &run_policy<typename Collective::template policy<Algo>>,
                                        reducer_of<operand_of<T, Op>, unwrapped<Op>>()};

/// Says that a call runs in host memory: now and on the calling thread, or else in the background.
template <class Algo = deduced, bool Defers = false>
class host_executor {
 public:
  using algorithm = Algo;
  using result = std::conditional_t<Defers, request, void>;
  static constexpr bool on_device = false;
  static constexpr bool defers = Defers;

  host_executor(host_engine& engine, seconds timeout, bool queued = false)
      : engine_(&engine), timeout_(timeout), queued_(queued) {}

  [[nodiscard]] host_executor within(seconds timeout) const { return {*engine_, timeout}; }
  [[nodiscard]] host_executor<Algo, true> async() const { return {*engine_, timeout_}; }

  template <class Other>
  [[nodiscard]] host_executor<Other, Defers> with(Other /*algorithm*/) const {
    return {*engine_, timeout_};
  }

  /// For the calls that one call is made of: it has this deadline and turn, and no algorithm.
  [[nodiscard]] host_executor<> blocking() const { return {*engine_, timeout_, queued_}; }

  /// Member by member, since one wide load would wait for the stores that have just made this.
  [[nodiscard]] host_executor executor() const { return {*engine_, timeout_, queued_}; }
  [[nodiscard]] host_engine& engine() const { return *engine_; }
  [[nodiscard]] seconds timeout() const { return timeout_; }
  [[nodiscard]] int rank() const { return engine_->rank(); }
  [[nodiscard]] int size() const { return engine_->size(); }

  void refuse(errc code, std::string_view what, const call* shown = nullptr) const {
    engine_->refuse(code, what, shown);
  }

  template <class R>
  static constexpr bool reaches = contiguous<R>;

  template <class R>
  static auto elements(R& range) {
    return detail::span_of(range);
  }

  /// Has `work` called in its turn, with an executor that blocks.
  template <class Work>
  request defer(Work work) const {
    struct waiting final : deferred_call {
      waiting(Work given, host_executor<> on) : work(std::move(given)), later(on) {}
      void run() override { work(later); }
      Work work;
      host_executor<> later;
    };
    return engine_->defer(
        std::make_unique<waiting>(std::move(work), host_executor<>(*engine_, timeout_, true)));
  }

  template <class Collective, class Chosen, class T, class Op>
  void run(const arguments& given, Op& op, call_site where) const {
    engine_->run({host_form_of<Collective, Chosen, T, Op>, given,
                  std::addressof(detail::unwrap(op)), where, timeout_, queued_});
  }

  /// `check` refuses bad arguments, and is called once the call is on record.
  template <class Collective, class Chosen, class T, class Op, class Source, class Check>
  void run_transform(Source& source, const T& init, Op& op, T* out, const Check& check,
                     std::source_location where) const {
    using folder = host_transform<T, unwrapped<Op>, Source, Check>;
    using partial = typename folder::partial;
    using policy = typename Collective::template policy<Chosen>;
    static constexpr host_form type{form_of<Collective, Chosen, T, Op, partial>, &plan_of<policy>,
                                    &run_policy<policy>, reducer_of<partial, folder>(),
                                    &folder::fold_own};
    folder work{source, detail::unwrap(op), check, rank() == 0 ? std::addressof(init) : nullptr};
    const arguments::side total{reinterpret_cast<std::byte*>(&work.total), 1};
    engine_->run({type, {total, total}, &work, where, timeout_, queued_});
    work.store(out);
  }

  result exchange(const p2p_message& outgoing, const p2p_message& incoming) const {
    if constexpr (Defers) {
      return engine_->start_exchange(outgoing, incoming, timeout_);
    } else {
      engine_->exchange(outgoing, incoming, timeout_);
    }
  }

  /// A receive or a probe that reports what it found.
  [[nodiscard]] auto match(const p2p_message& incoming) const {
    if constexpr (Defers) {
      return engine_->start_exchange({}, incoming, timeout_);
    } else {
      return engine_->exchange({}, incoming, timeout_);
    }
  }

 private:
  host_engine* engine_;
  seconds timeout_;
  bool queued_;
};

}  // namespace coll::detail
