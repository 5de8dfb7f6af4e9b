#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "../../coll/halo_faces.hpp"
#include "subarrays.hpp"

// Works out a rank's faces from its place in a Cartesian grid.
namespace coll::detail {

/// -1, 0 or 1 along each dimension.
template <std::size_t Dimensions>
using grid_direction = std::array<int, Dimensions>;

/// Completes "rank N ...", or is empty if the grid suits the array and the number of ranks.
template <std::size_t Dimensions>
std::string fault_in_grid(const halo_grid<Dimensions>& grid, const indices<Dimensions>& extents,
                          int ranks) {
  indices<Dimensions> counts{};
  for (std::size_t d = 0; d < Dimensions; ++d)
    counts[d] = static_cast<std::size_t>(larger(grid.ranks[d], 0));
  if (detail::volume(counts) != static_cast<std::size_t>(ranks)) {
    return concat("passed a grid of ", detail::in_braces(grid.ranks),
                  " ranks; their product must be ", ranks);
  }
  if (grid.ghosts == indices<Dimensions>{})
    return "passed a grid without ghost cells; set `ghosts` for at least one dimension";
  for (std::size_t d = 0; d < Dimensions; ++d) {
    const bool has_neighbours = grid.ranks[d] > 1 || grid.periodic[d];
    if (extents[d] / (has_neighbours ? 3 : 2) >= grid.ghosts[d]) continue;
    return concat(
        "passed extents ", detail::in_braces(extents), " and ghosts ",
        detail::in_braces(grid.ghosts), "; dimension ", d,
        " must hold the ghost cells at both ends, and as many cells as a neighbour needs");
  }
  return {};
}

/// The rank that lies one step along `way`, or if `sign` is -1 against it.
template <std::size_t Dimensions>
int neighbour_of(int rank, const halo_grid<Dimensions>& grid, const grid_direction<Dimensions>& way,
                 int sign) {
  int neighbour = 0;
  int stride = 1;
  for (std::size_t d = Dimensions; d-- > 0;) {
    const int coordinate = rank / stride % grid.ranks[d] + sign * way[d];
    const int wrapped = wrap(coordinate, grid.ranks[d]);
    if (wrapped != coordinate && !grid.periodic[d]) return no_rank;
    neighbour += wrapped * stride;
    stride *= grid.ranks[d];
  }
  return neighbour;
}

/// Sends the outermost cells on the side that `way` points to, and fills the opposite ghost cells.
template <std::size_t Dimensions>
halo_face<Dimensions> face_along(const grid_direction<Dimensions>& way,
                                 const halo_grid<Dimensions>& grid,
                                 const indices<Dimensions>& extents, int rank) {
  halo_face<Dimensions> face{.to = detail::neighbour_of(rank, grid, way, 1),
                             .from = detail::neighbour_of(rank, grid, way, -1)};
  for (std::size_t d = 0; d < Dimensions; ++d) {
    const std::size_t ghosts = grid.ghosts[d];
    const std::size_t inner = extents[d] - 2 * ghosts;
    face.send.extents[d] = face.receive.extents[d] = way[d] == 0 ? inner : ghosts;
    face.send.first[d] = way[d] > 0 ? inner : ghosts;
    face.receive.first[d] = way[d] > 0 ? 0 : way[d] == 0 ? ghosts : ghosts + inner;
  }
  return face;
}

/// Every rank lists the directions in the same order, so the faces match even where one rank is the
/// neighbour on several sides.
template <std::size_t Dimensions>
std::vector<halo_face<Dimensions>> faces_of(const halo_grid<Dimensions>& grid,
                                            const indices<Dimensions>& extents, int rank) {
  int directions = 1;
  for (const std::size_t ghosts : grid.ghosts) directions *= ghosts == 0 ? 1 : 3;
  std::vector<halo_face<Dimensions>> faces;
  for (int number = 0; number < directions; ++number) {
    grid_direction<Dimensions> way{};
    int steps = 0;
    int digits = number;
    for (std::size_t d = 0; d < Dimensions; ++d) {
      if (grid.ghosts[d] == 0) continue;
      way[d] = digits % 3 - 1;
      digits /= 3;
      steps += way[d] == 0 ? 0 : 1;
    }
    if (steps == 1 || (steps > 1 && grid.corners))
      faces.push_back(detail::face_along(way, grid, extents, rank));
  }
  return faces;
}

}  // namespace coll::detail
