#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fault_collector.hpp"
#include "membership.hpp"
#include "shrink_proposer.hpp"

namespace coll::detail {

/// The monitor's second role, which the lowest rank still present plays for the whole job. Every
/// rank has one of these, since any may have to take over. Until other ranks attach to it, it only
/// keeps track of departures and recent faults.
template <class = void>
struct coordinator {
  /// `to_self` takes the frames that are addressed to this coordinator's own rank.
  coordinator(asio::io_context& io, int rank, const member_table& members, frame_handler to_self)
      : ranks(
            rank, members,
            {std::move(to_self), [this](int from, std::string_view frame) { receive(from, frame); },
             [this](int gone) {
               collector.stop_waiting_for(gone);
               shrinks.stop_waiting_for(gone);
             }}),
        collector(io, ranks, faults, shrinks) {}

  void attach(int rank, const connection_ptr& socket) {
    if (!ranks.attach(rank, socket)) return;
    for (const std::string& frame : faults.frames()) socket->send(frame);
    catch_up(rank);
  }

  /// Brings a rank up to date that has only now come under this coordinator.
  void catch_up(int rank) {
    collector.catch_up(rank);
    shrinks.catch_up(rank);
  }

  void receive(int rank, std::string_view frame) {
    wire_reader read(frame);
    topic about{};
    if (!read(about)) return;
    if (std::vector<departure> gone; about == topic::departures && read(gone)) {
      // A rank that is silent to one listener may not be to another.
      for (const departure& each : gone) {
        if (each.how != exit_kind::silent) ranks.record(each);
      }
    }
    if (ranks.is_retired()) return;
    rank_list listed;
    rank_history history;
    if (stall stuck; about == topic::stall && read(stuck, listed)) {
      collector.on_stall(rank, stuck, listed);
    } else if (fault_report fault; about == topic::fault_report && read(fault, listed)) {
      collector.on_report(fault, listed);
    } else if (about == topic::rank_history && read(history)) {
      collector.on_history(rank, history);
    } else if (about == topic::hashes && read(history)) {
      collector.on_hashes(rank, history);
    } else if (shrink_vote vote; about == topic::shrink_vote && read(vote)) {
      shrinks.on_vote(rank, vote);
    } else if (departure notice; about == topic::exit_notice && read(notice)) {
      ranks.accept_exit_notice(notice);
    } else if (fault_notice news; about == topic::fault_notice && read(news)) {
      faults.add(news);
    } else if (link_query query; about == topic::link_query && read(query)) {
      // A writer that has gone owes the end of its link, if no more.
      const bool goes_back =
          query.is_confirmed || (query.awaits_end && ranks.is_gone(query.writer));
      ranks.tell({goes_back ? query.reader : query.writer}, std::string(frame));
    } else if (exit_kind how{}; about == topic::losses && read(how, listed)) {
      // Either the sender has been evicted, or it has evicted this rank.
      if (listed.members(ranks.size()) == std::vector{rank}) return ranks.record({rank, how, {}});
      ranks.tell({ranks.rank()}, eviction_frame(ranks.rank()));
    }
  }

  membership<> ranks;
  recent_faults<> faults;
  shrink_proposer<> shrinks{ranks};
  fault_collector<> collector;
};

}  // namespace coll::detail
