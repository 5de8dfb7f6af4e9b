#pragma once

#include <string>
#include <vector>

#include "../../coll/error.hpp"

namespace coll::detail {

/// A coll::error in the form in which it is built up and sent.
struct diagnosis {
  errc code = errc::aborted;
  std::vector<int> ranks;
  std::string text;
  std::string history{};

  static diagnosis of(const error& fault) { return {fault.code(), fault.ranks(), fault.what()}; }
  [[nodiscard]] error as_error() const { return {code, ranks, text, history}; }

  static void fields(auto& self, auto& wire) {
    wire(self.code, self.ranks, self.text, self.history);
  }
};

}  // namespace coll::detail
