#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../../detail/state/deadline.hpp"
#include "stream.hpp"

namespace coll::detail {

/// Proves a new stream. Each end sends a pattern, partly copied and partly in place, and longer
/// than any packet. So it needs both protocols, the registration of memory, and a path for long
/// packets.
class ucx_probe : immovable {
 public:
  explicit ucx_probe(ucx_stream& stream) : stream_(stream), in_(length) {}

  /// Nothing while it goes on; and then why it has failed, or an empty text.
  std::optional<std::string> advance() {
    const std::span<const std::byte> rest = pattern().subspan(sent_);
    if (sent_ < copied)
      sent_ += stream_.send({}, rest.first(copied - sent_), false);
    else if (sent_ < length)
      sent_ += stream_.send({}, rest, true);
    received_ += stream_.receive({}, std::span(in_).subspan(received_), false);
    if (sent_ == length && received_ == length && stream_.in_flight() == 0)
      return std::ranges::equal(in_, pattern())
                 ? ""
                 : concat("a test message over ", stream_.route(), " arrived changed");
    if (stream_.failure() != UCS_OK) {
      return concat("a test message over ", stream_.route(),
                    " failed: ", ucs_status_string(stream_.failure()));
    }
    waited_.advance(clock::now());
    if (waited_.elapsed() < limit) return std::nullopt;
    return concat("a test message over ", stream_.route(), " did not arrive in ", seconds(limit));
  }

 private:
  static constexpr std::size_t copied = 6000;
  static constexpr std::size_t length = 32 * kibibyte;
  /// UCX ends the process if a connection has not come about in 30 s.
  static constexpr std::chrono::seconds limit{10};

  /// UCX may read it after a probe has been given up. It is written at run time, since a card
  /// cannot register the read-only memory where a compiler would put a constant.
  static std::span<const std::byte> pattern() {
    static std::array<std::byte, length> bytes;
    static std::once_flag once;
    std::call_once(once, [] {
      for (std::size_t at = 0; at < length; ++at) bytes[at] = static_cast<std::byte>(at % 251);
    });
    return bytes;
  }

  ucx_stream& stream_;
  std::vector<std::byte> in_;
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  stopwatch waited_;
};

}  // namespace coll::detail
