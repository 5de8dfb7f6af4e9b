#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../../detail/os/background_thread.hpp"
#include "coordinator.hpp"
#include "coordinator_link.hpp"
#include "history_store.hpp"
#include "introductions.hpp"
#include "link_watch.hpp"
#include "shrink_acceptor.hpp"

namespace coll::detail {

/// One sleeping thread for each job, off the data path. It sends this rank's heartbeats, reports
/// and histories to the coordinator, and fails a communicator when a diagnosis comes back. Its
/// event loop also runs the transports' listeners.
template <class = void>
class monitor : immovable {
 public:
  /// `socket` is listening. `connections` are those that the rendezvous has left, by rank.
  monitor(network& net, int rank, descriptor socket, member_table members,
          const int_map<int, connection_ptr>& connections, bool warns)
      : network_(net),
        rank_(rank),
        warns_(warns),
        members_(std::move(members)),
        coordinator_(net.io, rank, members_,
                     [this](std::string_view frame) {
                       post([this, kept = std::string(frame)] { receive(kept, true); });
                     }),
        link_(net, coordinator_.ranks,
              {[this](std::string_view frame) { receive(frame, false); },
               [this] { update_coordinator(); }, [this] { on_coordinator_lost(); }}),
        acceptor_(members_.size(),
                  [this](std::string_view frame) { tell_coordinator(std::string(frame)); }),
        listener_(net.io, std::move(socket),
                  [this](const auto& caller, auto frame) { on_greeting(caller, frame); }) {
    for (const auto& [other, each] : connections) {
      if (rank == 0) coordinator_.attach(other, each);
      if (rank != 0) link_.follow(each, true);
    }
    await_heartbeat();
    thread_.start([this] { serve(); });
  }

  ~monitor() {
    post([this] { leave(); });
    thread_.join();
  }

  // These may be called from any thread. `job` says what they do.

  void add_communicator(const std::shared_ptr<call_history>& history) {
    post([this, history] {
      histories_.add_communicator(history);
      if (is_evicted_) fail_as_evicted(*history);
    });
  }

  void remove_communicator(const std::shared_ptr<call_history>& history) {
    rank_history last = read_history(*history, true);
    last.left = true;
    post([this, last, history] {
      histories_.remove_communicator(last, history);
      acceptor_.leave(history->id());
      links_.remove(history->id());
      introductions_.cancel(p2p_channel_id(history->id()));
    });
  }

  void watch(const std::shared_ptr<link_meter>& meter) {
    post([this, meter] { links_.add(meter); });
  }

  std::shared_ptr<const std::atomic<bool>> introduce(int peer, std::uint64_t channel) {
    const std::shared_ptr<std::atomic<bool>> may_send(new std::atomic<bool>());
    post([=, this] { introductions_.start(peer, channel, may_send); });
    return may_send;
  }

  void report_stall() const { stalled_.signal(); }

  void report(const call_history& history, const fault_report& fault) {
    post([this, fault,
          frame = encode(topic::fault_report, fault, rank_list::of(history.members()))] {
      const std::uint64_t id = fault.communicator;
      if (histories_.is_decided(id) || unanswered_.contains(id)) return;
      unanswered_.try_emplace(id, network_.io, frame)
          .limit.set(coordinator_timeout,
                     [this, fault, since = clock::now()] { decide_alone(fault, since); });
      tell_coordinator(frame);
    });
  }

  void announce_close(std::uint64_t id, bool is_whole) {
    const unsigned ticket = is_whole ? ++exit_notices_posted_ : 0;
    post([this, id, is_whole] {
      histories_.note_left(histories_.history_of(id));
      acceptor_.leave(id);
      if (!is_whole) return;
      // It does not leave yet: its splits may make more calls.
      exit_notice_ = encode(topic::exit_notice,
                            departure{rank_, exit_kind::left, {histories_.history_with_waits(id)}});
      coordinator_.ranks.tell_others(exit_notice_);
      if (link_.is_connected()) link_.send(exit_notice_);
      ++exit_notices_sent_;
    });
    const clock::time_point limit = clock::now() + leave_timeout;
    while (exit_notices_sent_ < ticket && clock::now() < limit)
      sleep_for(std::chrono::microseconds(50));
  }

