#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "../../coll/error.hpp"
#include "../base/parsing.hpp"
#include "../base/text.hpp"

namespace coll::detail {

/// The text of one setting: its field of `coll::options` if that is set, and otherwise its
/// environment variable. Empty counts as unset. Its errors name whichever was used.
class setting {
 public:
  setting(const char* variable, const char* field, const std::string& given)
      : from_field_(!trim(given).empty()),
        name_(from_field_ ? concat("options::", field) : variable) {
    const char* const inherited = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    text_ = trim(from_field_ ? given : inherited != nullptr ? inherited : "");
  }

  explicit operator bool() const { return !text_.empty(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  [[noreturn]] void reject(std::string_view allowed) const {
    fail(concat(", but must be ", allowed));
  }

  [[noreturn]] void fail(std::string_view ending) const {
    throw error(from_field_ ? errc::invalid_argument : errc::bootstrap, {},
                concat("coll: ", name_, " is \"", text_, "\"", ending));
  }

  [[nodiscard]] int integer(int least, int most) const {
    const std::optional<int> value = parse_integer<int>(text_);
    if (!value || *value < least || *value > most)
      reject(concat("a whole number from ", least, " to ", most));
    return *value;
  }

 private:
  bool from_field_;
  std::string name_;
  std::string text_;
};

/// A variable that has no field.
inline setting variable(const char* name) { return {name, "", ""}; }

}  // namespace coll::detail
