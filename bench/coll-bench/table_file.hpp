#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <detail/schedule/tuning_table.hpp>

// Writing a tuning table.
namespace bench {

struct named_rule : coll::detail::tuning_table::rule {
  std::string_view name;  ///< Of its algorithm.
};

/// As comments, with each level as a table has it.
void print_model(const coll::detail::cost_model& model);

/// Each of these returns false, and says why, if it cannot.
bool can_write(const std::string& path);
/// A table that is there may have been edited by hand, so it is kept beside the new one.
bool write_table(const std::string& path, const coll::detail::cost_model& model,
                 const std::vector<named_rule>& rules);

}  // namespace bench
