#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "../state/call_state.hpp"
#include "loans.cuh"
#include "rounds.cuh"
#include "schedule_table.cuh"
#include "step_list.cuh"

namespace coll::detail::device {

/// Where a table is in device memory, if it is too long to be a kernel's argument.
struct residence {
  const std::uint64_t* address = nullptr;
  std::uint64_t generation = 0;
};

/// A call's table, and all of its schedule but the buffers' addresses.
struct compiled_call {
  std::vector<std::uint64_t> words;
  kernel_schedule schedule{};
  residence resident;
};

/// Runs a call's policy on the host, checks its steps, and writes them as a table.
class table_builder {
 public:
  table_builder(const call_state& state, const policy_input& call, const kernel_context& context,
                const buffer_facts& facts)
      : state_(state),
        call_(call),
        context_(context),
        list_(call, context.rank),
        facts_(facts),
        is_uneven_(call.buffers.cut == cutting::pairs ||
                   (call.type.form.rules.uneven && call.cuts.slices(call.buffers) > 1)) {}

  compiled_call build() {
    const frame& buffers = call_.buffers;
    const slicing& cuts = call_.cuts;
    for (const listed_step& each : list_.steps) require(each.view().check_operands());
    rounds_ = cut_into_rounds(list_.steps, {call_.hosts, facts_.in_place}, call_.shape.ranks);
    loan_planner loans(call_, context_.rank, list_.steps, facts_);
    window_.begin(buffers, cuts, call_.shape.ranks, call_.hosts.order, context_.layers);

    kernel_schedule& schedule = made_.schedule;
    schedule.stride = cuts.stride;
    schedule.slices = static_cast<unsigned>(cuts.slices(buffers));
    schedule.is_uneven = is_uneven_;
    schedule.is_pairwise = buffers.cut == cutting::pairs;
    schedule.last = schedule.lead = write_slice(0, loans);
    if (!is_uneven_ && schedule.slices > 1 && buffers.bytes % cuts.stride != 0)
      schedule.last = write_slice((schedule.slices - 1) * cuts.stride, loans);
    if (buffers.init != nullptr) write_init();
    return std::move(made_);
  }

 private:
  void require(step_fault fault) const {
    if (fault != step_fault::none)
      state_.refuse(errc::invalid_argument, describe_policy_fault(fault));
  }

  /// Adds that many words to the table, and returns where they start.
  std::uint16_t extend(std::size_t words) {
    const std::size_t at = made_.words.size();
    if (at + words >= most_table_words) {
      state_.refuse(errc::invalid_argument,
                    concat("ran a policy of ", list_.steps.size(),
                           " steps, which is too long for a device call; their table must fit in ",
                           most_table_words * 8 / kibibyte, " KiB"));
    }
    made_.words.resize(at + words);
    return static_cast<std::uint16_t>(at);
  }

  /// An operand before its piece is known: a region, a peer or both; or else a place for packing.
  struct operand {
    const place* region;
    int peer = -1;
    int packing = -1;
  };

  /// The same operands in the order of the table.
  struct draft {
    std::vector<operand> sources;
    std::vector<operand> written;
    std::vector<operand> lent;
    table_step::action does;
    bool by_lines;
  };

  step_range write_slice(std::size_t done, loan_planner& loans) {
    window_.move_to(done);
    steps_.clear();
    in_rounds_ = 0;
    std::size_t index = 0;
    for (const std::size_t size : rounds_) {
      end_round();
      for (const std::size_t last = index + size; index < last; ++index) write_step(index, loans);
    }
    end_round();
    const step_range range{extend(steps_.size() * table_step::words), extend(0)};
    if (!steps_.empty())
      std::memcpy(&made_.words[range.first], steps_.data(), steps_.size() * sizeof(table_step));
    return range;
  }

  /// Makes a round of the latest steps that are in none.
  void end_round() {
    const std::span round = std::span(steps_).subspan(std::exchange(in_rounds_, steps_.size()));
    std::uint16_t ends = 0;
    for (table_step& each : round) {
      each.round_size = static_cast<std::uint16_t>(round.size());
      each.ends_at = std::exchange(ends, static_cast<std::uint16_t>(ends + each.operands));
    }
  }

  void write_step(std::size_t index, loan_planner& loans) {
    const listed_step& listed = list_.steps[index];
    const step verb = listed.view();
    const step_check found = verb.check(window_, call_.type.form.rules.reduces());
    require(found.fault);
    const geometry& sizes = context_.sizes;
    // Both ends of a message must choose alike, so this rests on what both know.
    const bool by_lines = verb.communicates() && sizes.all_direct && call_.type.may_use_lines &&
                          found.bytes <= sizes.line_bytes &&
                          (!is_uneven_ || call_.buffers.cut == cutting::pairs);
    draft made{{}, {}, {}, action_of(listed), by_lines};
    verb.sources.each([&](bool is_region, const place& each) {
      if (is_region) made.sources.push_back({&each});
      for (int member = each.first; !is_region && member < each.last; ++member)
        made.sources.push_back({nullptr, verb.among[member]});
    });
    verb.targets.each([&](bool is_region, const place& each) {
      if (is_region) made.written.push_back({&each});
    });
    listed.each_receiver([&](int peer) {
      const bool copies = made.does == table_step::action::copy;
      const bool may_lend = !by_lines && found.pieces == 1;
      const place* const region = may_lend ? loans.lent_by(index, peer, copies) : nullptr;
      (region != nullptr ? made.lent : made.written).push_back({region, peer});
    });

    std::vector<piece> pieces;
    for (int at = 0; std::ssize(pieces) < found.pieces; at += pieces.back().parts)
      pieces.push_back(verb.piece_at(window_, at));
    if (by_lines && found.pieces > 1) return write_packed(made, pieces, found.bytes);
    for (piece& each : pieces) each.bytes = is_uneven_ ? block_bytes(verb, each) : each.bytes;
    write(made, pieces);
  }

