#pragma once

/// @file
/// The exception that a failed call throws, and its codes.

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

/// The kind of a failure, as `error::code` returns it.
enum class errc {
  /// The ranks' calls differ in position, collective, type, count, operator, root or algorithm; or
  /// a message differs from its receive.
  mismatch = 1,
  /// A rank died, has been silent for the silence timeout, or left while it was still needed.
  peer_lost,
  /// A call passed its deadline, because a rank is late or the ranks are deadlocked.
  timeout,
  /// A rank called `abort`, left a call by an exception, or destroyed its communicator while it had
  /// requests running.
  aborted,
  /// The ranks could not connect: a bad variable, a taken port, a wrong token or a missing rank.
  bootstrap,
  /// A rank passed a bad argument, such as sizes that do not fit, buffers that partly overlap or a
  /// root out of range; or it used a closed communicator.
  invalid_argument,
  /// A rank ran out of descriptors, memory or threads.
  resource,
  /// There is no CUDA driver or device, or the runtime refused a request.
  cuda,
};

/// Returns the name of an error code, such as "peer_lost".
///
/// @param code  Any value. One that is not an enumerator gives "unknown".
constexpr std::string_view to_string(errc code) noexcept {
  switch (code) {
    case errc::mismatch: return "mismatch";
    case errc::peer_lost: return "peer_lost";
    case errc::timeout: return "timeout";
    case errc::aborted: return "aborted";
    case errc::bootstrap: return "bootstrap";
    case errc::invalid_argument: return "invalid_argument";
    case errc::resource: return "resource";
    case errc::cuda: return "cuda";
  }
  return "unknown";
}

/// The exception that a failed call throws. `what()` says what happened, on which ranks, and at
/// which lines.
///
/// The process lives on, and later calls on the same communicator throw the same error at once. The
/// input of an out-of-place call is untouched. Its output is unspecified, and is never written
/// after the throw.
///
/// @code{.cpp}
/// try {
///   coll::all_reduce(comm, data);
/// } catch (const coll::error& failure) {
///   std::fprintf(stderr, "%s\n", failure.what());
///   for (const int culprit : failure.ranks()) std::fprintf(stderr, "rank %d\n", culprit);
/// }
/// @endcode
class error : public std::runtime_error {
 public:
  /// Makes an error from its parts.
  ///
  /// @param code     The kind of failure.
  /// @param ranks    The ranks at fault, which must be sorted.
  /// @param message  What `what()` returns.
  /// @param history  What `history()` returns; an empty string stands for `[]`.
  error(errc code, std::vector<int> ranks, const std::string& message, std::string history = {})
      : std::runtime_error(message),
        code_(code),
        facts_(std::make_shared<const facts>(
            facts{std::move(ranks), history.empty() ? "[]" : std::move(history)})) {}

  // Declared so that a move copies, and never leaves an error without its ranks.

  /// Copies an error without throwing. A move copies too, so no error is left without its ranks.
  error(const error&) noexcept = default;

  /// Replaces this error with a copy of another, without throwing.
  error& operator=(const error&) noexcept = default;

  /// Destroys this copy. Other copies keep their ranks and history.
  ~error() override = default;

  /// Returns the kind of failure.
  [[nodiscard]] errc code() const noexcept { return code_; }

  /// Returns the ranks at fault, sorted, by their numbers in the communicator that failed. It is
  /// empty when the fault has no rank, such as a bad setting.
  [[nodiscard]] const std::vector<int>& ranks() const noexcept { return facts_->ranks; }

  /// Returns the ranks' latest collectives on the communicator, as JSON.
  ///
  /// It is an array of objects, each with `ranks` and their `calls`, oldest first. A call has a
  /// `number`, the `call` and its `location`. A rank that died or does not answer has no entry.
  [[nodiscard]] const std::string& history() const noexcept { return facts_->history; }

 private:
  struct facts {
    std::vector<int> ranks;
    std::string history;
  };

  errc code_;
  std::shared_ptr<const facts> facts_;  // Shared: copying an exception must not throw.
};

}  // namespace coll
