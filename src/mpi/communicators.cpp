#include "communicators.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <string>

#include <coll/collectives.hpp>
#include <detail/os/resource_limits.hpp>
#include <detail/state/call_state.hpp>

#include "layer.hpp"

namespace coll::mpi {
namespace {

/// A channel's first calls open links, which takes as long as some hundreds of short calls. So
/// beyond the first few, channels go only to communicators that have made that many.
constexpr std::size_t channels_for_any = 64;
constexpr std::size_t channels_for_busy = 256;
constexpr std::uint64_t calls_to_be_busy = 256;

/// MPI moves the program's own messages only while it is being called.
void let_mpi_progress() {
  int has_message = 0;
  PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, layer::running->host, &has_message, MPI_STATUS_IGNORE);
}

struct finalize_call : detail::barrier_call {
  static constexpr detail::call_rules rules = barrier_call::rules.serving("finalize");
};

std::size_t links_of(const channel& each) {
  const auto is_near = [&](const channel::place& at) { return at.host == each.own_place().host; };
  return static_cast<std::size_t>(std::ranges::count_if(each.places, is_near)) - 1;
}

}  // namespace

channel::~channel() {
  if (across != MPI_COMM_NULL) PMPI_Comm_free(&across);
}

void channel::check_last_calls(const char* where) const {
  engine->run({detail::host_form_of<finalize_call, butterfly, std::byte, detail::no_operator>,
               {},
               nullptr,
               {where, 0},
               engine->timeout(),
               false});
  engine->state().owner()->announce_close(engine->state().history().id(), true);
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
  std::shared_ptr<channel> made = describe(MPI_COMM_WORLD, world_.ranks);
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
  // The communicators that the program has not freed still point to their channels.
  for (const std::shared_ptr<channel>& each : channels_) {
    each->engine.reset();
    if (each->across != MPI_COMM_NULL) PMPI_Comm_free(&each->across);
  }
}

void communicators::count_call(MPI_Comm comm, attachment& own) {
  if (own.why_not != outcome::too_many_communicators) return;
  if (++own.calls_without >= calls_to_be_busy && std::has_single_bit(own.calls_without))
    attach(comm, own, channels_for_busy);
}

int communicators::copy_attribute(MPI_Comm /*from*/, int /*keyval*/, void* /*state*/, void* old,
                                  void* copy, int* is_copied) {
  *static_cast<void**>(copy) =
      new attachment{.through = {}, .ranks = static_cast<attachment*>(old)->ranks};
  *is_copied = 1;
  return MPI_SUCCESS;
}

int communicators::delete_attribute(MPI_Comm /*comm*/, int /*keyval*/, void* value,
                                    void* /*state*/) {
  const std::unique_ptr<attachment> own(static_cast<attachment*>(value));
  layer* const running = layer::running;
  if (own->through && running != nullptr && running->comms) {
    const std::lock_guard lock(running->comms->mutex_);
    own->through->is_taken = false;
  }
  return MPI_SUCCESS;
}

attachment& communicators::look_up(MPI_Comm comm) {
  attachment* own = nullptr;
  int has_one = 0;
  PMPI_Comm_get_attr(comm, keyval_, static_cast<void*>(&own), &has_one);
  if (has_one == 0) {
    own = new attachment;
    PMPI_Comm_set_attr(comm, keyval_, own);
  }
  if (!own->through && own->why_not == outcome::served) [[unlikely]] {
    attach(comm, *own, channels_for_any);
  }
  return *own;
}

