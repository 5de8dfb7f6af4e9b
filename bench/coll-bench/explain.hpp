#pragma once

#include "algorithms.hpp"
#include "flags.hpp"

namespace bench {

/// Prints what `automatic` would choose on the cluster that the flags describe, and why. It starts
/// no job. Throws std::invalid_argument.
void explain(const flags& given, const algorithm_table& known);

}  // namespace bench
