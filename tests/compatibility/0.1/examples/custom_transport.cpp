// A transport of the user's own, for ranks that share a folder: each direction of each link is a
// file that one rank appends to and the other reads. The files stay, as a record of every byte.
//
//   coll-run -n 3 custom_transport FOLDER

#include <sys/uio.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include <coll/coll.hpp>

namespace {

class files {
 public:
  static constexpr std::string_view name = "files";

  class link {
   public:
    link(const std::string& outgoing, const std::string& incoming)
        : out_(open(outgoing)), in_(open(incoming)) {}

    std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
      const iovec pieces[] = {piece(head), piece(body)};
      return moved(::writev(::fileno(out_.get()), pieces, 2));
    }

    std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
      const iovec pieces[] = {piece(head), piece(body)};
      return moved(::readv(::fileno(in_.get()), pieces, 2));
    }

    static void wait(coll::net::direction /*way*/, std::chrono::microseconds limit) {
      std::this_thread::sleep_for(limit / 8);
    }

    /// It cannot tell. The library still hears of a process that dies or leaves.
    static bool closed() { return false; }

   private:
    using file = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

    /// Whichever end comes first makes the file, so neither waits for the other.
    static file open(const std::string& path) {
      file opened(std::fopen(path.c_str(), "a+e"), std::fclose);
      if (!opened) throw std::system_error(errno, std::generic_category(), path);
      return opened;
    }

    static iovec piece(std::span<const std::byte> bytes) {
      return {const_cast<std::byte*>(bytes.data()), bytes.size()};
    }

    static std::size_t moved(ssize_t result) {
      if (result < 0) throw std::system_error(errno, std::generic_category(), "a link's file");
      return static_cast<std::size_t>(result);
    }

    file out_;
    file in_;
  };

  explicit files(coll::net::setup& job) : rank_(job.rank()) {
    std::string folder = std::filesystem::absolute("links-XXXXXX");
    if (rank_ == 0 && ::mkdtemp(folder.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), folder);
    folder_ = job.all_gather(folder).front();
  }

  [[nodiscard]] std::optional<link> try_open(int peer, std::uint64_t channel) const {
    const auto path = [&](int from, int to) {
      return folder_ + "/" + std::to_string(channel) + "-" + std::to_string(from) + "-" +
             std::to_string(to);
    };
    return link(path(rank_, peer), path(peer, rank_));
  }

 private:
  int rank_;
  std::string folder_;
};

static_assert(coll::net::transport<files>);

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) std::filesystem::current_path(argv[1]);
  coll::basic_communicator<files> comm = coll::connect<files>();
  std::vector<int> data(100'000, comm.rank());
  coll::all_reduce(comm, data);
  comm.close();
  return data == std::vector<int>(data.size(), comm.size() * (comm.size() - 1) / 2) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
