#pragma once

#include <coll/collectives.hpp>

/// What a shared object offers, with a copy of coll inside it.
struct plugin {
  coll::communicator (*connect)();
  int (*sum_of_ranks)(coll::communicator&);
  /// Whether it catches the coll::error of a mismatch.
  bool (*disagree)(coll::communicator&);
};

extern "C" {
[[gnu::visibility("default")]] plugin first_plugin();
[[gnu::visibility("default")]] plugin second_plugin();
}
