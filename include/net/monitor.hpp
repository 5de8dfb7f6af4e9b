#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "../detail/call_state.hpp"
#include "../detail/job.hpp"
#include "../detail/ledger.hpp"
#include "../detail/quiet_thread.hpp"
#include "connection.hpp"
#include "control.hpp"
#include "handshake.hpp"
#include "hub.hpp"
#include "listener.hpp"
#include "network.hpp"

namespace coll::detail {

/// One sleeping thread for each job, off the data path. It answers for its rank to the hub, which
/// is the lowest rank still present, and brings the hub's verdicts to the ledgers. It also runs
/// the transports' listeners.
class monitor {
 public:
  /// `lines` are the rendezvous's connections, by rank: all of them on rank 0, else only rank 0's.
  monitor(network& net, int rank, descriptor socket, std::vector<member_card> members,
          const std::map<int, connection::pointer>& lines)
      : network_(net),
        rank_(rank),
        members_(std::move(members)),
        hub_(net.io, rank, members_,
             [this](std::string frame) {
               post([this, frame = std::move(frame)] { hear(frame, true); });
             }),
        listener_(net.io, std::move(socket),
                  [this](const auto& caller, auto frame) { greet(caller, frame); }),
        timer_(net.io),
        bell_(net.io, [this] { pass_on_stalls(); }) {
    for (const auto& [other, line] : lines) {
      if (rank == 0) {
        hub_.attach(other, line);
      } else {
        follow(line);
      }
    }
    thread_.start([this] { serve(); });
  }
  monitor(const monitor&) = delete;
  monitor& operator=(const monitor&) = delete;

  ~monitor() {
    post([this] { leave(); });
    thread_.join();
  }

  // These may be called from any thread.

  void enrol(std::shared_ptr<ledger> book) {
    post([this, book = std::move(book)] {
      books_[book->id()] = book;
      apply_verdict(book->id());
    });
  }

  void withdraw(const std::shared_ptr<ledger>& book) {
    testimony last = testify(*book, true);
    last.left = true;
    post([this, gone = former{std::move(last), book}] {
      books_.erase(gone.last.communicator);
      former_.insert(gone.last.communicator == 0 ? former_.begin() : former_.end(), gone);
      if (former_.size() > most_former) former_.erase(former_.begin() + 1);
    });
  }

  void report_stall(ledger& book, std::uint64_t call, int peer) {
    book.note_stall(call, peer);
    bell_.ring();
  }

  void report(const ledger& book, const complaint& fault) {
    post([this, id = fault.communicator,
          frame = encode(topic::complaint, fault, roster::of(book.members()))] {
      if (!verdicts_.contains(id) && unanswered_.try_emplace(id, frame).second) tell_hub(frame);
    });
  }

  void announce_close() {
    const auto sent = std::make_shared<std::atomic<bool>>();
    post([this, sent] {
      // Its splits may make more calls yet.
      const std::string frame =
          encode(topic::will, departure{rank_, fate::left, {testimony_on(0)}});
      hub_.tell_others(frame);
      if (line_) line_->send(frame);
      *sent = true;
    });
    const clock::time_point limit = clock::now() + farewell_time;
    while (!*sent && clock::now() < limit) sleep_for(std::chrono::microseconds(50));
  }

 private:
  /// At the end of a job the ranks leave together. Waiting spares them electing hub after hub.
  static constexpr std::chrono::milliseconds rejoin_delay{50};
  /// How long a goodbye waits to be heard.
  static constexpr std::chrono::milliseconds farewell_time{250};

  /// How many destroyed communicators it can still testify to. The first, or the world, stays.
  static constexpr std::size_t most_former = 16;

  struct former {
    testimony last;
    std::weak_ptr<ledger> book;  ///< Another thread may be waiting for its verdict.
  };

  void post(std::function<void()> work) { asio::post(network_.io, std::move(work)); }

  void serve() {
    while (!network_.io.stopped()) {
      try {
        network_.io.run();
      } catch (const std::exception& failure) {
        const error fault(errc::resource, {rank_},
                          concat("coll: the monitor of rank ", rank_, " failed: ", failure.what()));
        for (const auto& [id, book] : books_) book->fail(fault);
        if (leaving_) return;
      }
    }
  }

  [[nodiscard]] bool is_hub() const { return hub_rank_ == rank_; }

  void pass_on_stalls() {
    for (const auto& [id, book] : books_) {
      const ledger::stall note = book->take_stall();
      if (note.peer < 0) continue;
      const testimony told = testify(*book, false);
      const bool still_there = static_cast<std::uint32_t>(told.reached()) == note.number;
      if (still_there) tell_hub(encode(topic::stall, told, note.peer, roster::of(book->members())));
    }
  }

