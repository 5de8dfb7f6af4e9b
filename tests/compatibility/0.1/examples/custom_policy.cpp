// Proves the algorithm in torus.hpp, and then runs it. Given a path, it draws the schedule there.
//
//   coll-run -n 6 custom_policy torus.svg

#include <cstdio>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <vector>

#include <coll/coll.hpp>
#include <coll/verify.hpp>

#include "torus.hpp"

int main(int argc, char** argv) try {
  coll::communicator comm = coll::connect();
  if (comm.rank() == 0) {
    const coll::verification proof =
        coll::verify<coll::all_reduce_policy<torus>>({.ranks = comm.size(), .draw = true});
    std::puts(proof.text.c_str());
    if (argc > 1 && !(std::ofstream(argv[1]) << proof.svg << std::flush))
      throw std::runtime_error("cannot write the drawing");
    if (!proof) comm.abort(proof.text);
  }

  std::vector<int> data(100'000, comm.rank());
  coll::all_reduce(comm.with(torus{}), data);
  return data == std::vector<int>(data.size(), comm.size() * (comm.size() - 1) / 2) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
