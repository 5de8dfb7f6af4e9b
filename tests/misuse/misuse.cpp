// Each MISUSE must fail to compile with the sentence beside it, and with no other error.

#include <list>
#include <span>
#include <string>
#include <vector>

#include <coll/collectives.hpp>

struct unknown {};

// NOLINTNEXTLINE(misc-use-internal-linkage): nothing calls it.
void misuse(coll::communicator& comm, std::vector<float>& floats, std::vector<int>& ints) {
  [[maybe_unused]] const auto first = [](auto a, auto) { return a; };
#if MISUSE == 1  // cannot keep the rank order
  coll::all_reduce(comm.with(coll::ring{}), floats, first);
#elif MISUSE == 2   // avg needs a floating-point
  coll::all_reduce(comm, ints, coll::avg{});
#elif MISUSE == 3   // the same element type
  coll::all_reduce(comm, floats, ints);
#elif MISUSE == 4   // must be the element type
  coll::all_reduce<double>(comm, floats);
#elif MISUSE == 5   // the result would be lost
  coll::all_reduce(comm, std::vector<float>(3));
#elif MISUSE == 6   // a pointer or a view
  static_cast<void>(coll::all_reduce(comm, floats.data()));
#elif MISUSE == 7   // trivially copyable
  std::vector<std::string> words;
  coll::all_reduce(comm, words);
#elif MISUSE == 8   // has no policy
  coll::all_reduce<float, coll::sum, unknown>(comm, floats);
#elif MISUSE == 9   // contiguous range
  std::list<float> scattered;
  coll::all_reduce(comm, scattered);
#elif MISUSE == 10  // must not be const
  coll::all_reduce(comm, std::span<const float>(floats));
#elif MISUSE == 11  // cannot be called as T(T, T)
  coll::all_reduce(comm, floats, coll::bit_and{});
#else
  coll::all_reduce(comm, floats);
  coll::all_reduce(comm, ints, first);
#endif
}