  /// A line may straddle two pieces. So the pieces of each source are first packed end to end, and
  /// those of the result are unpacked afterwards.
  void write_packed(draft made, const std::vector<piece>& pieces, std::size_t bytes) {
    using enum table_step::action;
    int packed = 0;
    end_round();
    for (operand& source : made.sources) {
      if (source.region == nullptr) continue;
      const bool scales = call_.type.scales && source.region->where == space::input;
      const operand region = std::exchange(source, {nullptr, -1, packed++});
      write({{region}, {source}, {}, scales ? fold : copy, false}, pieces);
    }
    end_round();
    const operand result{nullptr, -1, 0};
    draft unpacking{{result}, {}, {}, copy, false};
    std::erase_if(made.written, [&](const operand& each) {
      if (each.region != nullptr) unpacking.written.push_back(each);
      return each.region != nullptr;
    });
    if (!unpacking.written.empty()) made.written.push_back(result);
    write(made, {{0, 0, bytes}});
    end_round();
    if (!unpacking.written.empty()) write(unpacking, pieces);
    end_round();
  }

  void write(const draft& made, const std::vector<piece>& pieces) {
    const std::size_t operands = made.sources.size() + made.written.size() + made.lent.size();
    const auto narrow = [](std::size_t count) { return static_cast<std::uint16_t>(count); };
    steps_.push_back({extend(pieces.size() * (1 + operands)), narrow(pieces.size()),
                      narrow(made.sources.size()), narrow(made.written.size()), narrow(operands), 0,
                      0, made.does, made.by_lines});
    std::uint64_t* next = &made_.words[steps_.back().pieces_at];
    std::size_t passed = 0;
    for (const piece& each : pieces) {
      *next++ = each.bytes;
      for (const auto* side : {&made.sources, &made.written, &made.lent}) {
        for (const operand& one : *side) *next++ = word_for(one, each, passed);
      }
      passed += each.bytes;
    }
  }

  [[nodiscard]] table_step::action action_of(const listed_step& each) const {
    using enum table_step::action;
    if (each.divides) return fold_and_divide;
    const place_list sources = each.view().sources;
    if (sources.size() > 1 && call_.type.form.rules.reduces())
      return call_.type.averages && call_.type.plan_for(call_.shape).folds_once ? fold_and_divide
                                                                                : fold;
    bool reads_input = false;
    sources.each([&](bool, const place& source) { reads_input |= source.where == space::input; });
    return call_.type.scales && reads_input ? fold : copy;
  }

  /// One slice cannot show that blocks of different lengths are joined, so this compares them
  /// whole.
  [[nodiscard]] std::size_t block_bytes(const step& verb, const piece& within) const {
    const auto of = [&](const place& local) {
      return window_.block_bytes(local.select(within.at, within.at + within.parts));
    };
    const std::size_t bytes = of(verb.any_region());
    verb.each_region([&](const place& each) {
      if (of(each) != bytes) require(step_fault::unequal_lengths);
    });
    return bytes;
  }

  [[nodiscard]] std::uint64_t word_for(const operand& one, const piece& within,
                                       std::size_t passed) const {
    space where = space::peers;
    std::uint64_t offset = 0;
    if (one.packing >= 0) {
      where = space::scratch;
      offset = context_.sizes.packing_offset(static_cast<std::size_t>(one.packing)) + passed;
    } else if (one.region != nullptr) {
      where = one.region->where;
      const std::byte* const data = window_.find(*one.region, within.at, within.parts).data;
      offset = static_cast<std::uint64_t>(data - window_.start(where));
    }
    return table_operand::of(where, offset, one.peer).word;
  }

  void write_init() {
    const std::size_t element = call_.type.element;
    kernel_schedule& schedule = made_.schedule;
    schedule.init_at = extend(divide_up(element, 8));
    schedule.init_element = static_cast<unsigned>(element);
    schedule.init_bytes =
        static_cast<unsigned>(smaller(call_.buffers.bytes, call_.cuts.layer_bytes));
    std::memcpy(&made_.words[schedule.init_at], call_.buffers.init, element);
  }

  const call_state& state_;
  const policy_input& call_;
  const kernel_context& context_;
  step_list list_;
  buffer_facts facts_;
  bool is_uneven_;
  std::vector<std::size_t> rounds_;
  std::vector<table_step> steps_;  ///< Of the slice that is being written.
  std::size_t in_rounds_ = 0;      ///< How many of those have their round.
  slice window_{};
  compiled_call made_;
};

}  // namespace coll::detail::device
