// NCCL's collectives, sends and receives, groups and operators.

#include <array>
#include <cstring>
#include <string_view>

#include "group.cuh"

namespace coll::nccl {
namespace {

using compiled::collective;
using compiled::element;
using compiled::reduction;
using detail::concat;

/// By ncclDataType_t.
constexpr std::array<element, ncclNumTypes> element_by_number{
    element::int8,    element::uint8,    element::int32,       element::uint32,
    element::int64,   element::uint64,   element::float16,     element::float32,
    element::float64, element::bfloat16, element::float8_e4m3, element::float8_e5m2};

/// By ncclRedOp_t.
constexpr std::array<reduction, ncclNumOps> reduction_by_number{
    reduction::sum, reduction::prod, reduction::max, reduction::min, reduction::avg};

/// A collective, as NCCL's functions are given one.
struct request {
  const char* name;
  collective call;
  const void* input;
  void* output;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;
};

/// Fails the communicator, since the other ranks would wait for this call.
[[noreturn]] void refuse(const ncclComm& comm, const char* name, std::string_view what) {
  const detail::call_state& state = comm.context().state;
  state.report_own_fault(errc::invalid_argument, concat("passed ", name, " ", what));
  state.throw_failure();
}

element element_for(const ncclComm& comm, const char* name, ncclDataType_t type,
                    std::size_t count) {
  const auto index = static_cast<unsigned>(type);
  if (index >= element_by_number.size())
    refuse(comm, name, concat("the type ", index, ", which is no ncclDataType_t"));
  if (count > detail::device::offset_mask / 8)
    refuse(comm, name, concat("a count of ", count, ", which no GPU has room for"));
  return element_by_number[index];
}

std::pair<reduction, compiled::scale> operator_for(const ncclComm& comm, const request& made) {
  if (!compiled::reduces(made.call)) return {reduction::none, {}};
  if (const auto index = static_cast<unsigned>(made.op); index < ncclNumOps)
    return {reduction_by_number[index], {}};
  const auto found = comm.ops.find(made.op);
  if (found == comm.ops.end())
    refuse(comm, made.name,
           concat("the operator ", int{made.op}, ", which this communicator does not have"));
  if (found->second.type != made.type)
    refuse(comm, made.name,
           "an operator from ncclRedOpCreatePreMulSum that was made for another type");
  return {reduction::scaled_sum, found->second.factor};
}

detail::arguments arguments_of(const request& made, const detail::call_rules& rules, int ranks) {
  const auto size = [&](detail::held side) {
    const bool has_blocks = rules.cut == detail::cutting::blocks && side != detail::held::own_part;
    return made.count * (has_blocks ? static_cast<std::size_t>(ranks) : 1);
  };
  // coll's broadcast is in place.
  const void* const input = made.call == collective::broadcast ? made.output : made.input;
  return {{static_cast<std::byte*>(const_cast<void*>(input)), size(rules.input)},
          {static_cast<std::byte*>(made.output), size(rules.output)},
          made.root};
}

ncclResult_t enqueue(const request& made, ncclComm_t given, cudaStream_t on) {
  return group::own().note(with_handle(given, [&](const handle& comm) {
    const element held = element_for(*comm, made.name, made.type, made.count);
    const auto op = operator_for(*comm, made);
    const detail::device::device_form* const type =
        compiled::find_device_form(made.call, held, op.first);
    group::own().add_collective(comm, [made, on, type, factor = op.second, gpu = &comm->context()] {
      const detail::job_facts& facts = gpu->state.facts();
      const detail::device::launcher to(*gpu, on, facts.timeout);
      to.run(*type, arguments_of(made, type->form.rules, facts.size), &factor, {made.name, 0}, [&] {
        if (made.call != collective::broadcast || made.root != facts.rank ||
            made.input == made.output)
          return;
        const std::size_t bytes = made.count * type->form.element;
        to.require_reachable(made.input, bytes, "input");
        to.require_reachable(made.output, bytes, "output");
        detail::device::check(
            cudaMemcpyAsync(made.output, made.input, bytes, cudaMemcpyDefault, on),
            "cudaMemcpyAsync");
      });
    });
  }));
}

ncclResult_t post(bool is_send, const void* data, std::size_t count, ncclDataType_t type, int peer,
                  ncclComm_t given, cudaStream_t on) {
  const char* const name = is_send ? "ncclSend" : "ncclRecv";
  return group::own().note(with_handle(given, [&](const handle& comm) {
    const detail::call_kind* const kind =
        compiled::find_device_transfer(is_send, element_for(*comm, name, type, count));
    if (peer == no_rank) refuse(*comm, name, "peer -1");
    const detail::p2p_message message{{.kind = kind, .count = count, .root = peer, .file = name},
                                      static_cast<std::byte*>(const_cast<void*>(data))};
    detail::check_messages(comm->context().state, message, {});
    group::own().add_message(comm, {message, is_send}, on);
  }));
}

}  // namespace
}  // namespace coll::nccl

