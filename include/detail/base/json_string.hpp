#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace coll::detail {

/// Text as a JSON string, with its quotes. Bytes that are not UTF-8 are replaced.
template <class = void>
std::string json_string(std::string_view text) {
  return nlohmann::json(std::string(text))
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace coll::detail
