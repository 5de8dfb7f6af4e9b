#include "table_file.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include <detail/config/tuning_file.hpp>

namespace bench {
namespace {

using coll::detail::concat;

std::string describe_level(const coll::detail::level_prices& prices) {
  return nlohmann::ordered_json{{"latency", concat(prices.latency, "ns")},
                                {"overhead", concat(prices.overhead, "ns")},
                                {"rank_bandwidth", concat(prices.rank_bandwidth, "MB/s")},
                                {"shared_bandwidth", concat(prices.shared_bandwidth, "MB/s")}}
      .dump();
}

/// One level or rule a line, so that it is easy to edit.
std::string table_text(const coll::detail::cost_model& model,
                       const std::vector<named_rule>& rules) {
  std::string levels;
  for (std::size_t i = 0; i < model.levels.size(); ++i) {
    levels += concat(i == 0 ? "" : ",", "\n    \"", coll::detail::cost_model::level_names.at(i),
                     "\": ", describe_level(model.levels.at(i)));
  }
  std::string lines;
  std::set<std::string> own;
  for (const named_rule& each : rules) {
    nlohmann::ordered_json rule{
        {"collective", coll::detail::tunables.at(each.collective).rules.name},
        {"ranks", each.ranks},
        {"hosts", each.hosts}};
    if (each.up_to != named_rule{}.up_to) rule["up_to"] = each.up_to;
    rule["algorithm"] = each.name;
    if (each.is_users) own.emplace(each.name);
    lines += concat(lines.empty() ? "" : ",", "\n    ", rule.dump());
  }
  return concat(
      "{\n  \"version\": ", coll::detail::tuning_format, ",\n  \"model\": {", levels, "\n  },\n",
      own.empty() ? ""
                  : concat("  \"own_algorithms\": ", nlohmann::ordered_json(own).dump(), ",\n"),
      "  \"rules\": [", lines, "\n  ]\n}\n");
}

bool write_text(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  if (file << text << std::flush) return true;
  std::fprintf(stderr, "coll-bench: cannot write %s: %s\n", path.c_str(), std::strerror(errno));
  return false;
}

}  // namespace

void print_model(const coll::detail::cost_model& model) {
  for (std::size_t i = 0; i < model.levels.size(); ++i) {
    std::printf("# %-8s %s\n", std::string(coll::detail::cost_model::level_names.at(i)).c_str(),
                describe_level(model.levels.at(i)).c_str());
  }
}

bool can_write(const std::string& path) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    std::fprintf(stderr, "coll-bench: cannot write %s: it is not a plain file\n", path.c_str());
    return false;
  }
  return write_text(path + ".new", "") && std::filesystem::remove(path + ".new");
}

bool write_table(const std::string& path, const coll::detail::cost_model& model,
                 const std::vector<named_rule>& rules) {
  const std::string fresh = path + ".new";
  if (!write_text(fresh, table_text(model, rules))) return false;
  if (std::filesystem::exists(path)) {
    std::filesystem::rename(path, path + ".old");
    std::printf("The table that was there is now %s.old\n", path.c_str());
  }
  std::filesystem::rename(fresh, path);
  std::printf("Wrote %s. Set COLL_TUNING to its path, on every rank.\n", path.c_str());
  return true;
}

}  // namespace bench
