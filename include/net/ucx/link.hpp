#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "../../detail/base/int_map.hpp"
#include "../../detail/os/process.hpp"
#include "../../detail/state/job.hpp"
#include "connection.hpp"

namespace coll::detail {

using ucx_connections = stable_list<std::unique_ptr<ucx_connection>>;

/// The library's handle to an open connection. Its thread makes the worker progress. The calls of a
/// short message are flattened, since each return that follows a system call is mispredicted.
class ucx_link final : public any_link {
 public:
  /// `claimed` has the connections of all the rank's links.
  ucx_link(ucx_peers& peers, ucx_connection& connection, const ucx_connections& claimed)
      : peers_(peers), claimed_(claimed), connection_(connection), stream_(connection.stream()) {}

  ~ucx_link() override {
    if (is_inherited()) return;
    revoke();
    const std::lock_guard lock(peers_.mutex);
    connection_.leave();
  }

  [[gnu::flatten]] std::size_t write(const_span head, const_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.send(head, body, false);
  }
  [[gnu::flatten]] std::size_t read(mutable_span head, mutable_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.receive(head, body, false);
  }

  /// Another thread may take the event that this one waits for, so it polls.
  void wait(net::direction /*way*/, std::chrono::microseconds limit) override {
    std::unique_lock lock(peers_.mutex);
    stream_.tend();
    if (peers_.worker->progress()) return;
    lock.unlock();
    sleep_for(limit / 8);
  }

  bool closed() override {
    const std::lock_guard lock(peers_.mutex);
    return connection_.closed();
  }
  std::span<std::byte> memory() override { return {}; }

  std::size_t zero_copy_threshold() override { return stream_.zero_copy_threshold(); }
  bool try_register(std::span<const std::byte> buffer) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.try_register(buffer);
  }
  std::size_t write_in_place(const_span head, const_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.send(head, body, true);
  }
  std::size_t in_flight() override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.in_flight();
  }
  std::size_t read_in_place(mutable_span head, mutable_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.receive(head, body, true);
  }

  /// UCX ends a cancelled rendezvous only once no other transfer uses the buffer's registration. So
  /// this cancels on all the links of the channel, which are always revoked together, and lets
  /// other threads cancel or finish theirs. The limit is for one that does neither.
  void revoke() noexcept override {
    if (is_inherited()) return;
    std::unique_lock lock(peers_.mutex);
    if (!connection_.holds_buffers()) return;
    for (const auto& [index, each] : claimed_) {
      if (each->channel == connection_.channel && each->holds_buffers()) each->stream().close();
    }
    for (stopwatch waited; connection_.holds_buffers() && waited.elapsed() < longest_revoke;
         waited.advance(clock::now())) {
      if (peers_.worker->progress()) continue;
      lock.unlock();
      sleep_for(std::chrono::microseconds(100));
      lock.lock();
    }
  }

 private:
  static constexpr std::chrono::seconds longest_revoke{10};

  /// A forked child must not touch its parent's connections.
  [[nodiscard]] bool is_inherited() const { return process_id() != process_; }

  ucx_peers& peers_;
  const ucx_connections& claimed_;
  ucx_connection& connection_;
  ucx_stream& stream_;
  int process_ = process_id();
};

}  // namespace coll::detail
