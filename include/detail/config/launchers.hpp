#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "placement.hpp"
#include "setting.hpp"

// What each launcher's variables say of which rank this is, and of where the others are.
namespace coll::detail {

enum class launcher_channel : std::uint8_t { none, pmi, pmix };

/// A rank's place in its job, and how it finds rank 0. A size of 0 is to be asked of the channel.
struct launch_info : placement {
  // Rank 0 is found at this port, or else through the channel, or else from the job's name: on a
  // local socket, or on the host.
  std::uint16_t root_port = 0;
  launcher_channel channel = launcher_channel::none;
  std::string job{};  ///< What tells this run from every other, as the launcher has it.
  bool all_local = false;
  std::string root_host{};
  std::string token{};
  bool is_inherited = false;  ///< The rank comes from the environment, and not from the program.
  /// Slurm may put rank 0 on any host. If that is not `root_host`, this is true of rank 0 and of
  /// one rank on `root_host`, which refers the others to it.
  bool is_in_referral = false;
};

/// The first host of a Slurm list such as "gpu[007-009,12],cpu3" or "rack[1-2]-n[01-16]".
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
inline bool is_launched_by(const char* name, const char* rank, const char* size,
                           launch_info& into) {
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

inline bool has_all_ranks(const char* local_size, const launch_info& job) {
  return parse_integer<int>(variable(local_size).text()) == job.size;
}

inline bool read_torchrun(launch_info& into) {
  if (!variable("MASTER_ADDR") || !is_launched_by("torchrun", "RANK", "WORLD_SIZE", into))
    return false;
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

inline bool read_open_mpi(launch_info& into) {
  if (!is_launched_by("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", into))
    return false;
  // The second is a random key, which version 4 gives to the job's processes.
  into.job = values_of("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports");
  into.all_local = has_all_ranks("OMPI_COMM_WORLD_LOCAL_SIZE", into);
  if (!into.all_local) into.channel = launcher_channel::pmix;
  return true;
}

inline bool read_pmi(launch_info& into) {
  // srun may set these too, but its own variables are enough, and leave PMI to the application.
  const bool is_hydra = static_cast<bool>(variable("MPI_LOCALNRANKS"));
  if (!is_launched_by("Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", into) || is_hydra) {
    if (!is_hydra && variable("SLURM_STEP_NUM_TASKS")) return false;
    if (!is_launched_by("Hydra", "PMI_RANK", "PMI_SIZE", into)) return false;
  }
  into.channel = launcher_channel::pmi;
  return true;
}

/// For a launcher that gives the rank in a variable, and the size only through its channel.
inline bool is_launched_through(const char* name, const char* rank, launcher_channel channel,
                                launch_info& into) {
  if (!variable(rank)) return false;
  into.launcher = name;
  into.rank = variable(rank).integer(0, most_ranks - 1);
  into.size = 0;
  into.channel = channel;
  return true;
}

inline bool read_pmi_port(launch_info& into) {
  return variable("PMI_PORT") &&
         is_launched_through("Hydra", "PMI_ID", launcher_channel::pmi, into);
}

inline bool read_pmix(launch_info& into) {
  return variable("PMIX_NAMESPACE") &&
         is_launched_through("PMIx", "PMIX_RANK", launcher_channel::pmix, into);
}

/// A batch script has SLURM_PROCID too, but is no step.
inline bool read_slurm(launch_info& into) {
  if (!is_launched_by("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", into)) return false;
  into.job =
      values_of("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT");
  into.all_local = variable("SLURM_STEP_NUM_NODES").text() == "1";
  const setting nodes = variable("SLURM_STEP_NODELIST");
  into.root_host = first_host(nodes.text());
  if (into.root_host.empty() && !into.all_local && !variable("COLL_ROOT"))
    nodes.reject("a list of hosts such as node[01-04]");
  if (const setting own = variable("SLURMD_NODENAME"); own && !into.all_local) {
    const bool is_on_first = own.text() == into.root_host;
    into.is_in_referral =
        into.rank == 0 ? !is_on_first : is_on_first && variable("SLURM_LOCALID").text() == "0";
  }
  return true;
}

struct launcher {
  bool (*read)(launch_info&);            ///< Returns whether the launcher's variables are there.
  std::array<const char*, 3> variables;  ///< The rank's, and any that tell its jobs apart.
  std::string_view daemons;  ///< The programs that start its ranks, each between spaces.
};

inline constexpr std::string_view open_mpi_daemons =
    " mpirun mpiexec orterun orted prterun prted prte ";

/// Where nothing shows which of two is the inner one, the earlier is taken for it.
template <class = void>
inline constexpr std::array<launcher, 6> launchers{{
    {read_torchrun, {"RANK", "WORLD_SIZE", "TORCHELASTIC_ERROR_FILE"}, ""},
    {read_open_mpi, {"OMPI_COMM_WORLD_RANK"}, open_mpi_daemons},
    {read_pmi, {"PMI_RANK"}, " hydra_pmi_proxy flux-shell "},
    {read_pmi_port, {"PMI_ID"}, " hydra_pmi_proxy "},
    {read_slurm, {"SLURM_PROCID", "SLURM_STEP_ID"}, " slurmstepd "},
    {read_pmix, {"PMIX_RANK", "PMIX_NAMESPACE"}, open_mpi_daemons},
}};

/// A process that has the first of a pair is one of several, unless the second is 1.
inline constexpr std::array<std::array<const char*, 2>, 10> signs_of_a_launcher{{
    {"PALS_RANKID", "PMI_SIZE"},
    {"ALPS_APP_PE", "PMI_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMI_ID", "PMI_SIZE"},
    {"PMIX_RANK", "PMI_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
    {"WORLD_SIZE", "WORLD_SIZE"},
}};

}  // namespace coll::detail
