#pragma once

// The whole host library. Files that only make calls compile faster with <coll/collectives.hpp>.
#include "collectives.hpp"
#include "connect.hpp"
#include "verify.hpp"
