#include "communicators.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <string>
#include <unordered_set>

#include <coll/collectives.hpp>
#include <detail/os/resource_limits.hpp>
#include <detail/state/call_state.hpp>

#include "layer.hpp"

namespace coll::mpi {
namespace {

/// A context's first calls open links, which takes as long as some hundreds of short calls. So
/// beyond the first few, contexts go only to communicators that have made that many.
constexpr std::size_t contexts_for_any = 64;
constexpr std::size_t contexts_for_busy = 256;
constexpr std::uint64_t calls_to_be_busy = 256;

struct finalize_call : detail::all_reduce_call {
  static constexpr detail::call_rules rules = all_reduce_call::rules.serving("finalize");
};

/// Over the closed contexts: a checksum that adds up to 0 over a host's ranks if their histories
/// are the same, and how many have failed.
std::atomic<std::uint64_t> closed_checksum{}, closed_failures{};

/// What the ranks of a communicator settle before it gets a context. They free communicators at
/// different times, and have different others.
struct agreement {
  /// `idle` is the id of the context that this rank would take over, or 0. One rank gives a
  /// `new_id`.
  agreement(MPI_Comm comm, std::int64_t idle, bool has_room, std::int64_t new_id) {
    // The greatest of -x is the least of x.
    std::array<std::int64_t, 4> most{idle, -idle, has_room ? 0 : 1, new_id};
    // At a communicator's first blocking collective, Intel MPI sets aside memory that can run out.
    MPI_Request agreeing = MPI_REQUEST_NULL;
    PMPI_Iallreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, comm, &agreeing);
    PMPI_Wait(&agreeing, MPI_STATUS_IGNORE);
    takes_over = idle != 0 && most[0] == -most[1];
    all_have_room = most[2] == 0;
    id = most[3];
  }

  bool takes_over;
  bool all_have_room;
  std::int64_t id;
};

std::size_t links_of(const context& each) {
  const auto is_near = [&](const context::place& at) { return at.host == each.own_place().host; };
  return static_cast<std::size_t>(std::ranges::count_if(each.places, is_near)) - 1;
}

}  // namespace

void let_mpi_progress() {
  int has_message = 0;
  PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, layer::running->host, &has_message, MPI_STATUS_IGNORE);
}

context::~context() { close(); }

void context::close() {
  if (across != MPI_COMM_NULL) PMPI_Comm_free(&across);
  if (!engine) return;
  const detail::call_history& history = engine->state().history();
  const std::uint64_t hash =
      history.calls() == 0 ? 0 : detail::mix(history.id(), history.recent().back().hash);
  closed_checksum +=
      engine->rank() == 0 ? hash * static_cast<std::uint64_t>(engine->size() - 1) : -hash;
  closed_failures += error_code != MPI_SUCCESS ? 1 : 0;
  engine.reset();
}

communicators::communicators(communicator connected, std::vector<int> host_of)
    : connected_(std::move(connected)), host_of_(std::move(host_of)) {
  std::vector<int> seen(host_of_.size());
  for (const int host : host_of_) number_in_job_.push_back(seen[static_cast<std::size_t>(host)]++);
  PMPI_Comm_group(MPI_COMM_WORLD, &world_group_);
  PMPI_Comm_create_keyval(&copy_attribute, &delete_attribute, &keyval_, nullptr);
  std::vector<int> all(host_of_.size());
  std::iota(all.begin(), all.end(), 0);
  world_.ranks = std::make_shared<const std::vector<int>>(std::move(all));
  PMPI_Comm_set_attr(MPI_COMM_WORLD, keyval_, new attachment{.through = {}, .ranks = world_.ranks});
  std::shared_ptr<context> made = describe(MPI_COMM_WORLD, world_.ranks);
  if (made->size == made->hosts) {
    world_.why_not = made->size == 1 ? outcome::one_rank : outcome::crosses_hosts;
    return;
  }
  made->id = 1;
  open(*made, "MPI_COMM_WORLD");
  world_.through = std::move(made);
}

communicators::~communicators() {
  PMPI_Group_free(&world_group_);
  PMPI_Comm_free_keyval(&keyval_);
}

