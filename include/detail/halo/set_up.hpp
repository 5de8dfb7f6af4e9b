#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "../../coll/all_gather.hpp"
#include "../../coll/all_reduce.hpp"
#include "../../coll/barrier.hpp"
#include "face_checks.hpp"

// The collective calls by which the ranks check that their halos agree.
namespace coll::detail {

template <class T>
inline constexpr call_kind halo_kind{.collective = "halo", .type = type_name<T>};

/// Fails the communicator with "rank N <what>", in a call on a halo of T; and throws.
template <class T>
[[noreturn]] void refuse_halo(host_engine& engine, errc code, std::string_view what,
                              std::source_location where) {
  const call shown{.kind = &halo_kind<T>, .line = where.line(), .file = where.file_name()};
  engine.refuse(code, what, &shown);
  __builtin_unreachable();  // Compilers do not trust [[noreturn]] on a virtual function.
}

/// It moves nothing. Its signature has the element type.
struct halo_call : all_gather_call {
  static constexpr call_rules rules = all_gather_call::rules.named("halo");
};
struct halo_checksum_call : all_reduce_call {
  static constexpr call_rules rules = all_reduce_call::rules.serving("faces of halo");
};

/// Returns only if every rank has the same element type, and every face has its other end.
template <class T, std::size_t Dimensions, class Executor>
void compare_faces(const Executor& on, std::span<const halo_face<Dimensions>> faces,
                   std::source_location where) {
  std::span<T> none;
  detail::moving_call<halo_call, T, automatic, std::span<T>, std::span<T>>(on, none, none, {},
                                                                           where);
  const std::vector<face_end<Dimensions>> ends = detail::ends_of(faces, on.rank());
  sum add;
  if (detail::value_call<halo_checksum_call, deduced, automatic>(on, detail::face_checksum(ends),
                                                                 add, {}, where) == 0)
    return;
  const auto found = detail::find_mismatch(coll::all_gather_v(on, ends, where).data);
  if (found && found->rank == on.rank())
    refuse_halo<T>(on.engine(), errc::mismatch, found->what, where);
  coll::barrier(on, where);  // It throws that rank's error.
}

}  // namespace coll::detail