  std::vector<int> find_survivors(const call_history& history, std::uint64_t successor,
                                  seconds timeout) {
    const std::shared_ptr<shrink_result> waiting(new shrink_result);
    post([=, this, id = history.id(), members = rank_list::of(history.members())] {
      acceptor_.start(id, successor, members, waiting);
      if (is_evicted_) acceptor_.refuse_all(eviction_error({}));
    });
    await_decision(*waiting, timeout, [=, this](shrink_status status) {
      post([=, this] { acceptor_.set_status(successor, status); });
    });
    return waiting->survivors;
  }

 private:
  /// How long a rank that is leaving waits for that to be heard.
  static constexpr std::chrono::milliseconds leave_timeout{250};
  /// Longer than a collection of histories, and shorter than a caller waits for a diagnosis. With
  /// a caller's nap, it has to fit in the 0.8 s by which an error may follow the deadline.
  static constexpr std::chrono::milliseconds coordinator_timeout{750};

  struct pending_report {
    pending_report(asio::io_context& io, std::string sent) : frame(std::move(sent)), limit(io) {}
    std::string frame;
    timer<> limit;
  };

  void post(action work) { post_to(network_.io, std::move(work)); }

  void serve() {
    while (!network_.io.stopped()) {
      try {
        network_.io.run();
      } catch (const std::exception& failure) {
        const error fault(errc::resource, {rank_},
                          concat("coll: the monitor of rank ", rank_, " failed: ", failure.what()));
        for (const auto& [id, history] : histories_.live()) {
          const int own = history->rank_of(rank_);
          history->fail({errc::resource, {own}, fault.what()});
          report(*history, {id, errc::resource, own, 0, true, fault.what()});
        }
        acceptor_.refuse_all(fault);
        if (leaving_) return;
      }
    }
  }

  void await_heartbeat() {
    heartbeat_timer_.set(coordinator_.ranks.beat().interval, [this] {
      await_heartbeat();
      link_.tick();
      links_.tick();
    });
  }

  void report_cut(const call_history& history, int peer) {
    const int own = history.rank_of(rank_);
    report(history,
           {.communicator = history.id(),
            .code = errc::peer_lost,
            .suspect = peer,
            .text = concat("coll: the link from rank ", peer, " to rank ", own,
                           " of communicator \"", history.name(), "\" has delivered nothing for ",
                           coordinator_.ranks.beat().timeout,
                           " (COLL_SILENCE_TIMEOUT), although more is due"),
            .partner = own,
            .reporter = own});
  }

  void pass_on_stalls() {
    for (const auto& [id, history] : histories_.live()) {
      for (const pending_wait& wait : history->waits().take_news()) {
        if (wait.is_empty()) continue;
        const stall stuck{read_history(*history, false), wait.peer, wait.is_transfer(),
                          wait.overdue};
        if (stuck.is_transfer || stuck.history.reached() == wait.number)
          tell_coordinator(encode(topic::stall, stuck, rank_list::of(history->members())));
      }
    }
  }

  void tell_coordinator(const std::string& frame) {
    if (is_evicted_) return;
    if (link_.is_coordinator()) return coordinator_.receive(rank_, frame);
    link_.send(frame);
  }

  /// Sends a new coordinator all that the old one had not dealt with.
  void update_coordinator() {
    for (const std::string& frame : coordinator_.faults.frames()) tell_coordinator(frame);
    for (const auto& [id, own] : unanswered_) tell_coordinator(own.frame);
    acceptor_.resend();
    if (!exit_notice_.empty()) tell_coordinator(exit_notice_);
    if (leaving_) tell_coordinator(encode(topic::departures, std::vector{own_departure()}));
    if (link_.is_coordinator()) coordinator_.catch_up(rank_);
  }