  void tell_hub(const std::string& frame) {
    if (is_hub()) {
      hub_.hear(rank_, frame);
    } else if (line_) {
      line_->send(frame);
    } else {
      rejoin();  // Complaints are sent again afterwards, and stalls repeat themselves.
    }
  }

  void hear(std::string_view frame, bool from_own_hub) {
    std::optional<notice> told = notice::parse(frame);
    if (!told) return;
    auto& [about, id, found, gone] = *told;
    if (about == topic::summons) {
      const std::string reply = encode(topic::testimony, testimony_on(id));
      // Others may make this rank the hub before it has seen the old one go.
      if (from_own_hub) {
        hub_.hear(rank_, reply);
      } else {
        tell_hub(reply);
      }
    } else if (about == topic::verdict) {
      verdicts_.try_emplace(id, found);
      unanswered_.erase(id);
      hub_.inherit(id, found);
      apply_verdict(id);
    } else if (about == topic::departures) {
      for (departure& each : gone) hub_.record(std::move(each));
      lose_hub();
    } else {
      hub_.accept_will(std::move(gone.front()));
    }
  }

  [[nodiscard]] testimony testimony_on(std::uint64_t id) const {
    if (const auto book = books_.find(id); book != books_.end())
      return testify(*book->second, true);
    for (const former& each : former_) {
      if (each.last.communicator == id) return each.last;
    }
    return {id, {}, {}};
  }

  [[nodiscard]] departure own_departure() const {
    departure own{rank_, fate::left, {}};
    for (const auto& [id, book] : books_) own.last_words.push_back(testify(*book, true));
    for (const former& each : former_) own.last_words.push_back(each.last);
    return own;
  }

  void apply_verdict(std::uint64_t id) {
    const auto found = verdicts_.find(id);
    std::shared_ptr<ledger> book = books_.contains(id) ? books_.at(id) : nullptr;
    for (const former& each : former_) {
      if (each.last.communicator == id) book = each.book.lock();
    }
    if (!book || found == verdicts_.end()) return;
    book->fail(found->second.as_error());
    book->set_announced();
  }

  void follow(const connection::pointer& line) {
    line_ = line;
    line_->receive(
        connection::member_limit, [this](std::string_view frame) { hear(frame, false); },
        [this] {
          // A later hub may have been leaving when this rank called, and never have seen it.
          hub_.record_end(hub_rank_, hub_rank_ == 0 ? fate::died : fate::vanished);
          lose_hub();
        });
  }

  void lose_hub() {
    if (line_) std::exchange(line_, nullptr)->close();
    if (leaving_) return network_.io.stop();
    timer_.set(unanswered_.empty() ? rejoin_delay : std::chrono::milliseconds(0),
               [this] { rejoin(); });
  }

  /// Calls the lowest rank not known to be gone, or becomes the hub.
  void rejoin() {
    if (line_ || dialling_ || leaving_ || is_hub()) return;
    while (hub_.departed().contains(hub_rank_)) ++hub_rank_;
    if (is_hub()) return resend_complaints();
    const address next(members_[static_cast<std::size_t>(hub_rank_)].monitor);
    connection::dial(network_.io, next, [this](const auto& line, std::error_code failure) {
      dialling_ = false;
      if (failure) {
        hub_.record({hub_rank_, fate::vanished, {}});
        return rejoin();
      }
      follow(line);
      line->send(encode(greeting{network_.secret, rank_, hub_rank_}));
      line->send(encode(topic::departures, hub_.brief()));
      resend_complaints();
    });
    dialling_ = true;
  }

  void resend_complaints() {
    for (const auto& [id, frame] : unanswered_) tell_hub(frame);
  }

  void greet(const connection::pointer& caller, std::string_view frame) {
    const auto member = greeting::admit(frame, network_.secret, rank_, members_.size());
    if (leaving_ || !member) return caller->close();
    hub_.attach(member->caller, caller);
  }

  /// Closing a socket with unread input discards its unsent output, so each side waits a moment
  /// for the other to hang up.
  void leave() {
    leaving_ = true;
    timer_.set(farewell_time, [this] { network_.io.stop(); });
    const departure own = own_departure();
    if (line_) line_->send(encode(topic::departures, std::vector{own}));
    hub_.resign(own, [this] {
      if (!line_) network_.io.stop();
    });
  }

  network& network_;
  int rank_;
  std::vector<member_card> members_;
  hub hub_;  ///< Idle until other ranks attach, but it keeps the list of departures on every rank.
  listener listener_;
  alarm timer_;
  doorbell bell_;
  int hub_rank_ = 0;
  connection::pointer line_;  ///< To the hub.
  bool dialling_ = false;
  bool leaving_ = false;
  std::map<std::uint64_t, std::shared_ptr<ledger>> books_;
  std::deque<former> former_;
  std::map<std::uint64_t, verdict> verdicts_;
  std::map<std::uint64_t, std::string> unanswered_;
  quiet_thread thread_;
};

}  // namespace coll::detail
