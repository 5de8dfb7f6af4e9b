#pragma once

// A transport over MPI's point-to-point calls, written against coll's public concepts alone. It
// lets coll use whatever network the site's MPI does, such as InfiniBand.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <net/transport.hpp>

/// The ranks must be those of MPI_COMM_WORLD, started with MPI_THREAD_SERIALIZED or more. With less
/// than MPI_THREAD_MULTIPLE, the application must not call MPI while it has a communicator of
/// coll's.
/// Destroy the communicators before MPI_Finalize; to close them is not enough.
class mpi_transport {
  class exchange;

 public:
  static constexpr std::string_view name = "mpi";

  /// Each direction is a run of MPI messages, under a tag that its sender picks.
  class link {
   public:
    link(exchange& mpi, int peer, std::uint64_t channel)
        : mpi_(&mpi), peer_(peer), channel_(channel), tag_(mpi.announce(peer, channel)) {}

    std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
      return mpi_->send(peer_, tag_, head, body);
    }

    std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
      const std::size_t first = fill(head);
      return first < head.size() ? first : first + fill(body);
    }

    /// MPI has no wait with a time limit.
    static void wait(coll::net::direction /*way*/, std::chrono::microseconds limit) {
      std::this_thread::sleep_for(std::min(limit / 8, std::chrono::microseconds(500)));
    }

    /// MPI cannot tell. coll still hears of a rank that dies or leaves.
    static bool closed() { return false; }

   private:
    std::size_t fill(std::span<std::byte> wanted) {
      std::size_t done = 0;
      while (done < wanted.size()) {
        if (read_ == arrived_.size()) {
          if (!mpi_->receive(peer_, channel_, arrived_)) break;
          read_ = 0;
        }
        const std::size_t bytes = std::min(wanted.size() - done, arrived_.size() - read_);
        std::ranges::copy(std::span(arrived_).subspan(read_, bytes), &wanted[done]);
        read_ += bytes;
        done += bytes;
      }
      return done;
    }

    exchange* mpi_;
    int peer_;
    std::uint64_t channel_;
    int tag_;
    std::vector<std::byte> arrived_;
    std::size_t read_ = 0;
  };

  explicit mpi_transport(coll::net::setup& job) : mpi_(job) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return link(mpi_, peer, channel);
  }

 private:
  /// All use of MPI, one thread at a time.
  class exchange {
   public:
    explicit exchange(coll::net::setup& job) {
      int level = 0;
      int rank = 0;
      int size = 0;
      MPI_Query_thread(&level);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Comm_size(MPI_COMM_WORLD, &size);
      const bool fits = level >= MPI_THREAD_SERIALIZED && rank == job.rank() && size == job.size();
      // All ranks must give up together, or some would wait in MPI_Comm_dup.
      if (std::ranges::count(job.all_gather(fits ? "yes" : "no"), "no") != 0)
        throw std::runtime_error("mpi_transport needs MPI_THREAD_SERIALIZED and MPI_COMM_WORLD");
      MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
      int found = 0;
      MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&most_tags_), &found);
      // What has been taken must arrive with no further call, and MPI moves data only within calls.
      pump_ = std::jthread([this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1)))
          is_flushed();
      });
    }
    exchange(const exchange&) = delete;
    exchange& operator=(const exchange&) = delete;

    /// A peer that has failed may never receive, so the wait is bounded. MPI then keeps the bytes.
    ~exchange() {
      pump_ = {};
      const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(10);
      while ((discard_unread() || !is_flushed()) && std::chrono::steady_clock::now() < end)
        std::this_thread::yield();
      for (message& each : sent_) {
        MPI_Request_free(&each.request);
        static_cast<void>(each.bytes.release());
      }
      for (auto& [from, each] : arriving_) {
        MPI_Request_free(&each.request);
        static_cast<void>(each.bytes.release());
      }
      if (sent_.empty() && arriving_.empty()) MPI_Comm_free(&comm_);
    }

    /// Picks the tag for this rank's half of a link, and tells the peer under tag 0.
    int announce(int peer, std::uint64_t channel) {
      const std::lock_guard lock(mutex_);
      int& tag = last_tag_[peer];
      if (tag == *most_tags_)
        throw std::system_error(std::make_error_code(std::errc::too_many_links), "MPI's tags");
      const std::array<std::uint64_t, 2> note{channel, static_cast<std::uint64_t>(++tag)};
      post(peer, 0, std::as_bytes(std::span(note)), {});
      return tag;
    }

    std::size_t send(int peer, int tag, std::span<const std::byte> head,
                     std::span<const std::byte> body) {
      const std::lock_guard lock(mutex_);
      reap();
      const auto is_ours = [&](const message& each) {
        return each.peer == peer && each.tag == tag;
      };
      if (head.size() + body.size() == 0 || std::ranges::count_if(sent_, is_ours) >= window)
        return 0;
      head = head.first(std::min(head.size(), longest));
      body = body.first(std::min(body.size(), longest - head.size()));
      post(peer, tag, head, body);
      return head.size() + body.size();
    }

    /// Whether there was a message, which is then in `bytes`.
    bool receive(int peer, std::uint64_t channel, std::vector<std::byte>& bytes) {
      const std::lock_guard lock(mutex_);
      while (!their_tags_.contains({peer, channel})) {
        std::array<std::uint64_t, 2> note{};
        if (probe(peer, 0) < 0) return false;
        MPI_Recv(note.data(), sizeof note, MPI_BYTE, peer, 0, comm_, MPI_STATUS_IGNORE);
        their_tags_[{peer, note[0]}] = static_cast<int>(note[1]);
      }
      const int tag = their_tags_[{peer, channel}];
      if (!is_arriving(peer, tag)) return false;
      arrival& next = arriving_[{peer, tag}];
      int done = 0;
      MPI_Test(&next.request, &done, MPI_STATUS_IGNORE);
      if (done == 0) return false;
      bytes.swap(*next.bytes);
      arriving_.erase({peer, tag});
      return true;
    }

   private:
    static constexpr std::size_t longest = 512 << 10;
    static constexpr int window = 4;

    struct message {
      int peer;
      int tag;
      std::unique_ptr<std::byte[]> bytes;
      MPI_Request request = MPI_REQUEST_NULL;
    };

    struct arrival {
      std::unique_ptr<std::vector<std::byte>> bytes = std::make_unique<std::vector<std::byte>>();
      MPI_Request request = MPI_REQUEST_NULL;
    };

    void post(int peer, int tag, std::span<const std::byte> head, std::span<const std::byte> body) {
      const std::size_t length = head.size() + body.size();
      message& made = sent_.emplace_back(
          message{peer, tag, std::make_unique_for_overwrite<std::byte[]>(length)});
      std::ranges::copy(body, std::ranges::copy(head, made.bytes.get()).out);
      MPI_Isend(made.bytes.get(), static_cast<int>(length), MPI_BYTE, peer, tag, comm_,
                &made.request);
    }

    /// The next message's length, or -1.
    int probe(int peer, int tag) {
      int found = 0;
      int length = -1;
      MPI_Status status;
      MPI_Iprobe(peer, tag, comm_, &found, &status);
      if (found != 0) MPI_Get_count(&status, MPI_BYTE, &length);
      return length;
    }

    void reap() {
      sent_.remove_if([](message& each) {
        int done = 0;
        MPI_Test(&each.request, &done, MPI_STATUS_IGNORE);
        return done != 0;
      });
    }

    /// MPI wants every message received, also those of a call that failed. Returns whether any is
    /// still arriving.
    bool discard_unread() {
      for (auto each = arriving_.begin(); each != arriving_.end();) {
        int done = 0;
        MPI_Test(&each->second.request, &done, MPI_STATUS_IGNORE);
        each = done != 0 ? arriving_.erase(each) : std::next(each);
      }
      int found = 0;
      MPI_Status next;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, &next);
      if (found != 0) is_arriving(next.MPI_SOURCE, next.MPI_TAG);
      return !arriving_.empty();
    }

    /// Starts to receive the next message, if there is one. A probe sees only the envelope, so
    /// MPI_Recv could block on a sender that has stopped.
    bool is_arriving(int peer, int tag) {
      if (arriving_.contains({peer, tag})) return true;
      const int length = probe(peer, tag);
      if (length < 0) return false;
      arrival& made = arriving_[{peer, tag}];
      made.bytes->resize(static_cast<std::size_t>(length));
      MPI_Irecv(made.bytes->data(), length, MPI_BYTE, peer, tag, comm_, &made.request);
      return true;
    }

    bool is_flushed() {
      const std::lock_guard lock(mutex_);
      reap();
      return sent_.empty();
    }

    std::mutex mutex_;
    MPI_Comm comm_ = MPI_COMM_NULL;
    std::list<message> sent_;
    std::map<std::pair<int, int>, arrival> arriving_;  ///< By peer and tag.
    int* most_tags_ = nullptr;
    std::map<int, int> last_tag_;
    std::map<std::pair<int, std::uint64_t>, int> their_tags_;
    std::jthread pump_;
  };

  exchange mpi_;
};

static_assert(coll::net::transport<mpi_transport>);
