#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../base/int_map.hpp"
#include "../base/parsing.hpp"
#include "../base/rank_groups.hpp"
#include "../os/file.hpp"
#include "../schedule/tuning_table.hpp"
#include "quantities.hpp"

// A tuning table as JSON. docs/tuning.md has the format. Users keep these files, so every later
// release must read every earlier version.
namespace coll::detail {

inline constexpr int tuning_format = 2;

/// Parses a table. It throws std::runtime_error, with the place and the cause.
template <class Json = nlohmann::json>
class tuning_reader {
 public:
  explicit tuning_reader(std::string text) : text_(std::move(text)) {}

  tuning_table read() {
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))
      throw std::runtime_error("it is UTF-16; save it as UTF-8");
    const json whole = parse();
    if (!whole.is_object()) fail(R"(it must be an object, such as {"version": 1, "rules": []})");
    if (!whole.contains("version")) fail(R"(it has no "version"; add "version": 1)");
    const int version = count(whole, "version");
    if (version > tuning_format) {
      fail(concat("its version is ", version, ", but this release of coll reads up to version ",
                  tuning_format));
    }
    allow_only(whole, "version, model, own_algorithms, rules, comment");
    const bool has_model = whole.contains("model");
    if (version == 1 && (has_model || whole.contains("own_algorithms")))
      fail(R"("model" and "own_algorithms" need "version": 2)");
    const json rules = whole.value("rules", has_model ? json::array() : json());
    if (!rules.is_array()) fail(R"("rules" must be an array)");
    tuning_table table;
    if (whole.contains("own_algorithms")) read_own_algorithms(whole);
    if (has_model) read_model(whole["model"], table.model);
    for (const json& each : rules) {
      place_ = concat("rule ", table.rules.size() + 1);
      if (!each.is_object()) fail("it must be an object");
      place_ = concat("line ", rule_lines_.at(table.rules.size()), ", ", place_);
      table.rules.push_back(read_rule(each));
    }
    return table;
  }

 private:
  using json = Json;

  [[noreturn]] void fail(const std::string& what) const {
    throw std::runtime_error(place_.empty() ? what : concat(place_, ": ", what));
  }

  [[noreturn]] void reject(const json& object, const char* key, std::string_view allowed) const {
    fail(concat("\"", key, "\" is ", object.contains(key) ? object[key].dump() : "missing",
                ", but must be ", allowed));
  }

  json parse() {
    std::istringstream stream(text_);
    int_map<int, rank_groups> keys;  // Of the open object at each depth.
    std::size_t counted = 0;
    std::size_t line = 1;
    bool in_rules = false;
    const auto watch = [&](int depth, typename json::parse_event_t event, const json& parsed) {
      const auto read =
          static_cast<std::size_t>(stream.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
      for (; counted < read; ++counted) line += text_[counted] == '\n' ? 1U : 0U;
      if (event == json::parse_event_t::object_start) {
        keys.erase(depth + 1);
        if (depth == 2 && in_rules) rule_lines_.append(line);
      }
      if (event == json::parse_event_t::key && depth == 1) in_rules = parsed == "rules";
      if (event == json::parse_event_t::key && !keys[depth].try_emplace(parsed.dump()).second)
        fail(concat("line ", line, ": ", parsed.dump(), " is given twice"));
      if (depth > 3) fail(concat("line ", line, ": nothing in a table is nested so deep"));
      return true;
    };
    try {
      return json::parse(stream, watch, true, true);
    } catch (const typename json::exception& failure) {
      const std::string_view what = failure.what();
      fail(std::string(what.substr(what.find(' ') + 1)));  // Less "[json.exception...]".
    }
  }

  void allow_only(const json& object, std::string_view allowed) const {
    for (const auto& [key, value] : object.items()) {
      if (concat(" ", allowed, ",").find(concat(" ", key, ",")) == std::string::npos)
        fail(concat("\"", key, "\" is not one of ", allowed));
    }
    if (object.contains("comment") && !object["comment"].is_string())
      reject(object, "comment", "a string");
  }

  /// A string as it is, or a number as it would be typed.
  static std::string text_of(const json& object, const char* key) {
    if (!object.contains(key)) return {};
    const json& value = object[key];
    return lower_case(trim(value.is_string() ? value.template get<std::string>() : value.dump()));
  }

  [[nodiscard]] int count(const json& object, const char* key) const {
    std::string text = text_of(object, key);
    if (text.ends_with(".0")) text.resize(text.size() - 2);
    const int value = parse_integer<int>(text).value_or(0);
    if (value < 1) reject(object, key, "a whole number, at least 1");
    return value;
  }

  void read_own_algorithms(const json& whole) {
    const json& names = whole["own_algorithms"];
    if (!names.is_array()) reject(whole, "own_algorithms", "an array of names");
    for (const json& each : names) {
      if (!each.is_string()) reject(whole, "own_algorithms", "an array of names");
      own_[algorithm_id(trim(each.template get<std::string>()))] = true;
    }
  }

  void read_model(const json& given, cost_model& model) {
    place_ = R"("model")";
    if (!given.is_object()) fail("it must be an object");
    allow_only(given, "network, memory, cache, comment");
    for (std::size_t level = 0; level < model.levels.size(); ++level) {
      const std::string name(cost_model::level_names[level]);
      if (!given.contains(name)) continue;
      place_ = concat(R"("model", ")", name, "\"");
      const json& prices = given[name];
      if (!prices.is_object()) fail("it must be an object");
      allow_only(prices, "latency, overhead, rank_bandwidth, shared_bandwidth, comment");
      const auto read = [&](const char* key, const quantity& kind, std::uint64_t& value) {
        if (!prices.contains(key)) return;
        const json& typed = prices[key];
        const auto parsed = kind.parse(typed.is_string() ? typed.template get<std::string>() : "");
        if (!parsed) reject(prices, key, kind.allowed);
        value = *parsed;
      };
      level_prices& own = model.levels[level];
      read("latency", short_time, own.latency);
      read("overhead", short_time, own.overhead);
      read("rank_bandwidth", bandwidth, own.rank_bandwidth);
      read("shared_bandwidth", bandwidth, own.shared_bandwidth);
    }
  }

  [[nodiscard]] tuning_table::rule read_rule(const json& given) const {
    allow_only(given, "collective, algorithm, ranks, hosts, up_to, comment");
    tuning_table::rule found;
    std::string names;
    for (const tunable& each : tunables)
      names += concat(names.empty() ? "" : ", ", each.rules.name);
    const auto* const collective =
        std::ranges::find(tunables, text_of(given, "collective"),
                          [](const tunable& each) { return each.rules.name; });
    if (collective == tunables.end()) reject(given, "collective", "one of " + names);
    found.collective = static_cast<std::size_t>(collective - tunables.begin());

    const std::string name = text_of(given, "algorithm");
    const bool is_short_for = name == "hierarchical" && !collective->hierarchical.empty();
    found.algorithm = algorithm_id(is_short_for ? collective->hierarchical : name);
    found.is_users = !collective->has(found.algorithm);
    if (found.is_users && !own_.contains(found.algorithm)) {
      reject(given, "algorithm",
             concat("one of ", collective->algorithms, " for ", collective->rules.name,
                    R"(, or one that "own_algorithms" lists)"));
    }
    if (given.contains("ranks")) found.ranks = count(given, "ranks");
    if (given.contains("hosts")) found.hosts = count(given, "hosts");
    if (!given.contains("up_to")) return found;
    const std::optional<std::size_t> bytes = parse_size(text_of(given, "up_to"));
    if (!bytes) reject(given, "up_to", R"(a size such as 4096 or "64KiB")");
    found.up_to = *bytes;
    return found;
  }

  std::string text_;
  int_map<std::size_t, std::size_t> rule_lines_;
  int_map<int, bool> own_;  ///< The ids of the user's algorithms.
  std::string place_;
};

template <class = void>
tuning_table read_tuning_file(const std::string& path) {
  constexpr std::size_t longest = 16 * mebibyte;
  const std::optional<std::string> text = read_file(path, longest);
  if (!text) throw_system_error(errno, "it cannot be read");
  if (text->size() > longest) throw std::runtime_error("it is longer than 16 MiB");
  return tuning_reader<>(*text).read();
}

}  // namespace coll::detail
