// The side of a unique id that dials.

#include <algorithm>
#include <cstring>
#include <optional>
#include <sstream>
#include <vector>

#include <coll/connect.hpp>
#include <net/bootstrap/root_endpoint.hpp>
#include <net/socket/connection.hpp>

#include "unique_id.hpp"

namespace coll::nccl {
namespace {

using namespace detail;

class id_client : immovable {
 public:
  id_client(const id_fields& id, int rank, int size, seconds timeout)
      : own_{rank,
             size,
             std::chrono::duration_cast<std::chrono::milliseconds>(to_ticks(timeout)).count(),
             {}} {
    std::istringstream hosts(id.network_stack == mix(0, network_stack_id()) ? "127.0.0.1"
                                                                            : id.hosts);
    for (std::string host; hosts >> host;) dial(address::numeric(host.c_str(), id.port), id.token);
    // The server answers by the timeout, and names the ranks that are missing.
    timer_.set(std::chrono::milliseconds(own_.timeout_ms + 1000), [this] {
      trouble_ = concat("got no answer from ", places_, " (COLL_CONNECT_TIMEOUT)");
    });
    if (dialled_.empty())
      trouble_ = "is on another host than its maker, which listens only on loopback";
    run_until([this] { return server_ != nullptr; });
    for (connection_ptr& each : dialled_) {
      if (each != server_) hang_up(each);
    }
  }

  ~id_client() {
    for (connection_ptr& each : dialled_) hang_up(each);
  }

  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
    std::optional<std::string> answer;
    server_->receive(
        longest_frame, [&](std::string_view frame) { answer = frame; },
        [this] { trouble_ = "lost the process that made its unique id"; });
    own_.block.assign(reinterpret_cast<const char*>(mine.data()), mine.size());
    server_->send(encode(own_));
    run_until([&] { return answer.has_value(); });
    diagnosis refusal;
    std::string blocks;
    if (decode(answer.value_or(""), refusal, blocks) && !refusal.text.empty())
      throw refusal.as_error();
    std::memcpy(all.data(), blocks.data(), std::min(blocks.size(), all.size()));
  }

 private:
  void dial(const address& to, const std::string& token) {
    places_ += concat(places_.empty() ? "" : " or ", to.text());
    dialled_.push_back(connection<>::dial(
        io_, to, [this, token](const connection_ptr& made, std::error_code failure) {
          if (failure) return miss(failure.message());
          made->send(token);
          made->receive(
              0,
              [this, welcomed = std::weak_ptr(made)](std::string_view) {
                server_ = welcomed.lock();
              },
              [this] { miss("it does not know the id"); });
        }));
  }

  void miss(const std::string& why) {
    if (++misses_ < dialled_.size()) return;
    trouble_ = concat(
        "could not reach the maker of its unique id at ", places_, ": ", why,
        "; an id serves one communicator, and the process that made it must still be running");
  }

  template <class Condition>
  void run_until(const Condition& is_met) {
    while (!is_met() && trouble_.empty()) io_.run_one();
    if (!is_met())
      throw error(errc::bootstrap, {own_.rank}, concat("coll: rank ", own_.rank, " ", trouble_));
  }

  contribution own_;
  asio::io_context io_;
  timer<> timer_{io_};
  std::vector<connection_ptr> dialled_;
  connection_ptr server_;
  std::size_t misses_ = 0;
  std::string places_;
  std::string trouble_;
};

/// Programs make their communicators on first use, so a rank may be as late for that as for any
/// call. A bad value is reported to every rank by connect_through, so here it is passed over.
seconds connect_timeout() {
  const seconds usual = settings{}.timeout;
  try {
    return read_duration("COLL_CONNECT_TIMEOUT", "", std::nullopt, usual);
  } catch (const error&) {
    return usual;
  }
}

}  // namespace

communicator connect_by_id(const id_bytes& id, int rank, int size) {
  id_fields fields;
  if (!decode({id.data(), id.size()}, fields) || fields.magic != id_fields::known_magic) {
    throw error(errc::invalid_argument, {rank},
                concat("coll: rank ", rank,
                       " was given a unique id that coll's ncclGetUniqueId did "
                       "not make; every rank must use libcoll-nccl.so, and get all 128 bytes"));
  }
  std::optional<id_client> client;
  return connect_through(rank, size,
                         [&](std::span<const std::byte> mine, std::span<std::byte> all) {
                           if (!client) client.emplace(fields, rank, size, connect_timeout());
                           client->all_gather(mine, all);
                         });
}

}  // namespace coll::nccl