void communicators::attach(MPI_Comm comm, attachment& own, std::size_t most_channels) {
  int is_inter = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  if (is_inter != 0) return void(own.why_not = outcome::intercommunicator);
  if (!own.ranks) own.ranks = members_of(comm);
  const std::vector<int>& ranks = *own.ranks;
  if (ranks.size() == 1) return void(own.why_not = outcome::one_rank);
  if (std::ranges::find(ranks, MPI_UNDEFINED) != ranks.end())
    return void(own.why_not = outcome::other_job);

  std::unique_lock lock(mutex_);
  const std::shared_ptr<channel> idle = take_idle(ranks);
  const std::shared_ptr<channel> fresh = idle ? nullptr : describe(comm, own.ranks);
  const channel& shape = idle ? *idle : *fresh;
  if (shape.size == shape.hosts) return void(own.why_not = outcome::crosses_hosts);
  const bool has_room = idle || make_room(links_of(shape), most_channels);
  const std::uint64_t unique =
      detail::mix(detail::mix(1, static_cast<std::uint64_t>(ranks[0])), ++ids_made_);
  lock.unlock();

  // Ranks free communicators at different times, and have different others, so they must agree.
  const std::int64_t offer = idle ? idle->id : 0;
  std::array<std::int64_t, 4> most{
      offer, -offer, has_room ? 0 : 1,
      shape.rank == 0 ? static_cast<std::int64_t>(unique >> 1 | 2) : 0};
  // At a communicator's first blocking collective, Intel MPI sets aside memory that can run out.
  MPI_Request agreeing = MPI_REQUEST_NULL;
  PMPI_Iallreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, comm, &agreeing);
  PMPI_Wait(&agreeing, MPI_STATUS_IGNORE);
  const auto [greatest_offer, least_offer_negated, lacks_room, id] = most;

  lock.lock();
  if (idle && greatest_offer == -least_offer_negated) return void(own.through = idle);
  std::erase(channels_, idle);
  if (lacks_room != 0) return void(own.why_not = outcome::too_many_communicators);
  own.through = fresh ? fresh : describe(comm, own.ranks);
  own.through->id = id;
  own.through->is_taken = true;
  std::vector<int> sorted = ranks;
  std::ranges::sort(sorted);
  open(*own.through, detail::concat(detail::name_ranks(sorted), " of MPI_COMM_WORLD"));
  channels_.push_back(own.through);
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

std::shared_ptr<channel> communicators::describe(MPI_Comm comm, members ranks) const {
  auto made = std::make_shared<channel>();
  PMPI_Comm_rank(comm, &made->rank);
  made->size = static_cast<int>(ranks->size());
  std::map<int, channel::place> next;  // By the host's label.
  for (const int member : *ranks) {
    const int label = host_of_[static_cast<std::size_t>(member)];
    channel::place& at =
        next.try_emplace(label, channel::place{static_cast<int>(next.size()), 0}).first->second;
    made->is_blocked &= at.local == 0 || made->places.back().host == at.host;
    made->places.push_back(at);
    ++at.local;
  }
  made->hosts = static_cast<int>(next.size());
  for (const auto& [label, end] : next) made->is_regular &= end.local * made->hosts == made->size;
  made->ranks = std::move(ranks);
  return made;
}

std::shared_ptr<channel> communicators::take_idle(const std::vector<int>& ranks) {
  std::erase_if(channels_, [](const std::shared_ptr<channel>& each) {
    return !each->is_taken && each->engine->state().history().failure() != nullptr;
  });
  for (const std::shared_ptr<channel>& each : channels_) {
    if (each->is_taken || *each->ranks != ranks) continue;
    each->is_taken = true;
    return each;
  }
  return nullptr;
}

/// Each link holds a descriptor, and three quarters of those are left to the program.
bool communicators::make_room(std::size_t links, std::size_t most_channels) {
  for (;;) {
    if (channels_.size() < most_channels) {
      std::size_t total = links;
      for (const std::shared_ptr<channel>& each : channels_)
        total += static_cast<std::size_t>(each->engine->size()) - 1;
      if (total <= detail::descriptor_limit() / 4) return true;
    }
    const auto idle = std::ranges::find(channels_, false, &channel::is_taken);
    if (idle == channels_.end()) return false;
    channels_.erase(idle);
  }
}

void communicators::open(channel& made, std::string name) const {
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
