#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "../coll/options.hpp"
#include "settings.hpp"
#include "text.hpp"

// Which rank this is and where the others are, from the options or from a launcher's variables.
namespace coll::detail {

inline setting variable(const char* name) { return {name, "", ""}; }

/// Of a Slurm list such as "gpu[007-009,12],cpu3" or "rack[1-2]-n[01-16]".
inline std::string first_host(std::string_view list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    const std::string_view rest = list.substr(at + 1);
    host += rest.substr(0, rest.find_first_of("-,]"));
    at = list.find(']', at);
    if (at == std::string_view::npos) return {};
  }
  return host;
}

/// Reads a launcher's rank and size, if it has set both.
inline bool is_launched_by(const char* name, const char* rank, const char* size, settings& into) {
  if (!variable(rank) || !variable(size)) return false;
  into.launcher = name;
  into.size = variable(size).integer(1, most_ranks);
  into.rank = variable(rank).integer(0, into.size - 1);
  return true;
}

template <class... Names>
std::string values_of(Names... names) {
  return concat(concat(variable(names).text(), "/")...);
}

inline bool has_all_ranks(const char* local_size, const settings& job) {
  return parse_integer<int>(variable(local_size).text()) == job.size;
}

inline bool read_torchrun(settings& into) {
  if (!variable("MASTER_ADDR") || !is_launched_by("torchrun", "RANK", "WORLD_SIZE", into)) {
    return false;
  }
  // MASTER_PORT is PyTorch's to listen on, so it only tells one job from another.
  into.job = values_of("MASTER_PORT", "TORCHELASTIC_RUN_ID");
  into.all_local = has_all_ranks("LOCAL_WORLD_SIZE", into);
  into.root_host = variable("MASTER_ADDR").text();
  if (into.root_host.starts_with('['))
    into.root_host = into.root_host.substr(1, into.root_host.size() - 2);
  if (into.all_local) {
    // Each agent has a folder and a count of its own. Across hosts, the agents have ended the old
    // attempt before they start the new one.
    into.job += values_of("TORCHELASTIC_RESTART_COUNT");
    const std::string file = variable("TORCHELASTIC_ERROR_FILE").text();
    into.job += file.substr(0, file.rfind("/attempt_") + 1);
  }
  return true;
}

inline bool read_open_mpi(settings& into) {
  if (!is_launched_by("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", into))
    return false;
  // The second is a random key, which version 4 gives to the job's processes.
  into.job = values_of("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports");
  into.all_local = has_all_ranks("OMPI_COMM_WORLD_LOCAL_SIZE", into);
  if (!into.all_local) into.channel = launcher_channel::pmix;
  return true;
}

inline bool read_pmi(settings& into) {
  // srun may set these too, but its own variables are enough, and leave PMI to the application.
  const bool is_hydra = static_cast<bool>(variable("MPI_LOCALNRANKS"));
  if (!is_launched_by("Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", into) || is_hydra) {
    if (!is_hydra && variable("SLURM_STEP_NUM_TASKS")) return false;
    if (!is_launched_by("Hydra", "PMI_RANK", "PMI_SIZE", into)) return false;
  }
  into.channel = launcher_channel::pmi;
  return true;
}

/// A batch script has SLURM_PROCID too, but is no step.
inline bool read_slurm(settings& into) {
  if (!is_launched_by("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", into)) return false;
  into.job = values_of("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT",
                       "SLURM_SRUN_COMM_PORT");
  into.all_local = variable("SLURM_STEP_NUM_NODES").text() == "1";
  const setting nodes = variable("SLURM_STEP_NODELIST");
  into.root_host = first_host(nodes.text());
  if (into.root_host.empty() && !into.all_local && !variable("COLL_ROOT")) {
    nodes.reject("a list of hosts such as node[01-04]");
  }
  return true;
}

/// An outer launcher's variables reach an inner one's ranks, so the innermost kinds come first.
inline settings read_settings(const options& given) {
  settings found = read_common_settings(given);
  const setting rank("COLL_RANK", "rank", given.rank ? as_text(*given.rank) : "");
  const setting size("COLL_SIZE", "size", given.size ? as_text(*given.size) : "");
  const setting root("COLL_ROOT", "root", given.root);
  const bool launched =
      !rank && !size &&
      (read_torchrun(found) || read_open_mpi(found) || read_pmi(found) || read_slurm(found));
  if (!launched) {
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
  if (root) {
    read_root(root, found);
    found.channel = launcher_channel::none;
    found.all_local = false;
  }
  found.token = setting("COLL_TOKEN", "token", given.token).text();
  if (found.token.size() > 1024) {
    throw error(errc::bootstrap, {}, "coll: COLL_TOKEN may be at most 1024 bytes long");
  }
  return found;
}

}  // namespace coll::detail
