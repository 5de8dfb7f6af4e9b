// Two shared objects each connect, and each uses the other's communicator as well as its own.

#include <cstdio>

#include "plugin.hpp"

int main() {
  const plugin first = first_plugin();
  const plugin second = second_plugin();
  coll::communicator one = first.connect();
  coll::communicator other = second.connect();
  // Here rank 0's copy of the call meets the other copy.
  const plugin& either = one.rank() == 0 ? first : second;
  const int sums = first.sum_of_ranks(other) + second.sum_of_ranks(one) + either.sum_of_ranks(one);
  const bool is_caught = second.disagree(one);
  if (first.connect == second.connect || sums != 3 || !is_caught) return 1;
  try {
    coll::barrier(one);
  } catch (const coll::error&) {
    std::printf("the other communicator lives on: %d\n", second.sum_of_ranks(other));
    return 0;
  }
  return 1;
}
