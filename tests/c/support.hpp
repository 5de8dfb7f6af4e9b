#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <coll/coll.h>

#include "../support/catch.hpp"
#include "../support/job.hpp"

// Jobs whose ranks use the C interface. They meet through a C++ communicator of the same ranks.
namespace test::in_c {

using owned_comm = std::unique_ptr<coll_comm, decltype(&coll_destroy)>;
using numbers = std::vector<std::int32_t>;
using lengths = std::vector<std::size_t>;

/// Turns a failure back into a coll::error, so that a job's outcomes show it.
inline void ok(int status) {
  if (status == COLL_SUCCESS) return;
  std::vector<int> ranks(static_cast<std::size_t>(coll_error_ranks(nullptr, 0)));
  coll_error_ranks(ranks.data(), static_cast<int>(ranks.size()));
  throw coll::error(static_cast<coll::errc>(status), ranks, coll_error_message());
}

inline bool error_says(std::string_view text) {
  return std::string_view(coll_error_message()).find(text) != std::string_view::npos;
}

inline owned_comm own(coll_comm* comm) { return {comm, &coll_destroy}; }

inline owned_comm connect_among(coll::communicator& ranks) {
  const auto all_gather = [](const void* mine, void* all, std::size_t bytes, void* context) {
    auto& comm = *static_cast<coll::communicator*>(context);
    coll::all_gather(
        comm, std::span(static_cast<const std::byte*>(mine), bytes),
        std::span(static_cast<std::byte*>(all), bytes * static_cast<std::size_t>(comm.size())));
    return 0;
  };
  coll_options* options = nullptr;
  ok(coll_options_create(&options));
  ok(coll_options_set(options, "timeout", "20s"));
  coll_comm* comm = nullptr;
  const int status =
      coll_connect_through(ranks.rank(), ranks.size(), all_gather, &ranks, options, &comm);
  coll_options_free(options);
  ok(status);
  return own(comm);
}

inline owned_comm connect_alone() {
  coll_options* options = nullptr;
  ok(coll_options_create(&options));
  ok(coll_options_set(options, "size", "1"));
  coll_comm* comm = nullptr;
  const int status = coll_connect(options, &comm);
  coll_options_free(options);
  ok(status);
  return own(comm);
}

/// Calls `body(comm, rank)` on each rank, and then closes the communicator.
inline outcomes run_in_c(int ranks, const std::function<void(coll_comm*, int)>& body,
                         ranks_as mode = ranks_as::threads) {
  return run_job({mode}, ranks, [&](coll::communicator& outer) {
    const owned_comm comm = connect_among(outer);
    expect(coll_rank(comm.get()) == outer.rank() && coll_size(comm.get()) == ranks);
    body(comm.get(), outer.rank());
    ok(coll_close(comm.get()));
  });
}

/// What a rank contributes.
inline numbers numbers_of(int rank, std::size_t count) {
  numbers made(count);
  for (std::size_t i = 0; i < count; ++i)
    made[i] = (rank + 1) * 1000 + static_cast<std::int32_t>(i * 7 % 991);
  return made;
}

/// Over the ranks below `end`.
inline numbers sum_of(int end, std::size_t count, std::int32_t init = 0) {
  numbers total(count, init);
  for (int rank = 0; rank < end; ++rank) {
    const numbers each = numbers_of(rank, count);
    for (std::size_t i = 0; i < count; ++i) total[i] += each[i];
  }
  return total;
}

inline numbers part_of(const numbers& whole, std::size_t first, std::size_t count) {
  const std::span part = std::span(whole).subspan(first, count);
  return {part.begin(), part.end()};
}

/// The map x -> scale * x + shift. Composing them does not commute.
struct affine {
  std::uint32_t scale;
  std::uint32_t shift;
  std::uint32_t length;  ///< So that the size is no power of two.

  friend bool operator==(const affine&, const affine&) = default;
};

inline affine compose(const affine& a, const affine& b) {
  return {a.scale * b.scale, a.shift * b.scale + b.shift, a.length + b.length};
}

inline std::vector<affine> maps_of(int rank, std::size_t count) {
  std::vector<affine> made;
  for (const std::int32_t each : numbers_of(rank, count))
    made.push_back(
        {2 * static_cast<std::uint32_t>(each) + 1, static_cast<std::uint32_t>(rank + 1), 1});
  return made;
}

/// Over the ranks below `end`, of which there must be one.
inline std::vector<affine> composed(int end, std::size_t count) {
  std::vector<affine> total = maps_of(0, count);
  for (int rank = 1; rank < end; ++rank) {
    const std::vector<affine> each = maps_of(rank, count);
    for (std::size_t i = 0; i < count; ++i) total[i] = compose(total[i], each[i]);
  }
  return total;
}

/// A function of two elements, as `coll_op_create` takes one.
template <class T, auto Combine>
int on_arrays(const void* left, void* right, std::size_t count, void* /*context*/) {
  for (std::size_t i = 0; i < count; ++i)
    static_cast<T*>(right)[i] = Combine(static_cast<const T*>(left)[i], static_cast<T*>(right)[i]);
  return 0;
}

inline int make_op(coll_op_function function, bool commutes, const char* name = nullptr,
                   void* context = nullptr) {
  int op = 0;
  ok(coll_op_create(function, context, commutes ? 1 : 0, name, &op));
  return op;
}

}  // namespace test::in_c
