#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "../../coll/operators.hpp"
#include "../../coll/policies/reduce_scatter.hpp"
#include "../base/immovable.hpp"
#include "engine.hpp"
#include "executor.hpp"

// The exchange in which receivers do not know their senders, without its types.
namespace coll::detail {

/// A block for one rank. Its count is in elements.
struct sparse_block {
  int peer;
  std::byte* data;
  std::size_t count;
};

/// Where the blocks that come are put.
class sparse_sink : immovable {
 public:
  virtual ~sparse_sink() = default;

  /// Room for a block, which must stay in its place until the exchange ends. One sender's blocks
  /// come in its order. It throws if there is no memory.
  virtual std::byte* make_room(int source, std::size_t count) = 0;
};

/// The exchange for one element type. It must outlive the job, since calls are recorded by address.
///
/// A reduce-scatter tells each rank how many blocks it will get, and it then probes for that many.
/// So a rank has links only to its partners and to O(log n) others. No rank can finish the next
/// exchange's reduce-scatter, and send its blocks, until all have finished this exchange. That
/// keeps successive exchanges apart.
template <class Count = std::uint32_t>
class sparse_exchange {
 public:
  /// `message` is the element type's kind for a send or a receive.
  constexpr explicit sparse_exchange(const call_kind& message) : block_(message) {
    block_.collective = "sparse_all_to_all";
    form_.kind = hashed({.collective = block_.collective,
                         .type = block_.type,
                         .element_size = block_.element_size});
  }
  sparse_exchange(const sparse_exchange&) = delete;
  sparse_exchange& operator=(const sparse_exchange&) = delete;
  ~sparse_exchange() = default;

  void run(host_engine& engine, std::span<const sparse_block> blocks, sparse_sink& sink,
           seconds timeout, call_site where) const {
    const Count expected = count_incoming(engine, blocks, timeout, where);
    std::vector<request> requests;
    for (const sparse_block& each : blocks)
      requests.push_back(engine.start_exchange(message_of(each, where), {}, timeout));
    p2p_message probe = probe_matching(any_source, 0, where);
    probe.made.kind = &block_;
    probe.made.digest |= p2p_flag::internal;
    for (Count block = 0; block < expected; ++block) {
      const message_status next = engine.exchange({}, probe, timeout);
      const sparse_block room{next.source, make_room(engine, sink, next), next.count};
      requests.push_back(engine.start_exchange({}, message_of(room, where), timeout));
    }
    wait_all(requests);
  }

 private:
  static constexpr const host_form& plain() {
    return host_form_of<reduce_scatter_call, butterfly, Count, sum>;
  }

  Count count_incoming(host_engine& engine, std::span<const sparse_block> blocks, seconds timeout,
                       call_site where) const {
    const call shown{.kind = &form_.kind, .line = where.line, .file = where.file};
    std::vector<Count> outgoing(static_cast<std::size_t>(engine.size()));
    for (const sparse_block& each : blocks) {
      if (each.peer == no_rank) continue;
      if (each.peer < 0 || each.peer >= engine.size()) {
        engine.refuse(errc::invalid_argument,
                      concat("passed destination ", each.peer, "; the ranks are 0 to ",
                             engine.size() - 1, ", and coll::no_rank is ", no_rank),
                      &shown);
      }
      if (each.data == nullptr && each.count != 0)
        engine.refuse(errc::invalid_argument, "passed a null buffer that is not empty", &shown);
      ++outgoing[static_cast<std::size_t>(each.peer)];
    }
    Count incoming = 0;
    sum add;
    const arguments given{{reinterpret_cast<std::byte*>(outgoing.data()), outgoing.size()},
                          {reinterpret_cast<std::byte*>(&incoming), 1}};
    engine.run({counting_, given, &add, where, timeout, false});
    return incoming;
  }

  static std::byte* make_room(host_engine& engine, sparse_sink& sink, const message_status& next) {
    try {
      return sink.make_room(next.source, next.count);
    } catch (const std::exception&) {
      engine.refuse(errc::resource, concat("has no memory for a block of ", next.bytes, " bytes"),
                    nullptr);
      throw;
    }
  }

  [[nodiscard]] p2p_message message_of(const sparse_block& block, call_site where) const {
    p2p_message message = make_transfer(block_, block.data, block.count, block.peer, 0, where);
    message.made.digest |= p2p_flag::internal;
    return message;
  }

  call_kind block_;
  call_form form_ =
      plain().form;  ///< The reduce-scatter's, with the blocks' type in its signature.
  host_form counting_{form_, plain().plan_for, plain().policy, plain().with};
};

}  // namespace coll::detail
