#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "../../coll/error.hpp"
#include "../../coll/request.hpp"
#include "../base/immovable.hpp"
#include "../base/text.hpp"
#include "../call/call_form.hpp"
#include "../call/p2p_message.hpp"
#include "../schedule/step.hpp"

// The line between what is compiled for each call, which is its policy and its reduction loop, and
// what is compiled once, with `connect`. It keeps a file that only makes calls quick to compile.
namespace coll::detail {

class call_state;
class memory_source;
struct identity;
struct tuning_table;

/// A stretch of some sources, to be folded left to right into `out`, which may be any one of them.
struct fold_task {
  const std::byte* const* sources;
  std::size_t source_count;
  std::size_t offset;  ///< Of the stretch, in the sources and in `out`.
  std::size_t bytes;
  std::byte* out;
  void* op;
  int divisor;  ///< For `avg`, which is divided before it is rounded.
  std::byte* workspace;
};

/// A call's element type and operator.
struct reducer {
  void (*fold)(const fold_task&) = nullptr;  ///< Null if there is no operator.
  /// The same for two whole sources and two targets, which may be one. Null for `avg` too.
  void (*combine)(const std::byte* left, const std::byte* right, std::byte* out, std::byte* copy,
                  std::size_t bytes, void* op) = nullptr;
  std::size_t block_bytes = 0;  ///< The longest stretch.
  std::size_t workspace_bytes = 0;
  bool averages = false;
};

struct host_form {
  const call_form& form;
  plan (*plan_for)(const call_shape&);
  void (*policy)(verbs<step_sink>&);
  reducer with;
  /// If not null, it is called with the operator once the call is on record.
  void (*prepare)(void* op) = nullptr;
};

struct host_call {
  const host_form& type;
  const arguments& given;
  void* op;
  call_site where;
  seconds timeout;
  bool queued;  ///< It has its turn: the queue is running it, or it has taken one.
};

/// A collective that waits its turn.
class deferred_call : immovable {
 public:
  virtual ~deferred_call() = default;

  virtual void run() = 0;
};

/// A host communicator.
class host_engine : immovable {
 public:
  virtual ~host_engine() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] seconds timeout() const { return timeout_; }
  [[nodiscard]] virtual call_state& state() = 0;
  /// The job's memory for `shared_allocator`.
  [[nodiscard]] virtual std::shared_ptr<memory_source> heap() const = 0;

  /// Records a call's signature, checks its arguments and runs its policy.
  virtual void run(const host_call& call) = 0;
  virtual request defer(std::unique_ptr<deferred_call> call) = 0;
  /// For callers on several threads that order their calls by a lock, and let it go while a call
  /// runs. Hold that lock for this and for defer(). If it returns true, nothing is queued or
  /// running: run() a `queued` call, and then end_turn(). Calls that are deferred meanwhile wait
  /// for that.
  [[nodiscard]] virtual bool try_take_turn() = 0;
  virtual void end_turn() = 0;
  /// A send, a receive or both. Either may be absent. For wildcards, a larger buffer or a probe,
  /// make `incoming` with receive_matching() or probe_matching(). Returns what that found.
  virtual message_status exchange(const p2p_message& outgoing, const p2p_message& incoming,
                                  seconds timeout) = 0;
  virtual request start_exchange(const p2p_message& outgoing, const p2p_message& incoming,
                                 seconds timeout) = 0;
  /// A probe that does not wait. Empty if there is no such message yet.
  virtual std::optional<message_status> try_probe(const p2p_message& probe) = 0;

  /// Fails the communicator with "rank N <what>", in the call shown or else the latest; and throws.
  [[noreturn]] virtual void refuse(errc code, std::string_view what, const call* shown) = 0;

  /// A communicator whose members have agreed on it already.
  [[nodiscard]] virtual std::unique_ptr<host_engine> make_part(identity own) const = 0;
  /// A communicator of the same ranks, for the library's own messages. An error on either fails
  /// both. Every rank must call it right after the same collective.
  [[nodiscard]] virtual std::unique_ptr<host_engine> duplicate_for(std::string_view purpose) = 0;
  /// For coll-bench: uses another tuning table, or none, and forgets the cached schedules. No call
  /// may be running.
  virtual void retune(std::shared_ptr<const tuning_table> table) = 0;

  // As on `communicator`.
  virtual std::unique_ptr<host_engine> split(int color, int key, call_site where) = 0;
  virtual std::unique_ptr<host_engine> split_by_host(call_site where) = 0;
  virtual std::unique_ptr<host_engine> shrink() = 0;
  virtual void abort(std::string_view why) = 0;
  virtual void close(call_site where) = 0;

 protected:
  int rank_ = 0;
  int size_ = 1;
  seconds timeout_{};
};

}  // namespace coll::detail
