#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "../../coll/options.hpp"
#include "../os/float_environment.hpp"
#include "../state/deadline.hpp"
#include "interface_filter.hpp"
#include "launch.hpp"
#include "setting.hpp"
#include "stated_topology.hpp"
#include "tuning_file.hpp"

// Resolves coll::options and the environment into one value. Nothing else reads either.
namespace coll::detail {

enum class log_level : std::uint8_t { error, warn, info };

struct settings : launch_info {
  std::string transport = "auto";
  interface_filter interfaces{};
  seconds timeout = std::chrono::minutes(30);
  seconds connect_timeout = std::chrono::minutes(5);
  seconds silence_timeout = std::chrono::minutes(1);
  std::shared_ptr<const tuning_table> tuning{};  ///< Null if there is none.
  std::optional<stated_topology> topology{};     ///< Empty to ask the system.
  std::string trace{};
  log_level log = log_level::warn;
};

inline bool is_built_in_transport(std::string_view name) {
  return name == "auto" || name == "shm" || name == "tcp" || name == "ucx";
}

inline seconds read_duration(const char* variable, const char* field,
                             const std::optional<seconds>& given, seconds otherwise) {
  const setting source(variable, field, given ? concat(*given) : "");
  if (!source) return otherwise;
  const std::optional<seconds> value = given ? given : parse_duration(source.text());
  if (!value || !(value->count() > 0))
    source.reject("a positive time such as 90, 90s, 500ms, 30m or 2h, or never");
  return std::min<seconds>(*value, longest_time);
}

template <class = void>
interface_filter read_interfaces(const options& given) {
  const setting own("COLL_INTERFACE", "interface", given.interface);
  for (const setting& source :
       {own, variable("NCCL_SOCKET_IFNAME"), variable("GLOO_SOCKET_IFNAME")}) {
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

/// `named` is the transport that the program has chosen, or "auto". `placed` is given where the
/// application says which rank this is; the rank, size, root and token are then not read.
template <class = void>
settings read_settings(const options& given, std::string_view named = "auto",
                       const placement* placed = nullptr) {
  const default_float_environment own;
  settings found;
  found.timeout = read_duration("COLL_TIMEOUT", "timeout", given.timeout, found.timeout);
  found.connect_timeout = read_duration("COLL_CONNECT_TIMEOUT", "connect_timeout",
                                        given.connect_timeout, found.connect_timeout);
  found.silence_timeout = read_duration("COLL_SILENCE_TIMEOUT", "silence_timeout",
                                        given.silence_timeout, found.silence_timeout);
  if (const setting transport{"COLL_TRANSPORT", "transport", given.transport}) {
    found.transport = lower_case(transport.text());
    if (!is_built_in_transport(found.transport)) transport.reject("auto, shm, tcp or ucx");
  }
  if (named != "auto") found.transport = named;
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
      found.tuning =
          std::shared_ptr<const tuning_table>(new tuning_table(read_tuning_file(tuning.text())));
    } catch (const std::runtime_error& failure) {
      tuning.fail(concat(": ", failure.what()));
    }
  }
  if (const setting topology{"COLL_TOPOLOGY", "topology", given.topology}) {
    found.topology = stated_topology::parse(topology.text());
    if (!found.topology) topology.reject(stated_topology::allowed);
  }
  found.trace = setting("COLL_TRACE", "trace", given.trace).text();
  found.interfaces = read_interfaces(given);
  static_cast<launch_info&>(found) = placed != nullptr ? launch_info{*placed} : read_launch(given);
  return found;
}

}  // namespace coll::detail
