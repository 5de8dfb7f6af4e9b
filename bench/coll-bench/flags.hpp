#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <detail/config/stated_topology.hpp>

namespace bench {

/// For --explain.
struct described_cluster {
  std::vector<int> host_sizes;  ///< Empty without --explain.
  bool round_robin = false;
  bool ordered = false;
  coll::detail::stated_topology topology;
  std::optional<std::uint64_t> latency;  ///< In the cost model's units, as is the next.
  std::optional<std::uint64_t> bandwidth;
};

struct flags {
  std::size_t min_bytes = 8;
  std::size_t max_bytes = std::size_t{32} << 20;
  std::size_t factor = 2;
  std::size_t step_bytes = std::size_t{1} << 20;  ///< Sizes grow by this if `factor` is 1.
  std::size_t iterations = 20;
  std::size_t warm_up = 5;
  std::size_t checks = 1;
  std::vector<std::string> collectives{"all_reduce"};
  std::vector<std::string> types{"float"};
  std::vector<std::string> operators{"sum"};
  std::vector<std::string> algorithms{"automatic"};
  std::string transport;
  std::string json;  ///< A path, "-" for the standard output, or empty for none.
  std::string tune;  ///< Where to write a tuning table, or empty.
  bool model_only = false;
  std::string topology;
  described_cluster cluster;
  bool doctor = false;
  bool help = false;

  [[nodiscard]] std::vector<std::size_t> sizes() const;
};

void print_usage(std::span<const std::string_view> known_algorithms);

/// Throws std::invalid_argument.
flags parse_flags(int argc, char** argv, std::span<const std::string_view> known_algorithms);

}  // namespace bench