  void on_coordinator_lost() {
    if (leaving_) return network_.io.stop();
    if (!unanswered_.empty()) link_.rejoin();
  }

  /// A frame from the coordinator.
  void receive(std::string_view frame, bool from_self) {
    wire_reader read(frame);
    topic about{};
    if (is_evicted_ || !read(about)) return;
    // Others may make this rank the coordinator before it has seen the old one go. It then answers
    // its own requests for histories, but it votes under one coordinator at a time.
    const bool may_vote = from_self == link_.is_coordinator();
    std::uint64_t id = 0;
    rank_list lost;
    if (about == topic::history_request && read(id)) {
      rank_history history = histories_.history_with_waits(id);
      history.unheard = links_.unheard(id);
      const std::string reply = encode(topic::rank_history, history);
      from_self ? coordinator_.receive(rank_, reply) : tell_coordinator(reply);
    } else if (about == topic::hash_request && read(id)) {
      tell_coordinator(encode(topic::hashes, histories_.history_of(id)));
    } else if (about == topic::no_senders && read(id)) {
      if (const std::shared_ptr<call_history> history = histories_.find(id))
        history->set_no_senders();
    } else if (diagnosis found; about == topic::diagnosis && read(id, found)) {
      histories_.decide(id, found);
      unanswered_.erase(id);
      coordinator_.collector.inherit(id, found);
    } else if (std::string text; about == topic::warning && read(text)) {
      if (warns_) print_without_waiting(text);
    } else if (link_query query; about == topic::link_query && read(query)) {
      links_.receive(query);
    } else if (fault_notice news; about == topic::fault_notice && read(news)) {
      coordinator_.faults.add(news);
    } else if (std::uint64_t successor = 0; about == topic::vote_request && read(id, successor)) {
      if (may_vote) acceptor_.answer(id, successor, histories_.has_left(id));
    } else if (shrink_decision made; about == topic::shrink_decision && may_vote && read(made)) {
      if (const auto shrunk = acceptor_.receive(made, link_.coordinator()))
        coordinator_.faults.close(*shrunk);
    } else if (departure notice; about == topic::exit_notice && read(notice)) {
      coordinator_.ranks.accept_exit_notice(notice);
    } else if (std::vector<departure> gone; about == topic::departures && read(gone)) {
      for (const departure& each : gone) coordinator_.ranks.record(each);
      link_.review();
    } else if (exit_kind how{}; about == topic::losses && read(how, lost)) {
      on_losses(how, lost.members(members_.size()));
    }
  }

  void on_losses(exit_kind how, const std::vector<int>& ranks) {
    if (how == exit_kind::silent && contains(ranks, rank_)) return become_evicted();
    for (const int rank : ranks) coordinator_.ranks.record({rank, how, {}});
    link_.review();
  }

  [[nodiscard]] error eviction_error(std::vector<int> ranks) const {
    return {errc::peer_lost, std::move(ranks),
            concat("coll: the others have given up this rank, rank ", rank_,
                   " of the job: it was stopped or cut off for longer than ",
                   coordinator_.ranks.beat().timeout, " (COLL_SILENCE_TIMEOUT)")};
  }

  void become_evicted() {
    if (link_.is_connected()) link_.send(eviction_frame(rank_));
    is_evicted_ = true;
    link_.stop();
    coordinator_.ranks.retire();
    for (const auto& [id, history] : histories_.live()) fail_as_evicted(*history);
    acceptor_.refuse_all(eviction_error({}));
  }

  void fail_as_evicted(call_history& history) const {
    const int own = history.rank_of(rank_);
    if (history.members().size() > 1)
      history.fail(with_own_history(eviction_error({own}), history, own));
    history.set_announced();
  }

