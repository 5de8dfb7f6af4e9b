#pragma once

/// @file
/// The concepts that a transport of your own must model.
///
/// A transport moves bytes between two ranks. The library does the rest: checking calls, cutting
/// buffers into messages, waiting and reporting errors. `coll::connect<T>()` and `coll::run<T>()`
/// take any model of `coll::net::transport`. docs/transports.md is the guide, and
/// examples/custom_transport.cpp is a complete one.

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../coll/annotations.hpp"  // Which checks the C++ standard.

namespace coll::detail {
struct network;
}

namespace coll::net {

/// What a link's `wait` waits for.
enum class direction {
  send,    ///< Room to send more bytes.
  receive  ///< More bytes to receive.
};

/// One end of a reliable, ordered stream of bytes between two ranks. Only `wait` may block.
///
/// - `try_send(head, body)` takes as much of `head` and then of `body` as it can, and returns how
///   many bytes that was, which may be 0. What it took must arrive with no further call by the
///   sender.
/// - `try_receive(head, body)` fills as much of `head` and then of `body` as it can, and returns
///   how many bytes that was.
/// - `wait(way, limit)` returns when a send or a receive, as `way` says, might move more, and at
///   the latest after `limit`.
/// - `closed()` returns whether the peer has gone, so that what `try_receive` cannot get now will
///   never come. A link that cannot tell may always return `false`.
template <class L>
concept link = std::move_constructible<L> &&
               requires(L& l, std::span<const std::byte> out, std::span<std::byte> in,
                        direction way, std::chrono::microseconds limit) {
                 { l.try_send(out, out) } -> std::same_as<std::size_t>;
                 { l.try_receive(in, in) } -> std::same_as<std::size_t>;
                 l.wait(way, limit);
                 { l.closed() } -> std::same_as<bool>;
               };

/// A link whose two ends also share memory, in which each reads and reduces the other's messages in
/// place.
///
/// `memory()` returns that memory. It is page-aligned, starts as zeros, has `setup::shared_bytes()`
/// bytes and, on Linux, supports futexes. Or it is empty at both ends, and the link is used as a
/// stream.
template <class L>
concept mapped_link = link<L> && requires(L& l) {
  { l.memory() } -> std::same_as<std::span<std::byte>>;
};

/// A link that can move bytes straight from and to the library's buffers, as RDMA does.
///
/// - `zero_copy_threshold()` returns the shortest body that is worth sending in place, or
///   `SIZE_MAX` if none is. It never changes.
/// - `try_register(buffer)` is told of each of a call's whole buffers before a part of it goes in
///   place. If it returns `false`, they are copied instead. The buffer may be freed after the call,
///   with no word to the link. The library's own buffers go in place without it.
/// - `try_send_in_place(head, body)` is like `try_send`, but may go on reading what it took of
///   `body`. It copies `head`. It must be done with 512 KiB of such bytes even if the peer never
///   asks for them, so the receiving end must then set them aside.
/// - `in_flight()` returns how many of the last bytes that the link has taken, in either way, lie
///   from the first that it may still read to the end. It is 0 when every send is complete.
/// - `try_receive_in_place(head, body)` is like `try_receive`, but may go on writing to the rest of
///   `body`. The library calls it again with just that rest, until it has been filled.
/// - `revoke()` ends all reading and writing of the library's buffers before it returns, without
///   waiting for the peer. If a transfer was in flight, the link may be of no use afterwards.
///   coll's UCX link has one case in which it does wait, for up to 10 s; see docs/rdma.md.
template <class L>
concept zero_copy_link =
    link<L> && requires(L& l, std::span<const std::byte> out, std::span<std::byte> in) {
      { l.zero_copy_threshold() } -> std::same_as<std::size_t>;
      { l.try_register(out) } -> std::same_as<bool>;
      { l.try_send_in_place(out, out) } -> std::same_as<std::size_t>;
      { l.in_flight() } -> std::same_as<std::size_t>;
      { l.try_receive_in_place(in, in) } -> std::same_as<std::size_t>;
      { l.revoke() } noexcept;
    };

/// What a transport's constructor is given, to learn about the job and exchange addresses.
///
/// Every rank constructs its transport at the same point of `coll::connect`. This object lasts only
/// as long as the constructor, so do not keep a reference to it.
class setup {
 public:
  /// Returns this rank's number in the whole job.
  [[nodiscard]] virtual int rank() const = 0;

  /// Returns the number of ranks in the whole job.
  [[nodiscard]] virtual int size() const = 0;

  /// Returns how many bytes the two ends of a `coll::net::mapped_link` must share.
  [[nodiscard]] virtual std::size_t shared_bytes() const = 0;

  /// Exchanges a short string, such as an address, among all ranks. It is collective.
  ///
  /// @param mine  This rank's string, of at most 64 KiB.
  /// @return Every rank's string, in rank order.
  /// @throws coll::error  If a rank is lost, or the connect timeout passes.
  virtual std::vector<std::string> all_gather(const std::string& mine) = 0;

  /// Returns the library's sockets and network settings. It is for the built-in transports only.
  virtual detail::network& network() = 0;

 protected:
  /// The library owns this object; a transport cannot destroy it.
  ~setup() = default;
};

/// Opens links between the ranks of a job.
///
/// - `T(setup&)` is collective, and exchanges whatever addresses the transport needs.
/// - `T::name` identifies the transport, and must be the same on all ranks.
/// - `T::link` is a model of `coll::net::link`.
/// - `try_open(peer, channel)` is called until it returns the link to `peer`, a rank of the whole
///   job. It returns `std::nullopt` while the link is not ready, and throws `std::system_error` if
///   it never will be.
/// - `close_channel(channel)` is optional. It is told that this rank will open no more links on a
///   channel, so that it can free what it holds and refuse the peers.
///
/// A channel is a number that keeps one communicator's links apart from another's. Links open on
/// first use. The peer asks for the same channel when it first needs it, which may be much later or
/// never, so opening must not wait for that. Different channels may be opened from different
/// threads.
template <class T>
concept transport = std::constructible_from<T, setup&> && link<typename T::link> &&
                    requires(T& t, int peer, std::uint64_t channel) {
                      { T::name } -> std::convertible_to<std::string_view>;
                      {
                        t.try_open(peer, channel)
                      } -> std::same_as<std::optional<typename T::link>>;
                    };

/// A transport whose links share memory within groups of ranks, called hosts.
///
/// Its links model `coll::net::mapped_link`. `host_of(rank)` returns the lowest rank that shares
/// memory with `rank`, and every rank must give the same answers. `coll::automatic`,
/// `coll::hierarchical` and `communicator::split_by_host` go by them. With any other transport,
/// `split_by_host` finds the hosts as the built-in transports do.
template <class T>
concept mapped_transport =
    transport<T> && mapped_link<typename T::link> && requires(const T& t, int rank) {
      { t.host_of(rank) } -> std::same_as<int>;
    };

}  // namespace coll::net
