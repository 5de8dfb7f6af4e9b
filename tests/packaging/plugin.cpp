// Built twice over by shared-objects.sh, with hidden visibility.

#include "plugin.hpp"

#include <vector>

#include <coll/connect.hpp>

extern "C" plugin first_plugin() {
  return {[]() -> coll::communicator { return coll::connect(); },
          [](coll::communicator& comm) {
            std::vector<int> data(100'000, comm.rank());
            coll::all_reduce(comm.async(), data).wait();
            return coll::all_reduce(comm, data.back(), coll::min{});
          },
          [](coll::communicator& comm) {
            try {
              std::vector<int> data(comm.rank() == 0 ? 5 : 7);
              coll::all_reduce(comm, data);
            } catch (const coll::error& failure) {
              return failure.code() == coll::errc::mismatch;
            }
            return false;
          }};
}
