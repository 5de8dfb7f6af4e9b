#pragma once

#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "../support/planned_call.hpp"
#include "support.cuh"

// Random calls of every kind on the device, against a serial model.
namespace test {

/// Enqueues them all before it looks at any.
inline void check_calls(device_rank& own, const std::vector<planned_call>& calls) {
  own.release_all();
  std::vector<std::span<std::byte>> memories;
  memories.reserve(calls.size());
  for (const planned_call& call : calls) memories.push_back(own.upload(call.before));
  for (std::size_t i = 0; i < calls.size(); ++i)
    issue(own.on(), calls[i], memories[i].data()).wait();
  for (std::size_t i = 0; i < calls.size(); ++i) calls[i].check(own.download(memories[i]));
}

inline void check_every_call(device_rank& own, std::uint64_t seed, std::size_t algorithms) {
  std::mt19937_64 random(seed);
  const std::size_t first = random() % most_algorithms;
  for (std::size_t algorithm = first; algorithm < first + algorithms; ++algorithm) {
    for (std::size_t type = 0; type < call_types; type += 2) {
      std::vector<planned_call> calls;
      for (const std::size_t each : {type, type + 1}) {
        calls.emplace_back(random(), static_cast<call_type>(each), algorithm, own.rank(),
                           own.size(), 150'000);
      }
      check_calls(own, calls);
    }
  }
}

}  // namespace test