void communicators::close_all_but_world() {
  // The communicators that the program has not freed still point to their contexts.
  for (const std::shared_ptr<context>& each : contexts_) each->close();
}

void communicators::check_last_calls(const char* where) const {
  detail::host_engine& world = *world_.through->engine;
  std::array<std::uint64_t, 2> sums{closed_checksum, closed_failures};
  const detail::arguments::side both{reinterpret_cast<std::byte*>(sums.data()), sums.size()};
  sum add;
  world.run({detail::host_form_of<finalize_call, automatic, std::uint64_t, sum>,
             {both, both},
             &add,
             {where, 0},
             world.timeout(),
             false});
  world.state().owner()->announce_close(world.state().history().id(), true);
  if (sums[0] == 0 || sums[1] != 0) return;
  throw error(
      errc::mismatch, {},
      "coll: ranks disagree on their last calls on a communicator other than MPI_COMM_WORLD, "
      "and none of them waited there; a barrier before it is freed will show which calls");
}

void communicators::count_call(MPI_Comm comm, attachment& own) {
  if (own.why_not != outcome::too_many_communicators) return;
  ++own.calls_without;
  if (own.calls_without >= calls_to_be_busy && std::has_single_bit(own.calls_without))
    attach(comm, own, contexts_for_busy);
}

int communicators::copy_attribute(MPI_Comm /*from*/, int /*keyval*/, void* /*state*/, void* old,
                                  void* copy, int* is_copied) {
  *static_cast<void**>(copy) =
      new attachment{.through = {}, .ranks = static_cast<attachment*>(old)->ranks};
  *is_copied = 1;
  return MPI_SUCCESS;
}

int communicators::delete_attribute(MPI_Comm comm, int /*keyval*/, void* value, void* /*state*/) {
  const std::unique_ptr<attachment> own(static_cast<attachment*>(value));
  layer* const running = layer::running;
  if (running == nullptr || !running->comms) return MPI_SUCCESS;
  communicators& all = *running->comms;
  const std::lock_guard lock(all.mutex_);
  all.attachments_.erase(comm);
  if (own->through) own->through->is_taken = false;
  return MPI_SUCCESS;
}

attachment& communicators::look_up(MPI_Comm comm) {
  if (comm == MPI_COMM_SELF) return self_;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = attachments_.find(comm); found != attachments_.end())
      return *found->second;
  }
  if (freeing_scope::covers(comm)) return freed_;
  attachment* own = nullptr;
  int has_one = 0;
  PMPI_Comm_get_attr(comm, keyval_, static_cast<void*>(&own), &has_one);
  if (has_one == 0) {
    own = new attachment;
    PMPI_Comm_set_attr(comm, keyval_, own);
  }
  own->why_not = find_obstacle(comm, *own);
  if (own->why_not == outcome::served) attach(comm, *own, contexts_for_any);
  const std::lock_guard lock(mutex_);
  return *(attachments_[comm] = own);
}

/// Every rank finds the same, by itself.
outcome communicators::find_obstacle(MPI_Comm comm, attachment& own) const {
  int is_inter = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  if (is_inter != 0) return outcome::intercommunicator;
  if (!own.ranks) own.ranks = members_of(comm);
  if (own.ranks->size() == 1) return outcome::one_rank;
  if (std::ranges::find(*own.ranks, MPI_UNDEFINED) != own.ranks->end()) return outcome::other_job;
  std::unordered_set<int> hosts;
  for (const int member : *own.ranks) {
    if (!hosts.insert(host_of_[static_cast<std::size_t>(member)]).second) return outcome::served;
  }
  return outcome::crosses_hosts;
}

