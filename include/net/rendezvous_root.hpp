#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "../detail/shortage.hpp"
#include "listener.hpp"
#include "rendezvous.hpp"

namespace coll::detail {

/// Rank 0's side of the start-up.
class rendezvous_root final : public rendezvous {
 public:
  /// `socket` is already listening, or empty.
  rendezvous_root(detail::network& net, const settings& given, const std::atomic<bool>* cancelled,
                  descriptor socket)
      : rendezvous(net, given, cancelled), socket_(std::move(socket)) {}

  void meet() override {
    processes_[0] = describe_process();
    // The port is closed before any rank can go on, so a second connect never meets this one.
    {
      const listener door(network_.io, socket_ ? std::move(socket_) : open_port(),
                          [this](const auto& caller, auto frame) { greet(caller, frame); });
      wait_until([this] { return static_cast<int>(processes_.size()) == size(); },
                 [&] {
                   check_deadline();
                   if (is_shortage(door.trouble())) {
                     throw std::system_error(door.trouble(),
                                             concat("accepting ", size() - 1, " ranks"));
                   }
                 });
    }
    network_.secret = random_token();
    broadcast({network_.secret, network_.host.bytes()});
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    arrived_[0] = mine;
    wait_until([this] { return static_cast<int>(arrived_.size()) == size(); },
               [this] { check_deadline(); });
    std::vector<std::string> all;
    all.reserve(arrived_.size());
    for (auto& [rank, text] : std::exchange(arrived_, {})) all.push_back(std::move(text));
    broadcast(all);
    return all;
  }

 private:
  /// A literal address or "localhost" is bound as it is. Any other name may mean one address here
  /// and another to the other hosts, so then every address is.
  [[nodiscard]] descriptor open_port() const {
    const std::string& host = settings_.root_host;
    std::vector<address> candidates =
        resolve(host, settings_.root_port, host == "localhost" ? 0 : AI_NUMERICHOST).addresses;
    if (candidates.empty()) {
      for (const char* any : {"::", "0.0.0.0"}) {
        for (const address& each : resolve(any, settings_.root_port).addresses) {
          candidates.push_back(each);
        }
      }
    }
    std::error_code last;
    for (const address& where : candidates) {
      try {
        return listen_on(where);
      } catch (const std::system_error& failure) {
        if (is_shortage(failure.code())) throw;
        last = failure.code();
        if (last == std::errc::address_in_use) break;
      }
    }
    throw error(errc::bootstrap, {0},
                concat("coll: rank 0 cannot listen on ", root_text(), ": ", last.message(),
                       last == std::errc::address_not_available
                           ? "; COLL_ROOT must be an address of rank 0's host"
                           : "; choose another port in COLL_ROOT"));
  }

  void greet(const connection::pointer& caller, std::string_view frame) {
    hello guest;
    guest.magic = 0;
    const bool whole = decode(frame, guest);
    if (guest.magic != hello::coll_magic || (!whole && guest.version == protocol_version)) {
      return caller->close();
    }
    if (!same_secret(guest.token, settings_.token)) {
      return turn_away(caller, {errc::bootstrap,
                                {guest.rank},
                                concat("coll: the job at ", root_text(),
                                       " has another token; give all ranks of a job the same "
                                       "COLL_TOKEN, and each job its own COLL_ROOT")});
    }
    if (const std::string conflict = find_conflict(guest); !conflict.empty()) {
      const verdict cause{errc::bootstrap, {guest.rank}, "coll: " + conflict};
      turn_away(caller, cause);
      return fail(cause);
    }
    admit(guest, caller);
  }

  static void turn_away(const connection::pointer& caller, const verdict& cause) {
    caller->send(encode(stage::failure, cause));
    caller->close();
  }

  [[nodiscard]] std::string find_conflict(const hello& guest) const {
    const auto differs = [&](std::string_view what, const auto& here, const auto& there) {
      return concat("ranks disagree on ", what, ": rank 0 has ", here, ", and rank ", guest.rank,
                    " (", guest.process, ") has ", there);
    };
    if (guest.version != protocol_version) {
      return differs("coll's protocol version", protocol_version, guest.version);
    }
    if (guest.size != size()) return differs("the size (COLL_SIZE)", size(), guest.size);
    if (guest.transport != settings_.transport) {
      return differs("the transport (COLL_TRANSPORT)", settings_.transport, guest.transport);
    }
    if (guest.rank < 0 || guest.rank >= size()) return concat("there is no rank ", guest.rank);
    if (const auto first = processes_.find(guest.rank); first != processes_.end()) {
      return concat("two processes claim rank ", guest.rank, ": (", first->second, ") and (",
                    guest.process, "); give each its own COLL_RANK");
    }
    return {};
  }

  void admit(const hello& guest, const connection::pointer& caller) {
    // The address by which ranks reach this one is the best to advertise, if it is not loopback.
    if (network_.host.size() == 0 || network_.host.is_loopback()) {
      network_.host = address::of(caller->handle()).with_port(0);
    }
    const int other = guest.rank;
    processes_[other] = guest.process;
    caller->send(encode(stage::round, std::vector<std::string>()));  // "You are in."
    attend(
        other, caller,
        [this, other](stage about, std::vector<std::string> texts) {
          if (about == stage::impatient) return give_up(concat("rank ", other, "'s deadline"));
          arrived_[other] = texts.empty() ? "" : std::move(texts.front());
        },
        [this, other] {
          fail({other}, concat("rank ", other, " (", processes_[other], ") died during start-up"),
               errc::peer_lost);
        });
  }

  void check_deadline() {
    if (overdue()) give_up(concat("the deadline of ", settings_.connect_timeout));
  }

  void give_up(std::string_view limit) {
    const bool meeting = static_cast<int>(processes_.size()) < size();
    std::vector<int> missing;
    for (int other = 1; other < size(); ++other) {
      if (!(meeting ? processes_ : arrived_).contains(other)) missing.push_back(other);
    }
    if (missing.empty()) missing = {0};
    fail(missing, concat(name_ranks(missing), meeting ? " did not connect to " : " stalled at ",
                         root_text(), " by ", limit, " (COLL_CONNECT_TIMEOUT)"));
  }

  void broadcast(const std::vector<std::string>& texts) const {
    const std::string frame = encode(stage::round, texts);
    for (const auto& [other, line] : lines()) line->send(frame);
  }

  descriptor socket_;
  std::map<int, std::string> processes_;
  std::map<int, std::string> arrived_;  ///< For the current round.
};

}  // namespace coll::detail
