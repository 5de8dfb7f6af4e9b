// A header-only program for three ranks that makes every call, so that packaging/compilers.sh has
// each compiler instantiate all of the library.

#include <array>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <functional>
#include <tuple>
#include <vector>

#include <coll/coll.hpp>

void check_floats(coll::communicator& comm);

namespace {

/// Returns whether the results are right.
bool call_everything(coll::communicator& comm) {
  const int me = comm.rank();
  const std::vector<std::size_t> ones(3, 1);
  std::vector<int> own{me}, all(3), other(3);
  coll::all_gather(comm, own, all);
  coll::all_gather_v(comm, own, all, ones);
  coll::gather(comm, own, other, 0);
  coll::gather_v(comm, own, other, ones, 0);
  coll::broadcast(comm.with(coll::hierarchical<coll::tree, coll::ring>{}), other, 0);
  coll::scatter(comm, other, own, 0);
  coll::scatter_v(comm, other, ones, own, 0);
  bool right = own[0] == me && coll::all_gather_v(comm, own).data == all;
  coll::all_to_all(comm, all, other);
  coll::all_to_all_v(comm, all, ones, other, ones);
  right &= coll::all_to_all_v(comm, all, ones).data == std::vector{me, me, me};
  coll::reduce_scatter(comm, all, own);
  coll::reduce_scatter_v(comm, all, ones, own);
  coll::send_recv(comm, own, (me + 1) % 3, other[0], (me + 2) % 3);
  right &= other[0] == 3 * ((me + 2) % 3);
  coll::request sent = coll::send(comm.async(), me, me);
  coll::recv(comm, own, me);
  sent.wait();
  right &= coll::reduce(comm, own[0], 0).value_or(3) == 3;
  right &= coll::inclusive_scan(comm, 1) == me + 1;
  right &= coll::exclusive_scan(comm, 1, 0) == me;
  right &= coll::transform_all_reduce(comm, all, 0, coll::sum{}, std::negate<>{}) == -9;
  std::vector<std::array<int, 2>> corners{{me, -me}};
  coll::all_reduce(comm.async(), corners, coll::elementwise(coll::max{})).wait();
  std::vector<std::tuple<char, int>> records(me == 0 ? 2 : 0, {'a', 7});
  coll::broadcast_resize(comm, records, 0);
  right &= coll::all_gather(comm, records.at(1))[2] == std::tuple('a', 7);
  std::array cells{-1, me, -1};
  coll::halo<int, 1>(comm, {3}, {.ranks = {3}, .ghosts = {1}, .periodic = {true}}).exchange(cells);
  right &= cells[2] == (me + 1) % 3;
  coll::communicator part = comm.split(me % 2);
  coll::barrier(part);
  return right && corners[0] == std::array{2, 0} &&
         coll::verify<coll::all_reduce_policy<coll::ring>>(3);
}

}  // namespace

int main() try {
  coll::communicator comm = coll::connect();
  const bool right = call_everything(comm);
  check_floats(comm);
  comm.close();
  return right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
