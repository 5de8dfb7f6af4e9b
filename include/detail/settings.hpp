#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../coll/error.hpp"
#include "../coll/options.hpp"
#include "interface_filter.hpp"
#include "job.hpp"
#include "parsing.hpp"
#include "text.hpp"
#include "tuning_file.hpp"

// Reading coll::options and the environment, as people type them.
namespace coll::detail {

enum class log_level : std::uint8_t { error, warn, info };
enum class launcher_channel : std::uint8_t { none, pmi, pmix };

struct settings {
  int rank = 0;
  int size = 1;
  std::string launcher = "COLL_RANK";
  // Rank 0 is found at this port, or else through the channel, or else from the job's name: on a
  // local socket, or on the host.
  std::uint16_t root_port = 0;
  launcher_channel channel = launcher_channel::none;
  std::string job;  ///< What tells this run from every other, as the launcher has it.
  bool all_local = false;
  std::string root_host;

  std::string token;
  std::string transport = "auto";
  interface_filter interfaces;
  seconds timeout = std::chrono::minutes(30);
  seconds connect_timeout = std::chrono::minutes(5);
  seconds silence_timeout = std::chrono::minutes(1);
  std::shared_ptr<const tuning_table> tuning;  ///< Null if there is none.
  std::string trace;
  log_level log = log_level::warn;

  // For a job that the application sees as a part of a larger one, as PyTorch does a group.
  std::string name = "world";
  std::vector<int> outer_ranks;  ///< What a trace calls each rank. Empty for their own numbers.
};

/// One setting: its field if that is set, and otherwise its variable. Empty counts as unset.
class setting {
 public:
  setting(const char* variable, const char* field, const std::string& given)
      : from_field_(!trim(given).empty()),
        name_(from_field_ ? concat("options::", field) : variable) {
    const char* const inherited = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    text_ = trim(from_field_ ? given : inherited != nullptr ? inherited : "");
  }

  explicit operator bool() const { return !text_.empty(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  [[noreturn]] void reject(std::string_view allowed) const {
    fail(concat(", but must be ", allowed));
  }

  [[noreturn]] void fail(std::string_view ending) const {
    throw error(from_field_ ? errc::invalid_argument : errc::bootstrap, {},
                concat("coll: ", name_, " is \"", text_, "\"", ending));
  }

  [[nodiscard]] int integer(int least, int most) const {
    const std::optional<int> value = parse_integer<int>(text_);
    if (!value || *value < least || *value > most) {
      reject(concat("a whole number from ", least, " to ", most));
    }
    return *value;
  }

 private:
  bool from_field_;
  std::string name_;
  std::string text_;
};

inline seconds read_duration(const char* variable, const char* field,
                             const std::optional<seconds>& given, seconds otherwise) {
  const setting source(variable, field, given ? as_text(*given) : "");
  if (!source) return otherwise;
  const std::optional<seconds> value = given ? given : parse_duration(source.text());
  if (!value || !(value->count() > 0)) {
    source.reject("a positive time such as 90, 90s, 500ms, 30m or 2h, or never");
  }
  return *value;
}

inline void read_root(const setting& root, settings& into) {
  const std::string_view text = root.text();
  const std::size_t colon = text.rfind(':');
  std::string_view host = trim(text.substr(0, colon));
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  const std::uint16_t port = parse_integer<std::uint16_t>(trim(text.substr(colon + 1))).value_or(0);
  if (colon == std::string_view::npos || host.empty() || port == 0 ||
      (!bracketed && host.find_first_of(":[]/") != std::string_view::npos)) {
    root.reject("host:port or [IPv6 address]:port, with a port from 1 to 65535");
  }
  into.root_host = host;
  into.root_port = port;
}

inline interface_filter read_interfaces(const options& given) {
  const setting own("COLL_INTERFACE", "interface", given.interface);
  for (const setting& source :
       {own, setting("NCCL_SOCKET_IFNAME", "", ""), setting("GLOO_SOCKET_IFNAME", "", "")}) {
    if (!source) continue;
    interface_filter found = interface_filter::parse(source.text());
    if (found.names.empty()) source.reject("names of interfaces, such as ib, =eth0 or ^docker,lo");
    found.source = concat(source.name(), "=\"", source.text(), "\"");
    found.exact = found.exact || source.name() == "GLOO_SOCKET_IFNAME";
    found.is_own = source.name() == own.name();
    return found;
  }
  return {};
}

/// The settings that do not say which rank this is.
inline settings read_common_settings(const options& given) {
  settings found;
  found.timeout = read_duration("COLL_TIMEOUT", "timeout", given.timeout, found.timeout);
  found.connect_timeout = read_duration("COLL_CONNECT_TIMEOUT", "connect_timeout",
                                        given.connect_timeout, found.connect_timeout);
  found.silence_timeout = read_duration("COLL_SILENCE_TIMEOUT", "silence_timeout",
                                        given.silence_timeout, found.silence_timeout);
  if (const setting transport{"COLL_TRANSPORT", "transport", given.transport}) {
    found.transport = lower_case(transport.text());
    if (found.transport != "auto" && found.transport != "shm" && found.transport != "tcp") {
      transport.reject("auto, shm or tcp");
    }
  }
  if (const setting log{"COLL_LOG", "log", given.log}) {
    const std::string level = lower_case(log.text());
    if (level != "error" && level != "warn" && level != "warning" && level != "info")
      log.reject("error, warn or info");
    found.log = level == "error"  ? log_level::error
                : level == "info" ? log_level::info
                                  : log_level::warn;
  }
  if (const setting tuning{"COLL_TUNING", "tuning", given.tuning}) {
    try {
      found.tuning = std::make_shared<const tuning_table>(read_tuning_file(tuning.text()));
    } catch (const std::runtime_error& failure) {
      tuning.fail(concat(": ", failure.what()));
    }
  }
  found.trace = setting("COLL_TRACE", "trace", given.trace).text();
  found.interfaces = read_interfaces(given);
  return found;
}

inline constexpr int most_ranks = 1 << 20;

}  // namespace coll::detail
