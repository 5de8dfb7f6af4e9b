#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <detail/base/immovable.hpp>

#include "arguments.hpp"
#include "direct_call.hpp"
#include "errors.hpp"
#include "forms.hpp"
#include "queued_calls.hpp"
#include "running_call.hpp"
#include "shared_communicator.hpp"
#include "store_channel.hpp"

namespace coll::python {

/// A communicator that any of Python's threads may call. The GIL guards it.
class group {
 public:
  group(nb::handle channel, int rank, std::vector<int> outer_ranks, const std::string& name,
        double timeout)
      : comm_(python_channel(channel).connect(rank, std::move(outer_ranks), name,
                                              {.timeout = detail::seconds(timeout)})) {
    engine().state().set_interrupt_check(direct_call::check_signals);
  }

  bool try_run(const detail::host_form& form, const buffer& input, const buffer& output, int root,
               double timeout, const place& where) {
    const call_terms terms = terms_of(timeout, where);
    if (!terms.engine.try_take_turn()) return false;
    const detail::scope_exit finish([this] {
      direct_ = nullptr;
      if (released_) destroy(released_);
    });
    direct_call call(terms);
    direct_ = &call;
    call.run(form, {side_of(input), side_of(output), root});
    return true;
  }

  running_call start(const detail::host_form& form, const buffer& input, const buffer& output,
                     int root, double timeout, const place& where, nb::object memory) {
    const detail::arguments given{side_of(input), side_of(output), root};
    return {std::move(memory), engine().defer(std::make_unique<queued_collective>(
                                   terms_of(timeout, where), form, given))};
  }

  running_call start_gather(std::string_view label, const buffer& own, gathered_bytes& all,
                            double timeout, const place& where, nb::object memory) {
    return {std::move(memory),
            engine().defer(std::make_unique<queued_gather>(
                terms_of(timeout, where), *find_form("all_gather", "uint64", "", label),
                *find_form("all_gather_v", "uint8", "", label), side_of(own), all))};
  }

  running_call transfer(bool sends, std::string_view type, const buffer& data,
                        std::optional<int> peer, int tag, double timeout, const place& where,
                        nb::object memory) {
    const detail::call_kind* const kind = find_transfer(sends, type);
    if (kind == nullptr) refuse(detail::concat("passed a tensor of ", type), where);
    if (peer == no_rank) refuse(detail::concat("passed peer ", no_rank), where);
    const detail::arguments::side side = side_of(data);
    const detail::p2p_message none;
    detail::p2p_message own = detail::make_transfer(
        *kind, side.data, side.size, peer.value_or(detail::any_peer), tag, site_of(where));
    if (!peer) own.made.digest |= detail::p2p_flag::any_source;
    return {std::move(memory), engine().start_exchange(sends ? own : none, sends ? none : own,
                                                       detail::seconds(timeout))};
  }

  void await_direct_call() {
    if (is_in_handler()) return abort("a signal handler destroyed the group during a call");
    while (direct_ != nullptr) {
      {
        const nb::gil_scoped_release unlocked;
        detail::sleep_for(std::chrono::milliseconds(1));
      }
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }

  [[noreturn]] void refuse(std::string_view what, const place& where) {
    python::refuse(engine(), what, where);
  }

  nb::capsule share() { return shared_communicator::share(comm_); }

  void abort(std::string_view why) {
    if (comm_) comm_->abort(why);
  }

  void release() {
    if (direct_ == nullptr) return destroy(comm_);
    if (!comm_) return;
    abort("the group was destroyed during a call");
    released_ = std::exchange(comm_, std::nullopt);
  }

 private:
  static void destroy(std::optional<communicator>& held) {
    std::optional<communicator> last = std::exchange(held, std::nullopt);
    const nb::gil_scoped_release unlocked;
    last.reset();
  }

  detail::host_engine& engine() {
    if (!comm_) throw_destroyed();
    return detail::access::context(*comm_);
  }

  [[nodiscard]] bool is_in_handler() const {
    return direct_ != nullptr && direct_->is_interrupted();
  }

  call_terms terms_of(double timeout, const place& where) {
    if (is_in_handler()) {
      refuse(
          "made a collective call from a signal handler while it was inside another; have the "
          "handler set a flag, and make the call later",
          where);
    }
    return {engine(), site_of(where), detail::seconds(timeout)};
  }

  std::optional<communicator> comm_;
  std::optional<communicator> released_;  ///< Kept until the direct call has left it.
  const direct_call* direct_ = nullptr;
};

}  // namespace coll::python
