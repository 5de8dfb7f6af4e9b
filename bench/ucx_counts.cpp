// Counts what a call asks of UCX on rank 0 of a job of two ranks: messages, copies and
// registrations. It watches through the linker, so the library keeps no counts of its own.
//
// Each figure is for one call: the median of seven, which follow a first one on fresh buffers.

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string_view>
#include <vector>

#include <coll/coll.hpp>

namespace {

enum column : std::uint8_t {
  messages,
  reads,  ///< Of a rendezvous, each of which is answered by an acknowledgement.
  sent_in_place,
  sent_copied,
  read_in_place,
  read_aside,  ///< Into the library's memory, to be reduced or copied.
  registrations,
  bytes_registered,
  columns
};

std::array<std::atomic<std::size_t>, columns> totals;
std::atomic<std::uintptr_t> buffers_start, buffers_end;

bool is_in_buffers(const void* data) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  return address >= buffers_start && address < buffers_end;
}

using counts = std::array<std::size_t, columns>;

counts count(coll::communicator& comm, std::string_view name, std::span<float> in,
             std::span<float> out) {
  coll::barrier(comm);
  for (std::atomic<std::size_t>& each : totals) each = 0;
  if (name == "all_reduce") coll::all_reduce(comm, in, out);
  if (name == "all_gather") coll::all_gather(comm, in.first(in.size() / 2), out);
  if (name == "send_recv") coll::send_recv(comm, in, 1 - comm.rank(), out, 1 - comm.rank());
  counts found{};
  std::ranges::copy(totals, found.begin());
  return found;
}

void print_row(coll::communicator& comm, const char* name, std::size_t bytes) {
  const std::size_t length = bytes / sizeof(float);
  // Off the usual alignment, so that no two messages fall in separate registrations by luck.
  std::vector<float> memory(2 * length + 1);
  const std::span buffers = std::span(memory).subspan(1);
  buffers_start = reinterpret_cast<std::uintptr_t>(buffers.data());
  buffers_end = buffers_start + 2 * bytes;
  std::array<counts, 8> calls{};
  for (counts& each : calls) each = count(comm, name, buffers.first(length), buffers.last(length));
  if (comm.rank() != 0) return;
  std::printf("%-10s %9zu", name, bytes);
  for (std::size_t index = 0; index <= registrations; ++index) {
    std::ranges::sort(std::span(calls).subspan(1), {},
                      [=](const counts& each) { return each[index]; });
    std::printf(" %13zu", calls[4][index]);
  }
  std::printf(" %13zu %13zu\n", calls[0][registrations], calls[0][bytes_registered]);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
decltype(ucp_am_send_nbx) __real_ucp_am_send_nbx;
decltype(ucp_am_recv_data_nbx) __real_ucp_am_recv_data_nbx;

ucs_status_ptr_t __wrap_ucp_am_send_nbx(ucp_ep_h endpoint, unsigned id, const void* header,
                                        std::size_t header_bytes, const void* data,
                                        std::size_t length, const ucp_request_param_t* how) {
  const ucp_dt_iov_t payload = how->datatype == ucp_dt_make_iov()
                                   ? *static_cast<const ucp_dt_iov_t*>(data)
                                   : ucp_dt_iov_t{const_cast<void*>(data), length};
  ++totals[messages];
  totals[is_in_buffers(payload.buffer) ? sent_in_place : sent_copied] += payload.length;
  return __real_ucp_am_send_nbx(endpoint, id, header, header_bytes, data, length, how);
}

ucs_status_ptr_t __wrap_ucp_am_recv_data_nbx(ucp_worker_h worker, void* descriptor, void* data,
                                             std::size_t bytes, const ucp_request_param_t* how) {
  ++totals[reads];
  totals[is_in_buffers(data) ? read_in_place : read_aside] += bytes;
  return __real_ucp_am_recv_data_nbx(worker, descriptor, data, bytes, how);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

/// UCX registers memory by one of these two, as its version of libibverbs has it.
void* ibv_reg_mr_iova2(void* domain, void* data, std::size_t bytes, std::uint64_t address,
                       unsigned access) {
  static const auto real = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(
      ::dlsym(::dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2"));
  ++totals[registrations];
  totals[bytes_registered] += bytes;
  return real(domain, data, bytes, address, access);
}

void* ibv_reg_mr(void* domain, void* data, std::size_t bytes, unsigned access) {
  return ibv_reg_mr_iova2(domain, data, bytes, reinterpret_cast<std::uintptr_t>(data), access);
}
}

int main() try {
  coll::communicator comm = coll::connect({.transport = "ucx"});
  if (comm.size() != 2) comm.abort("ucx-counts is for 2 ranks");
  if (comm.rank() == 0) {
    std::printf("%-10s %9s", "call", "bytes");
    for (const char* title : {"messages", "reads", "sent_in_place", "sent_copied", "read_in_place",
                              "read_aside", "registrations", "at_first", "their_bytes"})
      std::printf(" %13s", title);
    std::printf("\n");
  }
  for (const char* name : {"all_reduce", "all_gather", "send_recv"}) {
    for (const std::size_t bytes : {8U, 1U << 10, 16U << 10, 256U << 10, 4U << 20, 16U << 20})
      print_row(comm, name, bytes);
  }
  comm.close();
} catch (const coll::error& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
