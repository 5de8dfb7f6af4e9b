#pragma once

#include <cstddef>
#include <vector>

#include "schedule_table.cuh"
#include "step_list.cuh"

namespace coll::detail::device {

/// Cuts a rank's steps into rounds, each a run of steps that may go on at the same time. A step
/// then waits for nothing that it would not wait for in the policy's order, so this adds no
/// deadlock.
///
/// Returns the number of steps in each round.
inline std::vector<std::size_t> cut_into_rounds(const std::vector<listed_step>& steps,
                                                const part_numbers& parts, int ranks) {
  // The last round, counted from 1, that used each part or link.
  std::vector<std::size_t> read_in(parts.count());
  std::vector<std::size_t> written_in(parts.count());
  std::vector<std::size_t> linked_in(2 * static_cast<std::size_t>(ranks));
  std::size_t received_in = 0;
  std::size_t only_sent_in = 0;
  std::vector<std::size_t> sizes;
  int operands = 0;

  for (const listed_step& each : steps) {
    const step verb = each.view();
    const auto each_link = [&](const auto& use) {
      each.each_sender(
          [&](int peer) { use(linked_in[static_cast<std::size_t>(link_from(peer))]); });
      each.each_receiver(
          [&](int peer) { use(linked_in[static_cast<std::size_t>(link_to(peer))]); });
    };
    bool receives = false;
    each.each_sender([&](int) { receives = true; });
    const bool only_sends = !receives && verb.communicates();
    const int own = verb.sources.size() + verb.targets.size();

    // A receive would leave its warps idle while the sends beside it lacked them.
    const std::size_t round = sizes.size();
    bool is_apart = round != 0 && operands + own <= int{round_capacity} &&
                    !(receives && only_sent_in == round) && !(only_sends && received_in == round);
    each_link([&](std::size_t last) { is_apart &= last != round; });
    parts.each_in(verb.sources, [&](std::size_t part) { is_apart &= written_in[part] != round; });
    parts.each_in(verb.targets, [&](std::size_t part) {
      is_apart &= written_in[part] != round && read_in[part] != round;
    });
    if (!is_apart) {
      sizes.push_back(0);
      operands = 0;
    }

    ++sizes.back();
    operands += own;
    if (receives) received_in = sizes.size();
    if (only_sends) only_sent_in = sizes.size();
    each_link([&](std::size_t& last) { last = sizes.size(); });
    parts.each_in(verb.sources, [&](std::size_t part) { read_in[part] = sizes.size(); });
    parts.each_in(verb.targets, [&](std::size_t part) { written_in[part] = sizes.size(); });
  }
  return sizes;
}

}  // namespace coll::detail::device
