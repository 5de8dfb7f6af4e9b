#pragma once

#include <cstddef>
#include <source_location>
#include <span>
#include <vector>

#include "../../coll/all_gather.hpp"

namespace coll::detail::device {

/// The host calls by which the ranks set up a device communicator. They are checked like any.
class setup_channel {
 public:
  setup_channel(communicator& comm, std::source_location where) : comm_(comm), where_(where) {}

  /// `items.size()` items from each rank, in rank order.
  template <class T>
  std::vector<T> gather(std::span<const T> items) const {
    const std::size_t count = items.size() * static_cast<std::size_t>(comm_.size());
    return vector_call<set_up_call, T, butterfly>(access::executor(comm_), items, count, {},
                                                  where_);
  }

  template <class T>
  std::vector<T> gather(const T& item) const {
    return gather(std::span(&item, 1));
  }

 private:
  struct set_up_call : all_gather_call {
    static constexpr call_rules rules = all_gather_call::rules.serving("device_communicator");
  };

  communicator& comm_;
  std::source_location where_;
};

}  // namespace coll::detail::device