  /// A coordinator that has said nothing at all is stopped or cut off, and is why a call is late.
  void decide_alone(fault_report fault, clock::time_point since) {
    const std::shared_ptr<call_history> history = histories_.find(fault.communicator);
    if (!history || link_.is_coordinator() || link_.last_heard() > since) return;
    const int silent = history->rank_of(link_.coordinator());
    if (fault.code == errc::timeout && silent >= 0) fault.suspect = silent;
    fault.text += concat("\n  rank ", link_.coordinator(), " of the job (",
                         coordinator_.ranks.identify(link_.coordinator()),
                         ") does not answer: it is stopped or cut off");
    history->fail(with_own_history(fault.as_error(), *history, history->rank_of(rank_)));
    history->set_announced();
  }

  /// Another monitor has connected: to probe this one, to introduce itself on a channel, or to have
  /// this one as its coordinator.
  void on_greeting(const connection_ptr& caller, std::string_view frame) {
    greeting from;
    if (!from.parse(frame, network_.secret, rank_, members_.size())) return caller->close();
    if (from.channel == probe_channel) {
      if (!is_evicted_) caller->send(sign_of_life(network_));
    } else if (from.channel != 0) {
      introductions_.answer(from, *caller);
    } else if (coordinator_.ranks.is_retired()) {
      for (const std::string& each : coordinator_.faults.frames()) caller->send(each);
      for (const std::string& each : coordinator_.collector.diagnoses_for(from.caller))
        caller->send(each);
      const departure own = own_departure();
      caller->send(coordinator_.ranks.departures_frame(&own));
    } else {
      if (!exit_notice_.empty()) caller->send(exit_notice_);
      return coordinator_.attach(from.caller, caller);
    }
    // The caller hangs up: closing with unread input would discard the reply.
    caller->receive(longest_frame, nullptr, nullptr);
  }

  [[nodiscard]] departure own_departure() const {
    return {rank_, is_evicted_ && !leaving_ ? exit_kind::silent : exit_kind::left,
            histories_.final_histories()};
  }

  /// Tells the others that this rank is leaving, and waits a moment for them to hang up.
  void leave() {
    // The next coordinator would have to collect the histories again, and might leave in its turn.
    if (!is_evicted_ && coordinator_.collector.holds_diagnosis())
      return leave_timer_.set(std::chrono::milliseconds(10), [this] { leave(); });
    leaving_ = true;
    if (is_evicted_) return network_.io.stop();
    leave_timer_.set(leave_timeout, [this] { leave_again(); });
    link_.stop();
    const departure own = own_departure();
    link_.send(encode(topic::departures, std::vector{own}));
    coordinator_.ranks.resign(own, [this] {
      if (!link_.is_connected()) network_.io.stop();
    });
  }

  /// A rank whose connection was cut a moment ago would take this one for dead.
  void leave_again() {
    const bool any = coordinator_.ranks.renew_stuck();
    if (!link_.renew_if_stuck() && !any) return network_.io.stop();
    leave_timer_.set(leave_timeout, [this] { network_.io.stop(); });
  }

  network& network_;
  int rank_;
  bool warns_;
  member_table members_;
  coordinator<> coordinator_;
  coordinator_link<> link_;
  shrink_acceptor<> acceptor_;
  history_store<> histories_;
  link_watch<> links_{rank_, coordinator_.ranks.beat(), histories_,
                      [this](const std::string& frame) { tell_coordinator(frame); },
                      [this](const call_history& history, int peer) { report_cut(history, peer); }};
  introductions<> introductions_{network_, coordinator_.ranks};
  listener<> listener_;
  timer<> leave_timer_{network_.io};
  timer<> heartbeat_timer_{network_.io};
  wakeup_event<> stalled_{network_.io, [this] { pass_on_stalls(); }};
  int_map<std::uint64_t, pending_report> unanswered_;
  std::string exit_notice_;
  std::atomic<unsigned> exit_notices_posted_{};
  std::atomic<unsigned> exit_notices_sent_{};
  bool leaving_ = false;
  bool is_evicted_ = false;
  background_thread thread_;
};

}  // namespace coll::detail
