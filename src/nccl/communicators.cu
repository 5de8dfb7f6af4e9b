// Making NCCL's communicators, asking about them, and ending them.

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include <detail/base/rank_groups.hpp>

#include "group.cuh"
#include "unique_id.hpp"

namespace coll::nccl {
namespace {

/// coll's own variables win over NCCL's, which as in NCCL win over the configuration.
device_options options_from(const ncclConfig_t* config, device_options inherited = {}) {
  using detail::variable;
  if (config != nullptr) {
    require(config->magic == 0xcafebeef, "an ncclConfig_t must start as NCCL_CONFIG_INITIALIZER");
    const bool has_cap =
        config->size > offsetof(ncclConfig_t, maxCTAs) && config->maxCTAs != NCCL_CONFIG_UNDEF_INT;
    inherited.max_blocks = has_cap ? std::optional(std::min(config->maxCTAs, 256)) : std::nullopt;
  }
  if (const detail::setting cap = variable("NCCL_MAX_CTAS"))
    inherited.max_blocks = cap.integer(1, 256);
  if (variable("NCCL_GRAPH_MIXING_SUPPORT").text() == "0") inherited.order_graphs = false;
  if (variable("COLL_GPU_MAX_BLOCKS")) inherited.max_blocks.reset();
  if (variable("COLL_GPU_ORDER_GRAPHS")) inherited.order_graphs.reset();
  return inherited;
}

ncclComm_t make_handle(communicator ranks, const device_options& options, int device) {
  const detail::device::device_scope scope(device);
  return handle_table::only().add(std::make_shared<ncclComm>(std::move(ranks), options));
}

/// A rank without a GPU still joins, so that the others hear of it.
ncclResult_t join(ncclComm_t* made, int ranks, const id_bytes& id, int rank,
                  const ncclConfig_t* config, std::optional<int> on = {}) {
  device_options options;
  int device = 0;
  const ncclResult_t result = guarded([&] {
    require(made != nullptr, "ncclCommInitRank was given NULL for its result");
    *made = nullptr;
    if (rank < 0 || rank >= ranks)
      throw refusal(ncclInvalidArgument,
                    detail::concat("ncclCommInitRank was given rank ", rank, " of ", ranks));
    options = options_from(config);
    detail::device::succeeded(cudaGetDevice(&device));
  });
  if (result != ncclSuccess) return group::own().note(result);
  return group::own().add_blocking([=] {
    return guarded(
        [&] { *made = make_handle(connect_by_id(id, rank, ranks), options, on.value_or(device)); },
        rank);
  });
}

void drain(const ncclComm& comm) {
  const detail::device::device_scope scope(comm.context().links.device());
  comm.context().order.drain();
}

communicator without(ncclComm& parent, const std::vector<int>& excluded) {
  detail::host_engine& engine = detail::access::context(parent.host);
  const detail::call_history& history = engine.state().history();
  detail::identity rest{detail::mix(detail::mix(history.id(), "ncclCommShrink"), parent.shrinks++),
                        history.name() + "/shrunk",
                        {}};
  for (int rank = 0; rank < engine.size(); ++rank) {
    if (detail::contains(excluded, rank)) continue;
    rest.members.push_back(history.members()[static_cast<std::size_t>(rank)]);
    rest.id = detail::mix(rest.id, static_cast<std::uint64_t>(rank));
  }
  return detail::access::make<void>(engine.make_part(std::move(rest)));
}

template <class Ask>
ncclResult_t answer(ncclComm_t comm, int* result, const Ask& ask) {
  return with_handle(comm, [&](const handle& own) {
    require(result != nullptr, "a question about a communicator was given NULL for its answer");
    *result = ask(*own);
  });
}

}  // namespace
}  // namespace coll::nccl

