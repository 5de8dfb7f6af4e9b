#pragma once

#include <optional>
#include <string>
#include <vector>

#include "../../detail/config/launch.hpp"
#include "../../detail/os/ancestors.hpp"
#include "../../detail/os/process.hpp"
#include "../../detail/state/signature.hpp"

namespace coll::detail {

/// Shows that this process is the rank that its environment names. A program that it starts has the
/// same variables, and must not take them for its own.
template <class = void>
class rank_claim {
 public:
  rank_claim() : label_(text()) {}

  /// Throws if the rank belongs to what started this process. A forked child has the claim too, and
  /// may connect.
  static void refuse_if_taken(const launch_info& given) {
    if (!given.is_inherited) return;
    const std::string claim = text();
    for (const int process : possible_parents()) {
      if (!process_label::is_on(process, claim)) continue;
      if (process_label::is_on(process_id(), claim)) return;
      throw error(errc::bootstrap, {},
                  concat("coll: this process inherited the variables of rank ", given.rank,
                         " from ", name_of_process(process), " (pid ", process,
                         "), which started it and is that rank\n  ", how_to_run_alone,
                         "\n  to join the programs that the other ranks start, give them all a "
                         "COLL_TOKEN of their own"));
    }
  }

 private:
  static std::vector<const char*> variables() {
    std::vector<const char*> names{"COLL_RANK", "COLL_SIZE", "COLL_ROOT", "COLL_TOKEN",
                                   "MASTER_PORT"};
    for (const launcher& each : launchers<>) {
      for (const char* const name : each.variables) {
        if (name != nullptr) names.push_back(name);
      }
    }
    return names;
  }

  static std::string text() {
    std::string values;
    for (const char* const name : variables()) values += values_of(name);
    return concat("rank-of-coll-", mix(0, values));
  }

  /// A shell that starts a program in the background may have exited, and cut the line of
  /// ancestors. The process group is then all that is left to go by.
  static std::vector<int> possible_parents() {
    std::vector<int> found;
    const std::optional<launcher_daemon> daemon = launcher_daemon::find();
    for (const int process : ancestors()) {
      if (daemon && process == daemon->process) break;
      found.push_back(process);
    }
    const std::vector<const char*> names = variables();
    for (const int process : process_group()) {
      if (started_with_same(process, names)) found.push_back(process);
    }
    return found;
  }

  process_label label_;
};

}  // namespace coll::detail
