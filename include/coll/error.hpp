#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace coll {

enum class errc {
  mismatch = 1,      ///< The ranks did not make the same call.
  peer_lost,         ///< A rank died, or left while it was still needed.
  timeout,           ///< A call passed its deadline.
  aborted,           ///< A rank gave up.
  bootstrap,         ///< The ranks could not meet.
  invalid_argument,  ///< A rank passed arguments that cannot be right.
  resource,          ///< A rank ran out of descriptors, memory or threads.
  cuda,              ///< The CUDA runtime is missing, or refused a request.
};

/// The enumerator's name.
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

/// What every failed call throws. Later calls on the same communicator throw it again.
class error : public std::runtime_error {
 public:
  /// `ranks` must be sorted.
  error(errc code, std::vector<int> ranks, const std::string& message, std::string history = {})
      : std::runtime_error(message),
        code_(code),
        facts_(std::make_shared<const facts>(
            facts{std::move(ranks), history.empty() ? "[]" : std::move(history)})) {}

  // Declared so that a move copies, and never leaves an error without its ranks.
  error(const error&) noexcept = default;
  error& operator=(const error&) noexcept = default;
  ~error() override = default;

  [[nodiscard]] errc code() const noexcept { return code_; }

  /// The ranks at fault, sorted. Empty when the fault has no rank, such as a bad setting.
  [[nodiscard]] const std::vector<int>& ranks() const noexcept { return facts_->ranks; }

  /// The ranks' latest calls on the communicator, as JSON: an array of objects, each with `ranks`
  /// and their `calls`, oldest first. A call has a `number`, the `call` and its `location`.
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
