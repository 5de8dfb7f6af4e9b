#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <coll/connect.hpp>

namespace coll::python {

namespace nb = nanobind;

/// A Python object with `gather` and `broadcast`, as the way that ranks can already talk.
class meeting final : public detail::side_channel {
 public:
  explicit meeting(nb::handle channel) : channel_(channel) {}

  /// Collective, and releases the GIL. What the Python object raises passes through.
  communicator connect(int rank, std::vector<int> outer_ranks, const std::string& name,
                       const options& given) {
    try {
      const nb::gil_scoped_release unlocked;
      detail::settings own;
      detail::venue place = detail::introduce_application(
          *this, rank, static_cast<int>(outer_ranks.size()), given, own);
      own.launcher = "PyTorch";
      own.name = name;
      own.outer_ranks = std::move(outer_ranks);
      return detail::host_context::make_world<net::automatic>(
          detail::start_job<net::automatic>(own, &place), name);
    } catch (const error&) {
      if (raised_) std::rethrow_exception(raised_);
      throw;
    }
  }

  std::vector<std::string> gather(const std::string& mine) override {
    const nb::gil_scoped_acquire locked;
    std::vector<std::string> texts;
    for (const nb::handle each : call("gather", mine)) texts.push_back(text_of(each));
    return texts;
  }

  std::string broadcast(const std::string& text) override {
    const nb::gil_scoped_acquire locked;
    return text_of(call("broadcast", text));
  }

 private:
  static std::string text_of(nb::handle object) {
    const auto bytes = nb::cast<nb::bytes>(object);
    return {bytes.c_str(), bytes.size()};
  }

  nb::object call(const char* method, const std::string& text) {
    try {
      return channel_.attr(method)(nb::bytes(text.data(), text.size()));
    } catch (const nb::python_error&) {
      raised_ = std::current_exception();
      throw std::runtime_error("the store failed");
    }
  }

  nb::handle channel_;
  std::exception_ptr raised_;
};

}  // namespace coll::python
