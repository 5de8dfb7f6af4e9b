#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "../../detail/base/serialization.hpp"

// How one rank proves to another that it belongs to the job.
namespace coll::detail {

/// Takes the same time wherever the first difference is.
inline bool same_secret(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  unsigned difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) difference |= static_cast<unsigned char>(a[i] ^ b[i]);
  return difference == 0;
}

/// The first frame on every connection but those by which ranks first reach rank 0.
struct greeting {
  std::string secret;
  int caller = 0;
  int callee = 0;
  std::uint64_t channel = 0;

  static void fields(auto& self, auto& wire) {
    wire(self.secret, self.caller, self.callee, self.channel);
  }

  /// Decodes a frame. Returns whether it is for `rank`, from another rank of the job.
  [[nodiscard]] bool parse(std::string_view frame, std::string_view job_secret, int rank,
                           std::size_t size) {
    return decode(frame, *this) && same_secret(secret, job_secret) && callee == rank &&
           caller != rank && static_cast<std::size_t>(caller) < size;
  }
};

}  // namespace coll::detail
