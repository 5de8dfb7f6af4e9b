// Which RDMA port a rank takes, on a sysfs of the test's own.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include <detail/os/linux/rdma_ports.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace ports {
namespace {

/// Two sockets of two NUMA nodes, each with two processors.
class machine : coll::detail::immovable {
 public:
  machine() {
    write("devices/system/node/online", "0-3");
    const char* const distances[] = {"10 12 32 32", "12 10 32 32", "32 32 10 12", "32 32 12 10"};
    for (int node = 0; node < 4; ++node) {
      const std::string folder = "devices/system/node/node" + std::to_string(node);
      write(folder + "/cpulist", coll::detail::concat(2 * node, "-", 2 * node + 1));
      write(folder + "/distance", distances[node]);
    }
  }
  ~machine() { std::filesystem::remove_all(root_); }

  void add(const std::string& device, int node, const char* state = "4: ACTIVE",
           const char* rate = "200 Gb/sec (4X HDR)") const {
    const std::string folder = "class/infiniband/" + device;
    write(folder + "/device/numa_node", std::to_string(node));
    write(folder + "/ports/1/state", state);
    write(folder + "/ports/1/rate", rate);
  }

  /// Or why there is none.
  [[nodiscard]] std::string port_for(int processors, int rank_in_host = 0) const {
    std::string found;
    const test::outcome ended = test::attempt([&] {
      found = coll::detail::nearest_rdma_port({static_cast<char>(processors)}, rank_in_host, root_);
    });
    return found + ended.message;
  }

 private:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("coll-ports-" + std::to_string(::getpid()));
};

}  // namespace
}  // namespace ports

TEST_CASE("a rank takes the nearest of the fastest active RDMA ports", "[ports]") {
  const ports::machine host;
  host.add("mlx5_0", 0, "4: ACTIVE", "25 Gb/sec (1X EDR)");
  host.add("mlx5_1", 1);
  host.add("mlx5_2", 2, "1: DOWN");
  host.add("mlx5_3", 3);
  CHECK(host.port_for(0b1) == "mlx5_1:1");
  CHECK(host.port_for(0b1100, 1) == "mlx5_1:1");
  CHECK(host.port_for(0b1'0000) == "mlx5_3:1");

  // Ranks that are not bound take them in turn.
  CHECK(host.port_for(0xFF, 0) == "mlx5_1:1");
  CHECK(host.port_for(0xFF, 1) == "mlx5_3:1");
  CHECK(host.port_for(0xFF, 2) == "mlx5_1:1");
}

TEST_CASE("a host with no active RDMA port says why", "[ports]") {
  const ports::machine host;
  CHECK(host.port_for(1) == "the host has no RDMA device");
  host.add("mlx5_0", -1, "1: DOWN");
  host.add("mlx5_1", -1, "2: INIT");
  CHECK(host.port_for(1) == "every RDMA port of the host is down: mlx5_0:1, mlx5_1:1");
  host.add("rxe0", -1, "4: ACTIVE", "2.5 Gb/sec (1X SDR)");
  CHECK(host.port_for(1) == "rxe0:1");
}
