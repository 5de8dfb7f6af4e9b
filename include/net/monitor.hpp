#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../detail/deadline.hpp"
#include "../detail/quiet_thread.hpp"
#include "archive.hpp"
#include "hub.hpp"
#include "listener.hpp"
#include "network.hpp"
#include "uplink.hpp"
#include "voter.hpp"

namespace coll::detail {

/// One sleeping thread for each job, off the data path. It answers for its rank to the hub, and
/// brings the hub's verdicts to the ledgers. It also runs the transports' listeners.
class monitor {
 public:
  /// `lines` are the rendezvous's connections, by rank: all of them on rank 0, else only rank 0's.
  monitor(network& net, int rank, descriptor socket, std::vector<member_card> members,
          const std::map<int, connection::pointer>& lines, bool warns)
      : network_(net),
        rank_(rank),
        warns_(warns),
        members_(std::move(members)),
        hub_(net.io, rank, members_, pulse_of(members_),
             [this](std::string frame) {
               post([this, frame = std::move(frame)] { hear(frame, true); });
             }),
        uplink_(net, members_, hub_.roll,
                {[this](std::string_view frame) { hear(frame, false); }, [this] { brief_hub(); },
                 [this] { lose_hub(); }}),
        voter_(members_.size(), [this](const std::string& frame) { tell_hub(frame); }),
        listener_(net.io, std::move(socket),
                  [this](const auto& caller, auto frame) { greet(caller, frame); }),
        timer_(net.io),
        bell_(net.io, [this] { pass_on_stalls(); }),
        heart_(net.io, hub_.roll.beat().interval, [this] { uplink_.tick(); }) {
    for (const auto& [other, line] : lines) {
      if (rank == 0) {
        hub_.attach(other, line);
      } else {
        uplink_.follow(line, true);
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

  // These may be called from any thread. `job` says what they do.

  void enrol(std::shared_ptr<ledger> book) {
    post([this, book = std::move(book)] {
      books_.enrol(book);
      if (is_outcast_) cast_out(*book);
    });
  }

  void withdraw(const std::shared_ptr<ledger>& book) {
    testimony last = testify(*book, true);
    last.left = true;
    post([this, last = std::move(last), book] {
      books_.withdraw(last, book);
      voter_.leave(book->id());
    });
  }

  void report_stall() const { bell_.ring(); }

  void report(const ledger& book, const complaint& fault) {
    post([this, fault, frame = encode(topic::complaint, fault, roster::of(book.members()))] {
      if (books_.is_decided(fault.communicator)) return;
      const auto [own, is_new] = unanswered_.try_emplace(fault.communicator, network_.io, frame);
      if (!is_new) return;
      own->second.limit.set(hub_patience,
                            [this, fault, since = clock::now()] { decide_alone(fault, since); });
      tell_hub(frame);
    });
  }

  void announce_close(std::uint64_t id, bool is_whole) {
    const auto sent = std::make_shared<std::atomic<bool>>(!is_whole);
    post([this, id, is_whole, sent] {
      books_.note_left(books_.glimpse_of(id));
      voter_.leave(id);
      if (!is_whole) return;
      // Its splits may make more calls yet.
      will_ = encode(topic::will, departure{rank_, fate::left, {books_.testimony_on(id)}});
      hub_.roll.tell_others(will_);
      if (uplink_.is_connected()) uplink_.send(will_);
      *sent = true;
    });
    const clock::time_point limit = clock::now() + farewell_time;
    while (!*sent && clock::now() < limit) sleep_for(std::chrono::microseconds(50));
  }

  std::vector<int> find_survivors(const ledger& book, std::uint64_t successor, seconds timeout) {
    const auto waiting = std::make_shared<petition>();
    post([=, this, id = book.id(), members = roster::of(book.members())] {
      voter_.apply(id, successor, members, waiting);
      if (is_outcast_) voter_.refuse_all(outcast_error({}));
    });
    await_decision(*waiting, timeout, [=, this](stance position) {
      post([=, this] { voter_.take(successor, position); });
    });
    return waiting->survivors;
  }

 private:
  /// How long a goodbye waits to be heard.
  static constexpr std::chrono::milliseconds farewell_time{250};
  /// Longer than an inquiry, and shorter than a caller waits for a verdict.
  static constexpr std::chrono::milliseconds hub_patience{800};

  struct open_complaint {
    open_complaint(asio::io_context& io, std::string sent) : frame(std::move(sent)), limit(io) {}
    std::string frame;
    alarm limit;
  };

  static pulse pulse_of(const std::vector<member_card>& members) {
    const member_card& strictest = *std::ranges::min_element(members, {}, &member_card::silence);
    return pulse::of(seconds(strictest.silence), members.size());
  }

  void post(std::function<void()> work) { asio::post(network_.io, std::move(work)); }

  void serve() {
    while (!network_.io.stopped()) {
      try {
        network_.io.run();
      } catch (const std::exception& failure) {
        const error fault(errc::resource, {rank_},
                          concat("coll: the monitor of rank ", rank_, " failed: ", failure.what()));
        for (const auto& [id, book] : books_.books()) {
          const int own = book->rank_of(rank_);
          book->fail({errc::resource, {own}, fault.what()});
          report(*book, {id, errc::resource, own, 0, true, fault.what()});
        }
        voter_.refuse_all(fault);
        if (leaving_) return;
      }
    }
  }

  void pass_on_stalls() {
    for (const auto& [id, book] : books_.books()) {
      for (const wait_note& note : book->waits().take_news()) {
        const stall stuck{testify(*book, false), note.peer, note.is_transfer(), note.overdue};
        if (stuck.is_transfer || stuck.told.reached() == note.number)
          tell_hub(encode(topic::stall, stuck, roster::of(book->members())));
      }
    }
  }

  void tell_hub(const std::string& frame) {
    if (is_outcast_) return;
    if (uplink_.is_hub()) return hub_.hear(rank_, frame);
    uplink_.send(frame);
  }

  void brief_hub() {
    for (const incident& each : hub_.past.recent()) tell_hub(encode(topic::incident, each));
    for (const auto& [id, own] : unanswered_) tell_hub(own.frame);
    voter_.resend();
    if (!will_.empty()) tell_hub(will_);
    if (uplink_.is_hub()) hub_.greet(rank_);
  }

  void lose_hub() {
    if (leaving_) return network_.io.stop();
    if (!unanswered_.empty()) uplink_.rejoin();
  }

  void hear(std::string_view frame, bool from_own_hub) {
    std::optional<notice> told = notice::parse(frame);
    if (!told || is_outcast_) return;
    const std::uint64_t id = told->communicator;
    // Others may make this rank the hub before it has seen the old one go. It then answers their
    // inquiries, but it votes under one hub at a time.
    const bool is_current = from_own_hub == uplink_.is_hub();
    if (told->about == topic::summons) {
      const std::string reply = encode(topic::testimony, books_.testimony_on(id));
      from_own_hub ? hub_.hear(rank_, reply) : tell_hub(reply);
    } else if (told->about == topic::glance) {
      tell_hub(encode(topic::glimpse, books_.glimpse_of(id)));
    } else if (told->about == topic::verdict) {
      books_.decide(id, told->found);
      unanswered_.erase(id);
      hub_.cases.inherit(id, told->found);
    } else if (told->about == topic::warning) {
      if (warns_) std::fputs((told->found.text + "\n").c_str(), stderr);
    } else if (told->about == topic::incident) {
      hub_.past.add(told->news);
    } else if (told->about == topic::canvass) {
      if (is_current) voter_.answer(id, told->made.successor, books_.has_left(id));
    } else if (told->about == topic::decision) {
      const auto shrunk = is_current ? voter_.hear(told->made, uplink_.hub()) : std::nullopt;
      if (shrunk) hub_.past.close(*shrunk);
    } else if (told->about == topic::will) {
      hub_.roll.accept_will(std::move(told->gone.front()));
    } else {
      hear_of_departures(*told);
    }
  }

  void hear_of_departures(notice& told) {
    for (const int rank : told.lost.members(members_.size())) {
      if (rank == rank_ && told.how == fate::silent) return become_outcast();
      told.gone.push_back({rank, told.how, {}});
    }
    for (departure& each : told.gone) hub_.roll.record(std::move(each));
    uplink_.review();
  }

  [[nodiscard]] error outcast_error(std::vector<int> ranks) const {
    return {errc::peer_lost, std::move(ranks),
            concat("coll: the others have given up this rank, rank ", rank_,
                   " of the job: it was stopped or cut off for longer than ",
                   hub_.roll.beat().timeout, " (COLL_SILENCE_TIMEOUT)")};
  }

  void become_outcast() {
    if (uplink_.is_connected())
      uplink_.send(encode(topic::losses, fate::silent, roster::of({rank_})));
    is_outcast_ = true;
    uplink_.stop();
    hub_.roll.retire();
    for (const auto& [id, book] : books_.books()) cast_out(*book);
    voter_.refuse_all(outcast_error({}));
  }

  void cast_out(ledger& book) const {
    const int own = book.rank_of(rank_);
    if (book.members().size() > 1) book.fail(with_own_history(outcast_error({own}), book, own));
    book.set_announced();
  }

  /// A hub that has said nothing at all is stopped or cut off, and is why a call is late.
  void decide_alone(complaint fault, clock::time_point since) {
    const std::shared_ptr<ledger> book = books_.find(fault.communicator);
    if (!book || uplink_.is_hub() || uplink_.last_heard() > since) return;
    const int hub = book->rank_of(uplink_.hub());
    if (fault.code == errc::timeout && hub >= 0) fault.suspect = hub;
    fault.text +=
        concat("\n  rank ", uplink_.hub(), " of the job (", hub_.roll.identify(uplink_.hub()),
               ") does not answer: it is stopped or cut off");
    book->fail(with_own_history(fault.as_error(), *book, book->rank_of(rank_)));
    book->set_announced();
  }

  void greet(const connection::pointer& caller, std::string_view frame) {
    const auto member = greeting::admit(frame, network_.secret, rank_, members_.size());
    if (!member) return caller->close();
    if (member->channel != scout::channel && !hub_.roll.is_retired()) {
      if (!will_.empty()) caller->send(will_);
      return hub_.attach(member->caller, caller);
    }
    if (member->channel == scout::channel) {
      if (!is_outcast_) caller->send(network_.answer);
    } else {
      for (const incident& each : hub_.past.recent()) caller->send(encode(topic::incident, each));
      caller->send(hub_.roll.farewell(own_departure()));
    }
    // The caller hangs up: closing with unread input would discard the reply.
    caller->receive(connection::member_limit, [](std::string_view) {}, nullptr);
  }

  [[nodiscard]] departure own_departure() const {
    return {rank_, is_outcast_ && !leaving_ ? fate::silent : fate::left, books_.last_words()};
  }

  /// For the same reason, each side waits a moment for the other to hang up.
  void leave() {
    // The next hub would have to begin the inquiry again, and might leave in its turn.
    if (!is_outcast_ && hub_.cases.holds_verdict())
      return timer_.set(std::chrono::milliseconds(10), [this] { leave(); });
    leaving_ = true;
    if (is_outcast_) return network_.io.stop();
    timer_.set(farewell_time, [this] { network_.io.stop(); });
    uplink_.stop();
    const departure own = own_departure();
    uplink_.send(encode(topic::departures, std::vector{own}));
    hub_.roll.resign(own, [this] {
      if (!uplink_.is_connected()) network_.io.stop();
    });
  }

  network& network_;
  int rank_;
  bool warns_;
  std::vector<member_card> members_;
  hub hub_;
  uplink uplink_;
  voter voter_;
  archive books_;
  listener listener_;
  alarm timer_;
  doorbell bell_;
  metronome heart_;
  std::map<std::uint64_t, open_complaint> unanswered_;
  std::string will_;
  bool leaving_ = false;
  bool is_outcast_ = false;
  quiet_thread thread_;
};

}  // namespace coll::detail
