// Requests of the C interface whose calls end at moments that a real job cannot choose.

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include <coll/coll.h>
#include <coll/error.hpp>
#include <coll/request.hpp>

#include "../../src/c/handles.hpp"
#include "../support/catch.hpp"

namespace c_requests_test {

/// One that fails has done so from the start. Any other ends when that failure is first thrown.
class staged_call final : public coll::detail::pending_call {
 public:
  staged_call(bool fails, bool& has_thrown) : fails_(fails), has_thrown_(has_thrown) {}

  [[nodiscard]] bool is_running() const override { return !fails_ && !has_thrown_; }
  void await() noexcept override {}
  void await_or_abort() noexcept override {}
  void await_any(std::span<pending_call* const> /*calls*/) noexcept override {}
  void release() noexcept override {}

  void throw_if_failed() const override {
    if (!fails_) return;
    has_thrown_ = true;
    throw coll::error(coll::errc::aborted, {0}, "coll: rank 0 aborted");
  }

 private:
  bool fails_;
  bool& has_thrown_;
};

TEST_CASE("coll_wait_any loses no failure when another request ends just after it", "[c]") {
  bool has_thrown = false;
  const auto start = [&has_thrown](bool fails) {
    return new coll_request{coll::request(std::make_shared<staged_call>(fails, has_thrown)), {}};
  };
  std::array requests{start(false), start(true)};
  std::array statuses{-1, -1, -1};
  for (int turn = 0; turn < 3; ++turn) {
    std::size_t index = 0;
    const int status = coll_wait_any(requests.data(), requests.size(), &index);
    statuses.at(index) = status;
  }
  CHECK(statuses == std::array<int, 3>{COLL_SUCCESS, COLL_ERROR_ABORTED, COLL_SUCCESS});
  CHECK(requests == std::array<coll_request*, 2>{});
}

}  // namespace c_requests_test
