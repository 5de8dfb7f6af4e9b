#pragma once

/// @file
/// The whole host library: the calls, `connect` and `run`, and `verify`.
///
/// Include it in the file that calls `coll::connect`. Files that are handed a communicator compile
/// faster with `<coll/collectives.hpp>`.

#include "collectives.hpp"
#include "connect.hpp"
#include "verify.hpp"
