#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../../coll/halo_faces.hpp"
#include "../base/hash.hpp"
#include "subarrays.hpp"

// Checks a rank's faces against its array, and against those of the other ranks.
namespace coll::detail {

template <std::size_t Dimensions>
std::string fault_in_side(const subarray<Dimensions>& part, int peer,
                          const indices<Dimensions>& extents, int ranks) {
  if (peer == no_rank) return {};
  if (peer < 0 || peer >= ranks) {
    return concat(" rank ", peer, "; the ranks are 0 to ", ranks - 1, ", and coll::no_rank is ",
                  no_rank);
  }
  if (detail::lies_within(part, extents)) return {};
  return concat(" rank ", peer, " the extents ", detail::in_braces(part.extents), " at ",
                detail::in_braces(part.first), ", which lie outside its array of ",
                detail::in_braces(extents));
}

/// Completes "rank N ...", or is empty if all is well as far as this rank can tell.
template <std::size_t Dimensions>
std::string fault_in_faces(std::span<const halo_face<Dimensions>> faces,
                           const indices<Dimensions>& extents, int ranks) {
  for (std::size_t i = 0; i < faces.size(); ++i) {
    const halo_face<Dimensions>& face = faces[i];
    const std::string sent = detail::fault_in_side(face.send, face.to, extents, ranks);
    if (!sent.empty()) return concat("passed face ", i, ", which sends to", sent);
    const std::string received = detail::fault_in_side(face.receive, face.from, extents, ranks);
    if (!received.empty()) return concat("passed face ", i, ", which receives from", received);
    for (std::size_t j = 0; j < i && face.from != no_rank; ++j) {
      if (faces[j].from != no_rank && detail::intersect(faces[j].receive, face.receive))
        return concat("passed faces ", j, " and ", i, ", which receive into parts that overlap");
    }
  }
  return {};
}

/// The sender's or the receiver's view of one face.
template <std::size_t Dimensions>
struct face_end {
  int sender;
  int receiver;
  std::uint32_t ordinal;  ///< Among the faces that go from this sender to this receiver.
  std::uint32_t is_sent;
  std::size_t index;  ///< In its rank's list.
  indices<Dimensions> extents;

  /// The same for the two ends of a face.
  [[nodiscard]] std::uint64_t identity() const {
    return mix(
        mix(mix(1, static_cast<std::uint64_t>(sender)), static_cast<std::uint64_t>(receiver)),
        ordinal);
  }
};

template <std::size_t Dimensions>
std::vector<face_end<Dimensions>> ends_of(std::span<const halo_face<Dimensions>> faces, int rank) {
  std::vector<face_end<Dimensions>> ends;
  const auto add = [&](face_end<Dimensions> end) {
    if (end.sender == no_rank || end.receiver == no_rank) return;
    for (const face_end<Dimensions>& other : ends) {
      if (other.sender == end.sender && other.receiver == end.receiver &&
          other.is_sent == end.is_sent)
        ++end.ordinal;
    }
    ends.push_back(end);
  };
  for (std::size_t i = 0; i < faces.size(); ++i) {
    add({rank, faces[i].to, 0, 1, i, faces[i].send.extents});
    add({faces[i].from, rank, 0, 0, i, faces[i].receive.extents});
  }
  return ends;
}

/// The hashes of a rank's sends, less those of its receives. The sum over all ranks is zero if the
/// faces match, so one short all-reduce checks them, however many ranks there are.
template <std::size_t Dimensions>
std::uint64_t face_checksum(const std::vector<face_end<Dimensions>>& ends) {
  std::uint64_t total = 0;
  for (const face_end<Dimensions>& end : ends) {
    std::uint64_t hash = end.identity();
    for (const std::size_t extent : end.extents) hash = mix(hash, extent);
    total += end.is_sent != 0 ? hash : 0 - hash;
  }
  return total;
}

struct face_mismatch {
  int rank;
  std::string what;  ///< Completes "rank N ...".
};

/// Given the ends of all ranks, finds a face that has only one, or two that differ.
template <std::size_t Dimensions>
std::optional<face_mismatch> find_mismatch(std::vector<face_end<Dimensions>> ends) {
  using end = face_end<Dimensions>;
  std::sort(ends.begin(), ends.end(), [](const end& a, const end& b) {
    if (a.receiver != b.receiver) return a.receiver < b.receiver;
    if (a.sender != b.sender) return a.sender < b.sender;
    return a.ordinal != b.ordinal ? a.ordinal < b.ordinal : a.is_sent < b.is_sent;
  });
  for (std::size_t i = 0; i < ends.size(); i += 2) {
    const end& own = ends[i];
    const std::string face =
        concat("passed face ", own.index, ", which ", own.is_sent != 0 ? "sends " : "receives ",
               detail::in_braces(own.extents), " elements ");
    if (own.is_sent != 0) {
      return face_mismatch{own.sender, concat(face, "to rank ", own.receiver,
                                              ", but that rank has no face to receive them")};
    }
    const std::string expected = concat(face, "from rank ", own.sender, ", but that rank ");
    if (i + 1 == ends.size() || ends[i + 1].identity() != own.identity())
      return face_mismatch{own.receiver, expected + "has no face that sends them"};
    if (const end& other = ends[i + 1]; other.extents != own.extents) {
      return face_mismatch{own.receiver,
                           concat(expected, "sends ", detail::in_braces(other.extents),
                                  " in its face ", other.index)};
    }
  }
  return std::nullopt;
}

}  // namespace coll::detail
