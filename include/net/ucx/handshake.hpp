#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "../../detail/os/socket_link.hpp"
#include "peers.hpp"
#include "probe.hpp"

namespace coll::detail {

/// Agrees over a link's socket whether the link goes by UCX. Each end sends two frames. With the
/// first it says that it has opened the stream, whose number the lower rank picks. With the second
/// it says whether the probe has passed.
class ucx_handshake : immovable {
 public:
  /// It opens `stream`.
  ucx_handshake(ucx_peers& peers, int peer, socket_link& socket, ucx_peers::stream_ptr& stream)
      : peers_(peers), peer_(peer), socket_(socket), stream_(stream) {
    if (peers.rank < peer) open(peers.next_number(peer));
  }

  /// Nothing while it goes on; and then why the link cannot have UCX, or an empty text.
  std::optional<std::string> advance() {
    const std::span<std::byte> unread = std::as_writable_bytes(std::span(theirs_)).subspan(read_);
    if (!unread.empty()) read_ += socket_.try_receive({}, unread);
    const std::size_t heard = read_ / sizeof(frame);
    for (const frame& each : std::span(theirs_).first(heard)) {
      if (failure_.empty()) failure_ = each.failure_text();
    }
    if (heard > 0 && written_ == 0) open(theirs_[0].number);
    if (heard > 0 && written_ == 1) probe();
    const std::span unsent = std::as_bytes(std::span(ours_).first(written_)).subspan(sent_);
    if (!unsent.empty()) sent_ += socket_.try_send({}, unsent);
    if (heard < 2 || sent_ < sizeof ours_) return std::nullopt;
    return failure_;
  }

 private:
  struct frame {
    std::uint32_t number;
    std::array<char, 252> failure;

    [[nodiscard]] std::string failure_text() const {
      const std::string_view all(failure.data(), failure.size());
      return std::string(all.substr(0, all.find('\0')));
    }
  };

  void write(std::uint32_t number) {
    frame& next = ours_[written_++];
    next.number = number;
    failure_.copy(next.failure.data(), next.failure.size());
  }

  void open(std::uint32_t number) {
    try {
      if (failure_.empty()) stream_ = peers_.open(peer_, number);
    } catch (const std::exception& thrown) {
      failure_ = thrown.what();
    }
    write(number);
  }

  void probe() {
    if (failure_.empty()) {
      if (!probe_) probe_.emplace(*stream_);
      const std::optional<std::string> outcome = probe_->advance();
      if (!outcome) return;
      failure_ = *outcome;
    }
    probe_.reset();
    write(0);
  }

  ucx_peers& peers_;
  int peer_;
  socket_link& socket_;
  ucx_peers::stream_ptr& stream_;
  std::optional<ucx_probe> probe_;
  std::string failure_;
  std::array<frame, 2> ours_{};
  std::array<frame, 2> theirs_{};
  std::size_t written_ = 0;  ///< In frames. The next two are in bytes.
  std::size_t sent_ = 0;
  std::size_t read_ = 0;
};

}  // namespace coll::detail
