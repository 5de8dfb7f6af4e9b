#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace coll::detail {
struct network;
}

// What a transport is. docs/transports.md is the guide to writing one.
namespace coll::net {

enum class direction { send, receive };

/// One end of a reliable, ordered stream of bytes between two ranks. Only `wait` may block.
///
/// `try_send` and `try_receive` move as much of `head` and then of `body` as they can, and return
/// how many bytes that was. What `try_send` took must arrive with no further call by the sender.
/// `wait` returns when they might move more, and at the latest after the given time.
/// `closed` says that the peer has gone: what `try_receive` cannot get now will never come.
template <class L>
concept link = std::move_constructible<L> &&
               requires(L& l, std::span<const std::byte> out, std::span<std::byte> in,
                        direction way, std::chrono::microseconds limit) {
                 { l.try_send(out, out) } -> std::same_as<std::size_t>;
                 { l.try_receive(in, in) } -> std::same_as<std::size_t>;
                 l.wait(way, limit);
                 { l.closed() } -> std::same_as<bool>;
               };

/// A link whose two ends also share memory, in which each reads and reduces the other's messages
/// in place. `memory` is page-aligned, starts as zeros and has `setup::shared_bytes()` bytes; or it
/// is empty at both ends, and the link is used as a stream.
template <class L>
concept mapped_link = link<L> && requires(L& l) {
  { l.memory() } -> std::same_as<std::span<std::byte>>;
};

/// What a transport is made from, on every rank at the same point of `connect`. It lasts only as
/// long as the transport's constructor.
class setup {
 public:
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// How much memory a mapped link shares.
  [[nodiscard]] virtual std::size_t shared_bytes() const = 0;
  /// Collective: every rank's text, of at most 64 KiB each, in rank order.
  virtual std::vector<std::string> all_gather(const std::string& mine) = 0;
  /// For the built-in transports.
  virtual detail::network& network() = 0;

 protected:
  ~setup() = default;
};

/// Makes links. `try_open(peer, channel)` is called until it returns the link; the peer asks for
/// the same channel when it first needs it, which may be much later or never, so opening must not
/// wait for that. It throws std::system_error if the link cannot be made. Different channels may be
/// opened from different threads. An optional `close_channel(channel)` is told when this rank will
/// open no more on a channel, so that it can drop what it holds and turn the peers away.
template <class T>
concept transport = std::constructible_from<T, setup&> && link<typename T::link> &&
                    requires(T& t, int peer, std::uint64_t channel) {
                      { T::name } -> std::convertible_to<std::string_view>;
                      {
                        t.try_open(peer, channel)
                      } -> std::same_as<std::optional<typename T::link>>;
                    };

/// A transport whose links share memory within groups of ranks, called hosts. `host_of(rank)` is
/// the lowest rank of that group, and every rank must give the same answers.
template <class T>
concept mapped_transport =
    transport<T> && mapped_link<typename T::link> && requires(const T& t, int rank) {
      { t.host_of(rank) } -> std::same_as<int>;
    };

}  // namespace coll::net
