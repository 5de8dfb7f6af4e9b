#!/bin/sed -Ef
# Shows Doxygen a header as its users see it. Lines keep their numbers, for the warnings.

# The verbs are public though their class is not, so that one header moves to namespace coll.
/^\/\/\/ The verbs that a policy calls/,$ s/^namespace coll::detail \{/namespace coll {/

/^ *(\/\/|#)/b

# Declarations read better without the macros for CUDA, and without `detail::`.
s/\b(COLL_HOST_DEVICE|COLL_POLICY|COLL_DETAIL_EITHER_SIDE)\b//g
/^ *friend (class|struct) detail::/s/.*//
s/(^|[^:])detail::/\1/g

# Every policy has the same members, so they are described once, here.
/^struct \w+_policy</,${
  s|^  static constexpr std::string_view name\b|/** Identifies the algorithm to other ranks, and in error messages. */&|
  s|^  static constexpr bool keeps_rank_order\b|/** Whether it takes operators that are not commutative. */&|
  s|^  static constexpr plan plan_for\(|/** Returns the promises that it keeps for a call of this shape. */&|
  s|^  static constexpr cost cost_for\(|/** Returns what it costs for a call of this shape. */&|
  s|^ +static void run\(|/** Makes this rank's steps for one slice of the buffer. */&|
}
