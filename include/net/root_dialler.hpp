#pragma once

#include <netdb.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "connection.hpp"
#include "handshake.hpp"
#include "venue.hpp"

namespace coll::detail {

/// Calls every address of a venue until rank 0 answers at one. An address may swallow packets, or
/// belong to something else, so none waits for another and only an answer settles it.
class root_dialler {
 public:
  /// Given rank 0's first frame. If that is `foreign`, the venue was named.
  using listener = std::function<void(const connection::pointer&, stage_frame&)>;

  root_dialler(asio::io_context& io, const venue& place, std::string introduction,
               listener on_answer)
      : io_(io),
        venue_(place),
        introduction_(std::move(introduction)),
        on_answer_(std::move(on_answer)),
        lookup_(io) {
    look_up();
  }
  root_dialler(const root_dialler&) = delete;
  root_dialler& operator=(const root_dialler&) = delete;
  ~root_dialler() {
    for (const attempt& each : attempts_) {
      if (each.line) each.line->close();
    }
  }

  /// Whether the resolver is sure that there is no such host.
  [[nodiscard]] bool is_unknown_host() const { return lookup_status_ == EAI_NONAME; }

  /// Why there has been no answer.
  [[nodiscard]] std::string trouble() const {
    if (lookup_status_ != 0)
      return concat("\"", venue_.host, "\": ", ::gai_strerror(lookup_status_));
    std::string text;
    for (const attempt& each : attempts_) {
      if (text.size() < 1000)
        text += concat(text.empty() ? "" : "; ", each.to.text(), ": ", each.trouble);
    }
    return text;
  }

 private:
  static constexpr std::chrono::milliseconds longest_pause{200};
  /// The head start that an address has over the next, so that ranks tend to pick the same network.
  static constexpr std::chrono::milliseconds stagger{100};

  struct attempt {
    attempt(asio::io_context& io, const address& where) : to(where), retry(io) {}

    address to;
    alarm retry;
    connection::pointer line;
    std::chrono::milliseconds pause{1};
    std::string trouble = "no answer";
  };

  void look_up() {
    std::vector<address> all = venue_.addresses;
    if (!venue_.ports.empty()) {
      const resolution found = resolve(venue_.host, 0);
      lookup_status_ = found.status;
      // A launcher's host may be a container that has no name until it has started.
      if (found.status != 0) return lookup_.set(5 * longest_pause, [this] { look_up(); });
      for (const std::uint16_t port : venue_.ports) {
        for (const address& each : found.addresses) all.push_back(each.with_port(port));
      }
    }
    for (const address& each : all) {
      const auto delay = stagger * static_cast<int>(venue_.is_named ? 0 : attempts_.size());
      attempt& next = attempts_.emplace_back(io_, each);
      next.retry.set(delay, [this, &next] { dial(next); });
    }
  }

  void dial(attempt& own) {
    try {
      own.line = connection::dial(io_, own.to, [this, &own](const auto&, std::error_code failure) {
        on_dialled(own, failure);
      });
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
      own.trouble = failure.code().message();
    }
  }

  void on_dialled(attempt& own, std::error_code failure) {
    if (failure) return dial_later(own, failure.message());
    if (!is_trusted(own.line->handle())) return dial_later(own, "another user listens there");
    own.trouble = "what listens there does not answer";
    own.line->send(introduction_);
    own.line->receive(
        connection::stranger_limit, [this, &own](std::string_view frame) { on_frame(own, frame); },
        // It may have been an earlier job's listener on its way out.
        [this, &own] { dial_later(own, "what listens there hung up, or is not coll"); });
  }

  void on_frame(attempt& own, std::string_view frame) {
    std::optional<stage_frame> heard = stage_frame::parse(frame);
    if (!heard) return dial_later(own, "what listens there is not coll");
    if (heard->about == stage::foreign && !venue_.is_named)
      return dial_later(own, "another job listens there");
    const connection::pointer line = std::exchange(own.line, nullptr);
    stop();
    on_answer_(line, *heard);
  }

  void dial_later(attempt& own, std::string trouble) {
    own.trouble = std::move(trouble);
    std::exchange(own.line, nullptr)->close();
    own.pause = std::min(2 * own.pause, longest_pause);
    own.retry.set(own.pause, [this, &own] { dial(own); });
  }

  void stop() {
    for (attempt& each : attempts_) {
      each.retry.cancel();
      if (each.line) std::exchange(each.line, nullptr)->close();
    }
  }

  asio::io_context& io_;
  const venue& venue_;
  std::string introduction_;
  listener on_answer_;
  alarm lookup_;
  int lookup_status_ = 0;
  std::list<attempt> attempts_;
};

}  // namespace coll::detail
