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
class python_channel final : public detail::side_channel {
 public:
  explicit python_channel(nb::handle channel) : channel_(channel) {}

  /// Collective, and releases the GIL. What the Python object raises passes through.
  communicator connect(int rank, std::vector<int> outer_ranks, const std::string& name,
                       const options& given) {
    try {
      const nb::gil_scoped_release unlocked;
      const auto size = static_cast<int>(outer_ranks.size());
      return detail::access::make<net::automatic>(
          detail::join_job_through(detail::transport_kind::of<net::automatic>(), given, *this,
                                   {rank, size, "PyTorch", name, std::move(outer_ranks)}));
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
