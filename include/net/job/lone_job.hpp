#pragma once

#include <cstdint>
#include <memory>
#include <system_error>
#include <vector>

#include "../../detail/config/settings.hpp"
#include "../../detail/diagnosis/history_json.hpp"
#include "../../detail/state/job.hpp"
#include "../../detail/trace/trace_writer.hpp"

namespace coll::detail {

/// A job of a single rank, which needs no socket and no thread.
template <class = void>
class lone_job final : public job {
 public:
  explicit lone_job(const settings& given)
      : facts_{.cache_bytes = cache_bytes(), .timeout = given.timeout, .trace = open_trace(given)} {
  }

  [[nodiscard]] const job_facts& facts() const override { return facts_; }
  std::unique_ptr<any_link> try_open(int /*peer*/, std::uint64_t /*communicator*/,
                                     std::uint64_t /*channel*/) override {
    throw std::system_error(std::make_error_code(std::errc::not_connected));
  }
  fork_guard add_communicator(const std::shared_ptr<call_history>& history) override {
    history->set_announced();
    return {};
  }
  void remove_communicator(const std::shared_ptr<call_history>& /*history*/) override {}
  void report_stall() override {}
  void report(call_history& history, const fault_report& fault) override {
    history.fail(with_own_history(fault.as_error(), history, 0));
  }
  void announce_close(std::uint64_t /*communicator*/, bool /*is_whole*/) override {}
  std::vector<int> find_survivors(const call_history& history, std::uint64_t /*successor*/,
                                  seconds /*timeout*/) override {
    return history.members();
  }

 private:
  job_facts facts_;
};

}  // namespace coll::detail
