#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include <net/transport.hpp>

namespace test {

/// For a transport between threads: gives both ends of each link the same `Pipes`.
template <class Pipes>
class shared_pipes {
 public:
  /// Collective.
  explicit shared_pipes(coll::net::setup& job) : rank_(job.rank()) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<exchange>> exchanges;
    std::string key;
    if (rank_ == 0) {
      const std::lock_guard lock(mutex);
      key = std::to_string(exchanges.size());
      exchanges[key] = exchange_ = std::make_shared<exchange>();
    }
    key = job.all_gather(key).front();
    const std::lock_guard lock(mutex);
    exchange_ = exchanges[key].lock();
  }

  [[nodiscard]] int rank() const { return rank_; }

  std::shared_ptr<Pipes> between(int peer, std::uint64_t channel) {
    const std::lock_guard lock(exchange_->mutex);
    auto& pipes = exchange_->pairs[{std::min(rank_, peer), std::max(rank_, peer), channel}];
    if (!pipes) pipes = std::make_shared<Pipes>();
    return pipes;
  }

 private:
  struct exchange {
    std::mutex mutex;
    std::map<std::tuple<int, int, std::uint64_t>, std::shared_ptr<Pipes>> pairs;
  };

  int rank_;
  std::shared_ptr<exchange> exchange_;
};

}  // namespace test