void communicators::attach(MPI_Comm comm, attachment& own, std::size_t most_contexts) {
  const std::vector<int>& ranks = *own.ranks;
  context_list dropped;  // Freeing their communicators takes the lock.
  std::unique_lock lock(mutex_);
  const std::shared_ptr<context> idle = take_idle(ranks, dropped);
  const std::shared_ptr<context> fresh = idle ? nullptr : describe(comm, own.ranks);
  const bool has_room = idle || make_room(links_of(*fresh), most_contexts, dropped);
  const std::uint64_t unique =
      detail::mix(detail::mix(1, static_cast<std::uint64_t>(ranks[0])), ++ids_made_);
  lock.unlock();

  const bool names_it = (idle ? idle : fresh)->rank == 0;
  const agreement agreed(comm, idle ? idle->id : 0, has_room,
                         names_it ? static_cast<std::int64_t>(unique >> 1 | 2) : 0);
  if (agreed.takes_over) return void(own.through = idle);

  const std::lock_guard again(mutex_);
  std::erase(contexts_, idle);
  if (!agreed.all_have_room) return void(own.why_not = outcome::too_many_communicators);
  own.through = fresh ? fresh : describe(comm, own.ranks);
  own.through->id = agreed.id;
  own.through->is_taken = true;
  std::vector<int> sorted = ranks;
  std::ranges::sort(sorted);
  open(*own.through, detail::concat(detail::name_ranks(sorted), " of MPI_COMM_WORLD"));
  contexts_.push_back(own.through);
}

members communicators::members_of(MPI_Comm comm) const {
  MPI_Group group = MPI_GROUP_NULL;
  int size = 0;
  PMPI_Comm_group(comm, &group);
  PMPI_Group_size(group, &size);
  std::vector<int> own(static_cast<std::size_t>(size));
  std::iota(own.begin(), own.end(), 0);
  std::vector<int> ranks(own.size());
  PMPI_Group_translate_ranks(group, size, own.data(), world_group_, ranks.data());
  PMPI_Group_free(&group);
  return std::make_shared<const std::vector<int>>(std::move(ranks));
}

std::shared_ptr<context> communicators::describe(MPI_Comm comm, members ranks) const {
  auto made = std::make_shared<context>();
  PMPI_Comm_rank(comm, &made->rank);
  made->size = static_cast<int>(ranks->size());
  std::map<int, context::place> next;  // By the host's label.
  for (const int member : *ranks) {
    const int label = host_of_[static_cast<std::size_t>(member)];
    context::place& at =
        next.try_emplace(label, context::place{static_cast<int>(next.size()), 0}).first->second;
    made->is_blocked &= at.local == 0 || made->places.back().host == at.host;
    made->places.push_back(at);
    ++at.local;
  }
  made->hosts = static_cast<int>(next.size());
  for (const auto& [label, end] : next) made->is_regular &= end.local * made->hosts == made->size;
  made->ranks = std::move(ranks);
  return made;
}

std::shared_ptr<context> communicators::take_idle(const std::vector<int>& ranks,
                                                  context_list& dropped) {
  std::erase_if(contexts_, [&](const std::shared_ptr<context>& each) {
    if (each->is_taken || each->engine->state().history().failure() == nullptr) return false;
    dropped.push_back(each);
    return true;
  });
  for (const std::shared_ptr<context>& each : contexts_) {
    if (each->is_taken || *each->ranks != ranks) continue;
    each->is_taken = true;
    return each;
  }
  return nullptr;
}

/// Each link holds a descriptor, and three quarters of those are left to the program.
bool communicators::make_room(std::size_t links, std::size_t most_contexts, context_list& dropped) {
  for (;;) {
    if (contexts_.size() < most_contexts) {
      std::size_t total = links;
      for (const std::shared_ptr<context>& each : contexts_)
        total += static_cast<std::size_t>(each->engine->size()) - 1;
      if (total <= detail::descriptor_limit() / 4) return true;
    }
    const auto idle = std::ranges::find(contexts_, false, &context::is_taken);
    if (idle == contexts_.end()) return false;
    dropped.push_back(*idle);
    contexts_.erase(idle);
  }
}

void communicators::open(context& made, std::string name) const {
  detail::identity own{static_cast<std::uint64_t>(made.id), std::move(name), {}};
  for (std::size_t rank = 0; rank < made.places.size(); ++rank) {
    if (made.places[rank].host != made.own_place().host) continue;
    own.members.push_back(number_in_job_[static_cast<std::size_t>((*made.ranks)[rank])]);
  }
  made.engine = detail::access::context(connected_).make_part(std::move(own));
  made.engine->state().set_progress(&let_mpi_progress);
  made.counts.resize(4 * made.places.size());
}

}  // namespace coll::mpi
