#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include <coll/collectives.hpp>

namespace test {

/// A sum whose rounding tells the algorithms apart.
template <class Algo>
std::vector<float> telltale_sum(coll::communicator& comm, std::size_t count) {
  std::vector<float> data(count);
  for (std::size_t i = 0; i < count; ++i)
    data[i] = std::sin(static_cast<float>(i) + 0.7F * static_cast<float>(comm.rank()));
  coll::all_reduce<float, coll::sum, Algo>(comm, data);
  return data;
}

}  // namespace test
