#pragma once

#include <mpi.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include <table/host_forms.hpp>

#include "communicators.hpp"
#include "layer.hpp"
#include "outcome.hpp"

namespace coll::mpi {

/// What one rank knows of its call, and the others may not.
struct ballot {
  std::size_t bytes = 0;    ///< Of its longest block.
  std::size_t element = 0;  ///< The size of what a user's operator takes, or 0.
  bool commutes = true;
  bool has_gaps = false;
  const void* input = nullptr;
  const void* output = nullptr;
};

/// One of the program's calls, on a communicator that has a context.
class call {
 public:
  call(const layer& running, MPI_Comm handle, context& own, const char* where)
      : types(running.types), on(own), layer_(running), comm_(handle), where_(where) {}

  /// Runs a collective among the ranks of this host.
  void run(const detail::host_form& form, const detail::arguments& given,
           void* op = nullptr) const {
    std::byte stateless{};
    on.engine->run(
        {form, given, op != nullptr ? op : &stateless, {where_, 0}, on.engine->timeout(), false});
  }

  /// Whether any call may have a buffer that coll cannot take.
  [[nodiscard]] bool may_be_on_device() const { return layer_.has_devices; }

  /// Collective, on one host. Checks that all ranks are making this call, and returns whether they
  /// can all run it on coll. `own.bytes` becomes the greatest.
  outcome vote(const detail::host_form& form, const detail::arguments& given, ballot& own) const;

  /// Collective, on one host. Which library is to run a call that gives the same result on either.
  outcome choose_library(compiled::collective which, const detail::host_form& form,
                         const detail::arguments& given, const ballot& own) {
    const bool is_short =
        form.form.rules.cut != detail::cutting::pairs && own.bytes < shortest_raced;
    return is_short && !may_be_on_device() ? outcome::served
                                           : choose_by_vote(which, form, given, own);
  }

  /// Collective. Which library is faster at such a call. It has the first few of each size timed.
  outcome choose_faster(compiled::collective which, std::size_t bytes);

  /// Call when the call has ended, on either library.
  void stop_timing() const {
    if (trial_time_ != nullptr) [[unlikely]] {
      *trial_time_ = std::chrono::nanoseconds(clock::now() - trial_start_).count();
    }
  }

  /// Collective the first time.
  [[nodiscard]] MPI_Comm across() const;

  const datatypes& types;
  context& on;

 private:
  using clock = std::chrono::steady_clock;

  /// From this length of a block, an MPI may have the kernel copy it once, where coll copies twice.
  static constexpr std::size_t shortest_raced = 4096;

  outcome choose_by_vote(compiled::collective which, const detail::host_form& form,
                         const detail::arguments& given, const ballot& known);
  /// Puts the call in the history without running it. Later messages then carry its signature.
  void record(const detail::host_form& form, const detail::arguments& given) const;
  /// Collective. Each number becomes the greatest over all ranks.
  void share_greatest(std::span<std::int64_t> numbers) const;

  const layer& layer_;
  MPI_Comm comm_;
  const char* where_;
  std::int64_t* trial_time_ = nullptr;
  clock::time_point trial_start_;
};

/// A call that only moves bytes.
inline const detail::host_form& moving_form(compiled::collective which) {
  return *compiled::find_host_form(which, compiled::element::byte);
}

}  // namespace coll::mpi
