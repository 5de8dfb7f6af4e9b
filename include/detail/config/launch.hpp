#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "../../coll/options.hpp"
#include "../os/ancestors.hpp"
#include "../os/process.hpp"
#include "launchers.hpp"

// Which rank this is: from the options, or else from the innermost launcher. An outer launcher's
// variables reach an inner one's ranks too, so the processes above this one say which is which.
namespace coll::detail {

inline constexpr std::string_view how_to_run_alone =
    "to run as a job of one rank, set COLL_RANK=0 and COLL_SIZE=1, or call connect({.size = 1})";

/// A process's name as `launcher::daemons` has it. Debian adds a suffix, as in "mpirun.openmpi".
inline std::string daemon_name(int process) {
  const std::string name = name_of_process(process);
  return concat(" ", name.substr(0, name.find('.')), " ");
}

/// The nearest ancestor that starts ranks for a launcher.
struct launcher_daemon {
  std::string name;
  int process = 0;
  int child = 0;  ///< This process, or the ancestor of it that the daemon started.

  template <class = void>
  static std::optional<launcher_daemon> find() {
    int child = process_id();
    for (const int process : ancestors()) {
      launcher_daemon found{daemon_name(process), process, child};
      if (found.name == " coll-run ") return found;
      for (const launcher& each : launchers<>) {
        if (found.serves(each)) return found;
      }
      child = process;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool serves(const launcher& kind) const {
    return kind.daemons.find(name) != std::string_view::npos;
  }
};

/// What the variables of the daemon's own launcher say, if they are there.
template <class = void>
std::optional<launch_info> read_launcher_of(const launcher_daemon& daemon) {
  for (const launcher& each : launchers<>) {
    if (launch_info found; daemon.serves(each) && each.read(found)) return found;
  }
  return std::nullopt;
}

/// Whether another launcher's variables were there before a daemon started `ranks` processes.
inline bool is_outer(const launcher& kind, const launcher_daemon& daemon, int ranks) {
  if (daemon.serves(kind) || !started_with_same(daemon.child, kind.variables)) return false;
  // Slurm's daemon never has the job's variables itself.
  if (daemon.name == " slurmstepd " || started_with_same(daemon.process, kind.variables))
    return true;
  // Either the daemon was sent them from another host, or a script set them and then became this
  // process. A script that makes this launch a part of a larger job must be heeded.
  launch_info found;
  return !kind.daemons.empty() || !kind.read(found) || found.size <= ranks;
}

/// Empty if no launcher's variables are there. A launcher that starts only one process leaves it
/// the rank that it had.
template <class = void>
std::optional<launch_info> read_innermost(const std::optional<launcher_daemon>& daemon, int ranks) {
  for (const launcher& each : launchers<>) {
    if (daemon && ranks != 1 && is_outer(each, *daemon, ranks)) continue;
    if (launch_info found; each.read(found)) return found;
  }
  return std::nullopt;
}

/// Otherwise each of its processes would run as a job of one rank.
template <class = void>
void refuse_unknown_launcher() {
  std::string seen;
  for (const auto& [rank, size] : signs_of_a_launcher) {
    if (variable(rank) && variable(size).text() != "1")
      seen += concat(seen.empty() ? "" : ", ", rank, "=", variable(rank).text());
  }
  if (seen.empty()) return;
  throw error(errc::bootstrap, {},
              concat("coll: a launcher seems to have started this process (", seen,
                     "), but its variables do not say where the other ranks are\n  to join them, "
                     "set COLL_RANK, COLL_SIZE and COLL_ROOT, or use coll::from_mpi\n  ",
                     how_to_run_alone));
}

template <class = void>
void read_root(const setting& root, launch_info& into) {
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

template <class = void>
launch_info read_launch(const options& given) {
  const setting rank("COLL_RANK", "rank", given.rank ? concat(*given.rank) : "");
  const setting size("COLL_SIZE", "size", given.size ? concat(*given.size) : "");
  const setting root("COLL_ROOT", "root", given.root);
  std::optional<launch_info> launched;
  bool is_overruled = false;  // COLL_RANK was set before a launcher made several processes of one.
  if (!given.rank && !given.size) {
    const std::optional<launcher_daemon> daemon = launcher_daemon::find();
    const std::array own{"COLL_RANK", "COLL_SIZE"};
    const bool was_set = daemon && rank && started_with_same(daemon->process, own);
    if (was_set || (!rank && !size)) {
      const int ranks = daemon ? read_launcher_of(*daemon).value_or(launch_info()).size : 1;
      is_overruled = was_set && ranks != 1;
      if (is_overruled || !was_set) launched = read_innermost(daemon, ranks);
    }
  }
  launch_info found = launched.value_or(launch_info());
  if (!launched) {
    if (!rank && !size) refuse_unknown_launcher();
    if (!rank && !size && !root) return found;
    found.size = size ? size.integer(1, most_ranks) : most_ranks;
    if (given.size == 1 && !given.rank) return found;  // A launcher's rank is beside the point.
    if (rank) found.rank = rank.integer(0, found.size - 1);
  }
  if (found.size == 1) return found;
  for (const setting* needed : {&size, &rank, &root}) {
    if (*needed || launched) continue;
    throw error(errc::bootstrap, {},
                concat("coll: ", needed->name(),
                       " is not set; without mpirun, srun or torchrun a job needs COLL_RANK, "
                       "COLL_SIZE and COLL_ROOT together, or none of them for a single rank"));
  }
  if (root && (!is_overruled || !given.root.empty())) {
    read_root(root, found);
    found.all_local = false;
    found.is_in_referral = false;
  }
  found.is_inherited = !given.rank && given.root.empty() && given.token.empty();
  found.token = setting("COLL_TOKEN", "token", given.token).text();
  if (found.token.size() > 1024)
    throw error(errc::bootstrap, {}, "coll: COLL_TOKEN may be at most 1024 bytes long");
  return found;
}

}  // namespace coll::detail
