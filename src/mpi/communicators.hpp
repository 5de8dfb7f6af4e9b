#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include <coll/communicator.hpp>
#include <table/names.hpp>

#include "outcome.hpp"
#include "race.hpp"

// Gives MPI's communicators coll's. A host here is the ranks that coll has connected to one
// another, which over RDMA is all of them.
namespace coll::mpi {

/// A communicator's ranks, by their numbers in MPI_COMM_WORLD.
using members = std::shared_ptr<const std::vector<int>>;

/// What serves one MPI communicator at a time. When that is freed, the next one with the same
/// members takes it over, with its links open.
struct context : detail::immovable {
  struct place {
    int host;   ///< Hosts are numbered in the order of their first ranks.
    int local;  ///< Among the ranks of that host.
  };

  ~context();

  [[nodiscard]] bool is_whole() const { return hosts == 1; }
  [[nodiscard]] const place& own_place() const { return places[static_cast<std::size_t>(rank)]; }
  /// Ends its links, and adds its history to what check_last_calls() compares.
  void close();

  std::unique_ptr<detail::host_engine> engine;  ///< Of the members on this host.
  int rank = 0;
  int size = 0;
  int hosts = 0;
  bool is_regular = true;  ///< The hosts have as many ranks each.
  bool is_blocked = true;  ///< Each host's ranks are consecutive.
  std::vector<place> places;
  members ranks;
  std::int64_t id = 0;
  /// The ranks with this one's `local`, in the order of the hosts. It is made when first needed.
  MPI_Comm across = MPI_COMM_NULL;
  int error_code = MPI_SUCCESS;  ///< Set once the engine's error has been reported.
  /// By the number of bits in a call's length.
  std::map<std::pair<compiled::collective, int>, race> races;
  /// Likewise; or under 0, where only some ranks know the length.
  std::map<std::pair<compiled::collective, int>, standing_choice> choices;
  std::vector<std::size_t> counts;  ///< Room for four lists of `size`.
  unsigned calls = 0;
  bool is_taken = false;
};

/// The attribute that each MPI communicator carries.
struct attachment {
  std::shared_ptr<context> through;
  outcome why_not = outcome::served;  ///< If it has no context.
  members ranks;
  std::uint64_t calls_without = 0;
};

/// MPI moves the program's own messages only while it is being called.
void let_mpi_progress();

class communicators : detail::immovable {
 public:
  /// Lasts while this thread frees a communicator, whose attributes' callbacks may still use it.
  class freeing_scope : detail::immovable {
   public:
    explicit freeing_scope(MPI_Comm comm) : comm_(comm), outer_(std::exchange(innermost, this)) {}
    ~freeing_scope() { innermost = outer_; }

    static bool covers(MPI_Comm comm) {
      const freeing_scope* scope = innermost;
      while (scope != nullptr && scope->comm_ != comm) scope = scope->outer_;
      return scope != nullptr;
    }

   private:
    static inline thread_local const freeing_scope* innermost = nullptr;
    MPI_Comm comm_;
    const freeing_scope* outer_;
  };

  /// `host_of` has, for each rank of the world, a label that it shares with those in `connected`.
  communicators(communicator connected, std::vector<int> host_of);
  ~communicators();

  /// Collective the first time, and so best called where a communicator is made.
  attachment& find(MPI_Comm comm) { return comm == MPI_COMM_WORLD ? world_ : look_up(comm); }
  /// Counts a call on a communicator that has no context. If it proves busy, it asks again.
  void count_call(MPI_Comm comm, attachment& own);
  /// For MPI_Finalize. A rank that still waits for this one on any of them gets an error.
  void close_all_but_world();
  /// After that. Throws coll::error unless the host's ranks have all made the same calls, on every
  /// communicator: a rank such as a broadcast's root may not have learned of a mismatch.
  void check_last_calls(const char* where) const;

 private:
  using context_list = std::vector<std::shared_ptr<context>>;

  static int copy_attribute(MPI_Comm from, int keyval, void* state, void* old, void* copy,
                            int* is_copied);
  static int delete_attribute(MPI_Comm comm, int keyval, void* value, void* state);

  attachment& look_up(MPI_Comm comm);
  void attach(MPI_Comm comm, attachment& own, std::size_t most_contexts);
  [[nodiscard]] outcome find_obstacle(MPI_Comm comm, attachment& own) const;
  [[nodiscard]] members members_of(MPI_Comm comm) const;
  [[nodiscard]] std::shared_ptr<context> describe(MPI_Comm comm, members ranks) const;
  std::shared_ptr<context> take_idle(const std::vector<int>& ranks, context_list& dropped);
  bool make_room(std::size_t links, std::size_t most_contexts, context_list& dropped);
  void open(context& made, std::string name) const;

  communicator connected_;
  std::vector<int> host_of_;
  std::vector<int> number_in_job_;  ///< For each rank of the world, in its host's job.
  MPI_Group world_group_ = MPI_GROUP_NULL;
  int keyval_ = MPI_KEYVAL_INVALID;
  attachment world_;
  attachment self_{.through = {}, .why_not = outcome::one_rank, .ranks = {}};
  attachment freed_{.through = {}, .why_not = outcome::being_freed, .ranks = {}};
  std::mutex mutex_;       ///< Guards the rest, and each context's `is_taken`.
  context_list contexts_;  ///< The oldest first, without the world's.
  /// MPICH's own list of attributes cannot be searched while a communicator is being freed.
  std::unordered_map<MPI_Comm, attachment*> attachments_;
  std::uint64_t ids_made_ = 0;
};

}  // namespace coll::mpi
