// Sends the library's own types, whose padding the caller never sets, for valgrind to watch.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <coll/coll.hpp>

namespace {

template <class T>
bool finds_last_rank(coll::communicator& comm, std::size_t count) {
  const auto storage =
      std::make_unique_for_overwrite<std::byte[]>(count * sizeof(coll::indexed<T>));
  const std::span values(reinterpret_cast<coll::indexed<T>*>(storage.get()), count);
  const auto fill = [&] {
    for (coll::indexed<T>& each : values) {
      each.value = static_cast<T>(comm.rank());
      each.index = comm.rank();
    }
  };
  fill();
  if (comm.rank() == 0) coll::send(comm, values, 1);
  if (comm.rank() == 1) coll::recv(comm, values, 0);
  coll::broadcast(comm, values, 2);
  fill();
  coll::all_reduce(comm, values, coll::argmax{});
  return values.back().index == comm.size() - 1;
}

}  // namespace

int main() {
  coll::communicator comm = coll::connect();
  bool right = finds_last_rank<float>(comm, 1) && finds_last_rank<float>(comm, 50'000) &&
               finds_last_rank<long double>(comm, 3);
  const std::vector<double> terms(static_cast<std::size_t>(comm.rank()), 1.0);
  right &= coll::transform_all_reduce(comm, terms, 0.0, coll::sum{}, std::negate<>{}) == -3;
  coll::communicator pair = comm.split(comm.rank() / 2);
  std::vector<float> ones(100'000, 1);
  coll::all_reduce(pair, ones);
  right &= ones.back() == static_cast<float>(pair.size());
  pair.close();
  comm.close();
  return right ? 0 : 1;
}
