#pragma once

/// @file
/// How to tell a `coll::halo` which parts of an array go to which ranks.

#include <array>
#include <cstddef>

#include "../detail/call/p2p_message.hpp"

namespace coll {

/// A rectangular part of an array, as `MPI_Type_create_subarray` describes one. The array is in
/// row-major order: its last index varies fastest.
///
/// @tparam Dimensions  How many indices the array has.
template <std::size_t Dimensions = 3>
struct subarray {
  /// The indices of its first element.
  std::array<std::size_t, Dimensions> first{};
  /// Its length along each dimension.
  std::array<std::size_t, Dimensions> extents{};
};

/// One direction of a halo exchange: a face to send and a face to receive, as in `coll::send_recv`.
/// A face may be any subarray, so edges and corners are faces too.
///
/// The faces that one rank sends to another are received in the order in which each of the two
/// lists them, and each must have the extents of the face that receives it.
///
/// @tparam Dimensions  How many indices the array has.
template <std::size_t Dimensions = 3>
struct halo_face {
  /// The elements to send. It is ignored if `to` is `coll::no_rank`.
  subarray<Dimensions> send{};
  /// The rank that receives them. It may be this rank, or `coll::no_rank`.
  int to = no_rank;
  /// The elements to overwrite. It is ignored if `from` is `coll::no_rank`.
  subarray<Dimensions> receive{};
  /// The rank that sends them. It may be this rank, or `coll::no_rank`.
  int from = no_rank;
};

/// A Cartesian grid of ranks, each of which holds a block with ghost cells around it. A
/// `coll::halo` works out the faces from it.
///
/// Ranks are numbered as by `MPI_Cart_create`, with the last coordinate varying fastest. Every rank
/// must give the same grid.
///
/// @tparam Dimensions  How many indices the array has.
template <std::size_t Dimensions = 3>
struct halo_grid {
  /// How many ranks there are along each dimension. The product must be the communicator's size.
  std::array<int, Dimensions> ranks{};
  /// How many layers of ghost cells there are at each end of each dimension. Some may be 0.
  std::array<std::size_t, Dimensions> ghosts{};
  /// Whether each dimension wraps around. If not, the ghost cells beyond its ends are left alone.
  std::array<bool, Dimensions> periodic{};
  /// Whether edges and corners are exchanged too. A 7-point stencil does not need them.
  bool corners = true;
};

}  // namespace coll
