#pragma once

#include <cstddef>
#include <new>
#include <numeric>
#include <vector>

#include <detail/host/engine.hpp>

// The collectives that wait in a communicator's queue.
namespace coll::python {

/// What a collective needs besides its form and its arguments.
struct call_terms {
  detail::host_engine& engine;
  detail::call_site where;
  detail::seconds timeout;

  /// The calling thread must have the communicator's turn.
  void run(const detail::host_form& form, const detail::arguments& given) const {
    std::byte stateless_operator{};
    engine.run({form, given, &stateless_operator, where, timeout, true});
  }
};

class queued_collective final : public detail::deferred_call {
 public:
  queued_collective(call_terms terms, const detail::host_form& form, const detail::arguments& given)
      : terms_(terms), form_(form), given_(given, form.form.element) {}

  void run() override { terms_.run(form_, given_.view()); }

 private:
  call_terms terms_;
  const detail::host_form& form_;
  detail::kept_arguments given_;
};

/// Every rank's bytes, one after another.
struct gathered_bytes {
  std::vector<std::size_t> counts;
  std::vector<std::byte> bytes;
};

/// Gathers blocks whose lengths only their owners know: first the lengths, and then the blocks.
class queued_gather final : public detail::deferred_call {
 public:
  queued_gather(call_terms terms, const detail::host_form& for_counts,
                const detail::host_form& for_bytes, detail::arguments::side own,
                gathered_bytes& all)
      : terms_(terms), for_counts_(for_counts), for_bytes_(for_bytes), own_(own), all_(all) {}

  void run() override {
    all_.counts.resize(static_cast<std::size_t>(terms_.engine.size()));
    terms_.run(for_counts_,
               {{reinterpret_cast<std::byte*>(&own_.size), 1},
                {reinterpret_cast<std::byte*>(all_.counts.data()), all_.counts.size()}});
    try {
      all_.bytes.resize(std::reduce(all_.counts.begin(), all_.counts.end()));
    } catch (const std::bad_alloc&) {
      terms_.engine.refuse(errc::resource, "ran out of memory", nullptr);
    }
    terms_.run(for_bytes_, {own_, {all_.bytes.data(), all_.bytes.size(), all_.counts}});
  }

 private:
  call_terms terms_;
  const detail::host_form& for_counts_;
  const detail::host_form& for_bytes_;
  detail::arguments::side own_;
  gathered_bytes& all_;
};

}  // namespace coll::python
