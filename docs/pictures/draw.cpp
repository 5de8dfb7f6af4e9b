// Draws the manual's pictures of the algorithms, with coll::verify. From the root of the checkout:
//
//   g++ -std=c++20 -Iinclude docs/pictures/draw.cpp -o draw && ./draw docs/pictures

#include <cstddef>
#include <cstdio>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <string>

#include <coll/verify.hpp>

#include "../../examples/torus.hpp"

namespace {

// Round sizes, so that a reader can check the captions' figures against the cost table.
constexpr std::size_t short_buffer = 1'000;
constexpr std::size_t long_buffer = 1'000'000;

/// Proves a collective by `Algo`, and writes its schedule to `path`.
template <class Algo, template <class> class Policy = coll::all_reduce_policy>
void draw(const std::string& path, coll::verify_options call) {
  call.draw = true;
  const coll::verification proof = coll::verify<Policy<Algo>>(call);
  if (!proof) throw std::runtime_error(proof.text);
  std::ofstream file(path);
  file << proof.svg << std::flush;
  if (!file) throw std::runtime_error("cannot write " + path);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): verify catches the flaws that it throws.
int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: draw OUTPUT_FOLDER\n", stderr);
    return 2;
  }
  const std::string folder = argv[1];
  draw<coll::direct>(folder + "/direct-short.svg", {.ranks = 4, .bytes = short_buffer});
  draw<coll::direct>(folder + "/direct-long.svg", {.ranks = 4, .bytes = long_buffer});
  draw<coll::ring>(folder + "/ring.svg", {.ranks = 4, .bytes = long_buffer});
  draw<coll::tree>(folder + "/tree.svg", {.ranks = 8, .bytes = short_buffer});
  draw<coll::butterfly>(folder + "/butterfly-short.svg", {.ranks = 8, .bytes = short_buffer});
  draw<coll::butterfly>(folder + "/butterfly-long.svg", {.ranks = 8, .bytes = long_buffer});
  draw<coll::hierarchical<coll::tree, coll::butterfly>>(
      folder + "/hierarchical.svg",
      {.ranks = 8, .bytes = short_buffer, .hosts = {0, 0, 0, 0, 1, 1, 1, 1}});
  draw<coll::circulant>(folder + "/circulant.svg", {.ranks = 6, .bytes = 1'200'000});
  draw<coll::two_trees, coll::broadcast_policy>(folder + "/two-trees.svg",
                                                {.ranks = 7, .bytes = long_buffer});
  draw<coll::multilane<coll::direct, coll::ring>>(
      folder + "/multilane.svg", {.ranks = 6, .bytes = 1'200'000, .hosts = {0, 0, 1, 1, 2, 2}});
  draw<coll::numa>(folder + "/numa.svg",
                   {.ranks = 18,
                    .bytes = 100,
                    .numa_nodes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1}});
  draw<torus>(folder + "/torus.svg", {.ranks = 6, .bytes = long_buffer});
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "draw: %s\n", failure.what());
  return 1;
}
