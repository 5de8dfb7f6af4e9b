#pragma once

#include "algorithm.hpp"

namespace coll::detail {

template <class Automatic>
algorithm_list built_in_algorithms() {
  static constexpr auto all = Automatic::table();
  return all;
}

}  // namespace coll::detail
