#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "../socket/connection.hpp"
#include "handshake.hpp"
#include "root_endpoint.hpp"

namespace coll::detail {

/// Connects to every address of a root endpoint until rank 0 answers at one. An address may swallow
/// packets, or belong to something else, so no attempt waits for another, and only an answer ends
/// the search.
template <class = void>
class root_connector : immovable {
 public:
  /// Given rank 0's first frame. That is `wrong_token` only if the user named the endpoint.
  using handler = std::function<void(const connection_ptr&, const stage_frame&)>;

  root_connector(asio::io_context& io, const root_endpoint& root, std::string hello_frame,
                 handler on_answer)
      : io_(io), root_(root), hello_(std::move(hello_frame)), on_answer_(std::move(on_answer)) {
    look_up();
  }
  ~root_connector() {
    for (auto& [index, each] : attempts_) hang_up(each.socket);
  }

  /// How long lookups have held up the thread, beyond what a stopwatch counts of them.
  [[nodiscard]] clock::duration time_blocked() const { return blocked_; }

  /// Why there has been no answer.
  [[nodiscard]] std::string trouble() const {
    if (!lookup_.failure.empty())
      return concat("cannot resolve \"", root_.host, "\": ", lookup_.failure);
    std::string text;
    for (const auto& [index, each] : attempts_) {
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
    timer<> retry;
    connection_ptr socket;
    std::chrono::milliseconds pause{1};
    std::string trouble = "no answer";
  };

  /// A host may be a container that has no name until it has started, or whose name is still that
  /// of its predecessor. So the lookup is repeated, and new addresses are added.
  void look_up() {
    std::vector<address> all = root_.addresses;
    if (!root_.ports.empty()) {
      stopwatch resolving;
      resolving.advance(clock::now());
      lookup_ = resolve(root_.host, 0);
      blocked_ += resolving.advance(clock::now());
      for (const int port : root_.ports) {
        for (const address& each : lookup_.addresses)
          all.push_back(each.with_port(static_cast<std::uint16_t>(port)));
      }
      retry_.set(std::chrono::seconds(lookup_.failure.empty() ? 3 : 1), [this] { look_up(); });
    }
    for (const address& each : all) {
      bool is_known = false;
      for (const auto& [index, known] : attempts_) is_known |= known.to == each;
      if (is_known) continue;
      const auto delay = stagger * static_cast<int>(root_.is_named ? 0 : attempts_.size());
      attempt& next = attempts_.append(io_, each);
      next.retry.set(delay, [this, &next] { dial(next); });
    }
  }

  void dial(attempt& own) {
    try {
      own.socket = connection<>::dial(
          io_, own.to,
          [this, &own](const auto&, std::error_code failure) { on_dialled(own, failure); });
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
      own.trouble = failure.code().message();
    }
  }

  void on_dialled(attempt& own, std::error_code failure) {
    if (failure) return dial_later(own, failure.message());
    if (!is_trusted(own.socket->handle())) return dial_later(own, "another user listens there");
    own.trouble = "what listens there does not answer";
    own.socket->send(hello_);
    own.socket->receive(
        longest_unverified_frame, [this, &own](std::string_view frame) { on_frame(own, frame); },
        // It may have been an earlier job's listener on its way out.
        [this, &own] { dial_later(own, "what listens there hung up, or is not coll"); });
  }

  void on_frame(attempt& own, std::string_view frame) {
    stage_frame answer;
    if (!answer.parse(frame)) return dial_later(own, "what listens there is not coll");
    if (answer.about == stage::wrong_token && !root_.is_named)
      return dial_later(own, "another job listens there");
    const connection_ptr socket = std::exchange(own.socket, nullptr);
    stop();
    on_answer_(socket, answer);
  }

  void dial_later(attempt& own, std::string trouble) {
    own.trouble = std::move(trouble);
    hang_up(own.socket);
    own.pause = std::min(2 * own.pause, longest_pause);
    own.retry.set(own.pause, [this, &own] { dial(own); });
  }

  void stop() {
    retry_.cancel();
    for (auto& [index, each] : attempts_) {
      each.retry.cancel();
      hang_up(each.socket);
    }
  }

  asio::io_context& io_;
  const root_endpoint& root_;
  std::string hello_;
  handler on_answer_;
  timer<> retry_{io_};
  resolution lookup_;
  clock::duration blocked_{};
  stable_list<attempt> attempts_;
};

}  // namespace coll::detail
