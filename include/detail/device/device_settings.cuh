#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "../../coll/device_options.hpp"
#include "../../coll/error.hpp"
#include "../base/bits.hpp"
#include "../config/setting.hpp"

namespace coll::detail::device {

/// coll::device_options and the environment, resolved.
struct device_settings {
  int max_blocks = 0;  ///< 0 leaves it to the size of the GPU.
  bool trap = false;
  bool order_graphs = true;
  /// Lines double a message's bytes but save its fence. On ranks that share an H100 they win up to
  /// this length, and at twice it are up to 1.5 times as slow.
  std::size_t line_bytes = 4 * kibibyte;
  /// If set, the watcher calls it once the communicator has failed, and before any kernel traps.
  /// If it returns false, none does.
  std::function<bool(const error&)> on_failure{};
};

inline bool read_switch(const char* variable, const char* field, std::optional<bool> given,
                        bool otherwise) {
  const setting source(variable, field, !given ? "" : *given ? "true" : "false");
  if (!source) return otherwise;
  const std::string word = lower_case(source.text());
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  source.reject("1 or 0");
}

/// Throws coll::error.
inline device_settings read_device_settings(const device_options& given) {
  device_settings found;
  const setting blocks("COLL_GPU_MAX_BLOCKS", "max_blocks",
                       given.max_blocks ? concat(*given.max_blocks) : "");
  if (blocks) found.max_blocks = blocks.integer(1, 256);
  found.trap = read_switch("COLL_GPU_TRAP", "trap", given.trap, found.trap);
  found.order_graphs =
      read_switch("COLL_GPU_ORDER_GRAPHS", "order_graphs", given.order_graphs, found.order_graphs);
  return found;
}

}  // namespace coll::detail::device