namespace nccl = coll::nccl;
using enum coll::compiled::collective;

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return nccl::enqueue({__func__, all_reduce, sendbuff, recvbuff, count, datatype, op}, comm,
                       stream);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return nccl::enqueue({__func__, reduce, sendbuff, recvbuff, count, datatype, op, root}, comm,
                       stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return nccl::enqueue({__func__, reduce_scatter, sendbuff, recvbuff, recvcount, datatype, op},
                       comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return nccl::enqueue({__func__, broadcast, sendbuff, recvbuff, count, datatype, ncclSum, root},
                       comm, stream);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return nccl::enqueue({__func__, broadcast, buff, buff, count, datatype, ncclSum, root}, comm,
                       stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return nccl::enqueue({__func__, all_gather, sendbuff, recvbuff, sendcount, datatype}, comm,
                       stream);
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return nccl::enqueue({__func__, all_to_all, sendbuff, recvbuff, count, datatype}, comm, stream);
}

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return nccl::enqueue({__func__, gather, sendbuff, recvbuff, count, datatype, ncclSum, root}, comm,
                       stream);
}

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream) {
  return nccl::enqueue({__func__, scatter, sendbuff, recvbuff, count, datatype, ncclSum, root},
                       comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return nccl::post(true, sendbuff, count, datatype, peer, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return nccl::post(false, recvbuff, count, datatype, peer, comm, stream);
}

ncclResult_t ncclGroupStart() {
  nccl::group::own().open();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return nccl::group::own().close(false); }

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* /*simInfo*/) {
  nccl::group::own().close(true);
  return nccl::unsupported(__func__);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return nccl::with_handle(comm, [&](const nccl::handle& own) {
    nccl::require(op != nullptr && scalar != nullptr, "ncclRedOpCreatePreMulSum was given NULL");
    const auto type = static_cast<unsigned>(datatype);
    nccl::require(type < ncclNumTypes, "ncclRedOpCreatePreMulSum was given no ncclDataType_t");
    coll::compiled::scale factor;
    if (residence == ncclScalarHostImmediate) {
      const auto* const kind =
          coll::compiled::find_device_transfer(true, nccl::element_by_number[type]);
      std::memcpy(&factor.bits, scalar, kind->element_size);
    } else {
      cudaPointerAttributes found{};
      nccl::check_cuda(cudaPointerGetAttributes(&found, scalar), "cudaPointerGetAttributes");
      nccl::require(
          found.devicePointer == scalar,
          "ncclRedOpCreatePreMulSum was given ncclScalarDevice and a scalar in host memory");
      factor.on_device = scalar;
    }
    // A program may make one for each call, so the numbers go round.
    do {
      *op = static_cast<ncclRedOp_t>(own->next_op);
      own->next_op = own->next_op == ncclMaxRedOp ? int{ncclNumOps} : own->next_op + 1;
    } while (!own->ops.try_emplace(*op, ncclComm::scaled_op{datatype, factor}).second);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return nccl::with_handle(comm, [&](const nccl::handle& own) {
    nccl::require(own->ops.erase(op) == 1,
                  "ncclRedOpDestroy was given an operator that this communicator has not made");
  });
}
