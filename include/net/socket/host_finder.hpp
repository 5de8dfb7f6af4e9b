#pragma once

#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>
#include <vector>

#include "../../detail/base/serialization.hpp"
#include "../../detail/os/process.hpp"
#include "../../detail/os/shared_memory.hpp"
#include "../../detail/os/socket.hpp"
#include "../transport.hpp"

// Proves which ranks can share memory. Each listens on a local socket with a random name. Two ranks
// can pass memory exactly if one can connect to the other's, whatever their host names and file
// systems suggest.
namespace coll::detail {

/// Empty where a sandbox forbids shared memory or local sockets, or `ulimit -f` forbids the memory.
inline descriptor listen_for_neighbours(const net::setup& job) {
  if (!fits_file_limit(job.shared_bytes())) return {};
  try {
    make_shared_memory(1);
    return listen_on(new_local_address());
  } catch (const std::system_error& failure) {
    if (is_shortage(failure.code())) throw;
    return {};
  }
}

/// Collective. For each rank, the lowest with which it can share memory. `addresses` are those of
/// the ranks' local sockets.
template <class = void>
std::vector<int> find_hosts(net::setup& job, const std::vector<std::string>& addresses) {
  const auto answers = [&](int rank) {
    const address where(addresses[static_cast<std::size_t>(rank)]);
    if (!where.is_local()) return false;
    const int status = start_connecting(open_socket(where.family()), where);
    return status == 0 || status == EAGAIN;
  };
  int leader = addresses[static_cast<std::size_t>(job.rank())].empty() ? job.rank() : 0;
  while (leader < job.rank() && !answers(leader)) ++leader;
  std::vector<int> host_of;
  for (const std::string& claim : job.all_gather(encode(leader))) {
    const auto rank = static_cast<int>(host_of.size());
    const bool follows = decode(claim, leader) && leader >= 0 && leader < rank;
    host_of.push_back(follows ? host_of[static_cast<std::size_t>(leader)] : rank);
  }
  return host_of;
}

/// The same, for a job whose transport has no such sockets.
template <class = void>
std::vector<int> find_hosts(net::setup& job) {
  const descriptor socket = listen_for_neighbours(job);
  const address where = address::of(socket.get());
  const local_name_owner name(where);
  return find_hosts(job, job.all_gather(where.bytes()));
}

}  // namespace coll::detail
