#include "call.hpp"

#include <array>
#include <bit>

#include <coll/collectives.hpp>
#include <detail/call/signing.hpp>

#include "errors.hpp"

namespace coll::mpi {
namespace {

struct vote_call : detail::all_reduce_call {
  static constexpr detail::call_rules rules = all_reduce_call::rules.serving("vote");
};

}  // namespace

outcome call::vote(const detail::host_form& form, const detail::arguments& given,
                   ballot& own) const {
  record(form, given);
  // With gaps, there is no telling from one address where the data is.
  const bool on_device =
      layer_.has_devices &&
      (own.has_gaps || layer_.is_device_memory(own.input) || layer_.is_device_memory(own.output));
  // Four numbers fit in a message's first cache line. The greatest of -x is the least of x.
  constexpr std::int64_t gaps = 1, device = 2;
  const auto operand = static_cast<std::int64_t>(own.element) * (own.commutes ? 1 : -1);
  std::array<std::int64_t, 4> most{static_cast<std::int64_t>(own.bytes), operand, -operand,
                                   on_device      ? device
                                   : own.has_gaps ? gaps
                                                  : 0};
  share_greatest(most);
  const auto [bytes, greatest_operand, least_operand_negated, obstacle] = most;
  own.bytes = static_cast<std::size_t>(bytes);
  if (obstacle == device) return outcome::device_buffer;
  if (obstacle == gaps || greatest_operand != -least_operand_negated)
    return outcome::datatype_with_gaps;
  return outcome::served;
}

outcome call::choose_by_vote(compiled::collective which, const detail::host_form& form,
                             const detail::arguments& given, const ballot& known) {
  const bool all_know_length = form.form.rules.cut != detail::cutting::pairs;
  standing_choice& standing =
      on.choices[{which, all_know_length ? static_cast<int>(std::bit_width(known.bytes)) : 0}];
  if (const std::optional<outcome> chosen = standing.use()) {
    if (*chosen != outcome::served) record(form, given);
    return *chosen;
  }
  ballot own = known;
  outcome chosen = vote(form, given, own);
  if (chosen != outcome::device_buffer && own.bytes < shortest_raced) {
    chosen = outcome::served;
  } else if (chosen == outcome::served) {
    chosen = choose_faster(which, own.bytes);
  }
  const bool is_on_trial = trial_time_ != nullptr;
  if (!is_on_trial && !may_be_on_device()) standing.renew(chosen);
  return chosen;
}

void call::record(const detail::host_form& form, const detail::arguments& given) const {
  detail::call_state& state = on.engine->state();
  const call_shape shape = detail::shape_of(state, form.form, given, false);
  const detail::call_scope recorded(state, detail::sign(form.form, shape, given, {where_, 0}));
}

outcome call::choose_faster(compiled::collective which, std::size_t bytes) {
  race& own =
      on.races.try_emplace({which, static_cast<int>(std::bit_width(bytes))}, bytes).first->second;
  if (own.has_all_times()) {
    share_greatest(own.times());
    own.decide();
  }
  if (own.is_decided()) return own.take_winner(on.is_whole() ? standing_choice::longest + 1 : 1);
  if (!on.is_whole()) check(PMPI_Barrier(comm_));  // On one host, the ranks have just voted.
  const outcome turn = own.start_trial();
  trial_time_ = &own.time_of_trial();
  trial_start_ = clock::now();
  return turn;
}

MPI_Comm call::across() const {
  if (on.across == MPI_COMM_NULL) [[unlikely]] {
    check(PMPI_Comm_split(comm_, on.own_place().local, on.own_place().host, &on.across));
    PMPI_Comm_set_errhandler(on.across, MPI_ERRORS_RETURN);
  }
  return on.across;
}

void call::share_greatest(std::span<std::int64_t> numbers) const {
  if (!on.is_whole()) {
    return check(PMPI_Allreduce(MPI_IN_PLACE, numbers.data(), static_cast<int>(numbers.size()),
                                MPI_INT64_T, MPI_MAX, comm_));
  }
  const detail::arguments::side all{reinterpret_cast<std::byte*>(numbers.data()), numbers.size()};
  run(detail::host_form_of<vote_call, automatic, std::int64_t, coll::max>, {all, all});
}

}  // namespace coll::mpi
