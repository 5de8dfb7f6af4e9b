#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <coll/bench.hpp>

namespace bench {

using algorithms = std::vector<coll::detail::algorithm>;

/// The algorithms of each collective, built-in and the user's, by their names.
class algorithm_table {
 public:
  explicit algorithm_table(const std::vector<coll::detail::own_algorithm>& own);

  /// Of all the collectives, with "automatic" first.
  [[nodiscard]] std::vector<std::string_view> names() const;
  /// The one of that name, or all that "automatic" chooses from. Empty if the collective lacks it.
  [[nodiscard]] algorithms find(std::string_view collective, std::string_view name) const;

 private:
  struct entry {
    std::string_view collective;
    coll::detail::algorithm policy;
    bool is_choice;  ///< Of `automatic`.
  };

  template <class Collective>
  void add_built_in();

  std::vector<entry> entries_;
};

/// Has the cases' calls choose from these, from now on.
void use_algorithms(coll::communicator& comm, const algorithms& some);

}  // namespace bench