namespace nccl = coll::nccl;

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return nccl::guarded([&] {
    nccl::require(uniqueId != nullptr, "ncclGetUniqueId was given NULL");
    *uniqueId = coll::detail::bit_cast<ncclUniqueId>(nccl::make_unique_id(false));
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  return nccl::join(comm, nranks, coll::detail::bit_cast<nccl::id_bytes>(commId), rank, config);
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return ncclCommInitRankConfig(comm, nranks, commId, rank, nullptr);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config) {
  if (nId > 0 && commIds != nullptr)
    return ncclCommInitRankConfig(newcomm, nranks, *commIds, myrank, config);
  return nccl::guarded([] { nccl::require(false, "ncclCommInitRankScalable was given no id"); });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ndev, const int* devlist) {
  const auto device_of = [devlist](int rank) { return devlist == nullptr ? rank : devlist[rank]; };
  nccl::id_bytes id{};
  const ncclResult_t result = nccl::guarded([&] {
    nccl::require(comms != nullptr && ndev >= 1 && ndev <= coll::detail::device::most_ranks,
                  "ncclCommInitAll needs room for its results, and from 1 to 256 devices");
    int devices = 0;
    nccl::check_cuda(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
    for (int rank = 0; rank < ndev; ++rank) {
      if (device_of(rank) >= 0 && device_of(rank) < devices) continue;
      throw nccl::refusal(ncclInvalidArgument,
                          coll::detail::concat("ncclCommInitAll was given device ", device_of(rank),
                                               "; the devices are 0 to ", devices - 1));
    }
    id = nccl::make_unique_id(true);
  });
  if (result != ncclSuccess) return nccl::group::own().note(result);
  ncclGroupStart();
  for (int rank = 0; rank < ndev; ++rank)
    nccl::join(&comms[rank], ndev, id, rank, nullptr, device_of(rank));
  return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config) {
  coll::device_options options;
  const ncclResult_t result = nccl::with_handle(comm, [&](const nccl::handle& parent) {
    nccl::require(newcomm != nullptr, "ncclCommSplit was given NULL for its result");
    *newcomm = nullptr;
    options = nccl::options_from(config, parent->options);
  });
  if (result != ncclSuccess) return nccl::group::own().note(result);
  return nccl::group::own().add_blocking(comm, [=](const nccl::handle& parent) {
    nccl::drain(*parent);  // Allocating can wait for a running kernel.
    coll::communicator part = parent->host.split(color, key);
    if (color != NCCL_SPLIT_NOCOLOR)
      *newcomm = nccl::make_handle(std::move(part), options, parent->context().links.device());
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags) {
  coll::device_options options;
  std::vector<int> excluded;
  const ncclResult_t result = nccl::with_handle(comm, [&](const nccl::handle& parent) {
    nccl::require(newcomm != nullptr && excludeRanksList != nullptr && excludeRanksCount > 0,
                  "ncclCommShrink needs ranks to leave out, and room for its result");
    *newcomm = nullptr;
    excluded.assign(excludeRanksList, excludeRanksList + excludeRanksCount);
    const auto is_peer = [&](int rank) {
      return rank >= 0 && rank < parent->gpu.size() && rank != parent->gpu.rank();
    };
    nccl::require(
        std::ranges::all_of(excluded, is_peer),
        "ncclCommShrink must leave out only ranks of its communicator, and not its caller");
    options = nccl::options_from(config, parent->options);
  });
  if (result != ncclSuccess) return nccl::group::own().note(result);
  return nccl::group::own().add_blocking(comm, [=](const nccl::handle& parent) {
    if ((shrinkFlags & NCCL_SHRINK_ABORT) != 0) parent->stop("ncclCommShrink");
    nccl::drain(*parent);
    *newcomm = nccl::make_handle(nccl::without(*parent, excluded), options,
                                 parent->context().links.device());
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return nccl::answer(comm, count, [](const ncclComm& own) { return own.gpu.size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return nccl::answer(comm, rank, [](const ncclComm& own) { return own.gpu.rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return nccl::answer(comm, device,
                      [](const ncclComm& own) { return own.context().links.device(); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return nccl::with_handle(comm, [&](const nccl::handle& own) {
    nccl::require(asyncError != nullptr, "ncclCommGetAsyncError was given NULL for its answer");
    *asyncError = nccl::guarded_on(*own, [&] { own->gpu.check(); });
  });
}

const char* ncclGetLastError(ncclComm_t comm) {
  thread_local std::string text;
  nccl::guarded([&] {
    const nccl::handle own = nccl::handle_table::only().look_up(comm);
    const coll::error* const failure = own ? own->context().state.history().failure() : nullptr;
    text = failure != nullptr ? failure->what() : nccl::last_error();
  });
  return text.c_str();
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl::group::own().add_blocking(comm, [](const nccl::handle& own) {
    nccl::drain(*own);
    own->gpu.check();
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr || nccl::handle_table::only().has_ended()) return ncclSuccess;
  return nccl::group::own().add_blocking(comm, [](const nccl::handle& own) {
    // Until then another thread may still abort it.
    const coll::detail::scope_exit forget([&] { nccl::handle_table::only().remove(own); });
    nccl::drain(*own);
    if (!own->has_told_error) own->gpu.check();
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags) {
  return nccl::with_handle(comm, [&](const nccl::handle& own) {
    nccl::require(revokeFlags == NCCL_REVOKE_DEFAULT, "ncclCommRevoke has no flags");
    own->stop("ncclCommRevoke");
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr || nccl::handle_table::only().has_ended()) return ncclSuccess;
  // All of a group's communicators stop before any is freed, since freeing can wait for their
  // kernels.
  const ncclResult_t result = nccl::with_handle(comm, [](const nccl::handle& own) {
    own->stop("ncclCommAbort");
    const coll::error& cause = *own->context().state.history().failure();
    for (const coll::communicator* host : {&own->host, &own->context().host})
      coll::detail::access::context(*host).state().history().fail(cause);
  });
  if (result != ncclSuccess) return nccl::group::own().note(result);
  return nccl::group::own().add_blocking(
      comm, [](const nccl::handle& own) { nccl::handle_table::only().remove(own); });
}
