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
#include "tuning_table.hpp"

// A tuning table as JSON. docs/tuning.md has the format. Users keep these files, so every later
// release must read every earlier version.
namespace coll::detail {

inline constexpr int tuning_format = 1;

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
    if (const int version = count(whole, "version"); version > tuning_format) {
      fail(concat("its version is ", version, ", but this release of coll reads up to version ",
                  tuning_format));
    }
    allow_only(whole, "version, rules, comment");
    if (!whole.contains("rules") || !whole["rules"].is_array()) fail(R"("rules" must be an array)");
    tuning_table table;
    for (const json& each : whole["rules"]) {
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
    const auto watch = [&](int depth, typename json::parse_event_t event, const json& parsed) {
      const auto read =
          static_cast<std::size_t>(stream.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
      for (; counted < read; ++counted) line += text_[counted] == '\n' ? 1U : 0U;
      if (event == json::parse_event_t::object_start) {
        keys.erase(depth + 1);
        if (depth == 2) rule_lines_.append(line);
      }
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

    const auto* const name = std::ranges::find(choice_names, text_of(given, "algorithm"));
    found.algorithm = static_cast<choice>(name - choice_names.begin());
    if (name == choice_names.end() || !collective->has(found.algorithm)) {
      reject(given, "algorithm",
             concat("one of ", collective->algorithms, " for ", collective->rules.name));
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
