#pragma once

#include <netdb.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "rendezvous.hpp"

namespace coll::detail {

/// The start-up on every rank but 0.
class rendezvous_guest final : public rendezvous {
 public:
  rendezvous_guest(detail::network& net, const settings& given, const std::atomic<bool>* cancelled)
      : rendezvous(net, given, cancelled), retry_(net.io) {}
  rendezvous_guest(const rendezvous_guest&) = delete;
  rendezvous_guest& operator=(const rendezvous_guest&) = delete;
  ~rendezvous_guest() override { stop_dialling(); }

  void meet() override {
    dial();
    const std::vector<std::string> welcome = await_reply(2);
    network_.secret = welcome[0];
    // The address by which this rank reached rank 0 is known to work, unless it is loopback.
    if (network_.host.is_loopback()) network_.host = address(welcome[1]);
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    tell_root(encode(stage::round, std::vector{mine}));
    return await_reply(static_cast<std::size_t>(size()));
  }

 private:
  static constexpr std::chrono::milliseconds longest_pause{200};
  /// How long past its deadline a rank waits for rank 0 to say who is missing.
  static constexpr std::chrono::milliseconds grace{500};

  void tell_root(const std::string& frame) const {
    for (const auto& [root, line] : lines()) line->send(frame);
  }

  std::vector<std::string> await_reply(std::size_t expected) {
    wait_until([this] { return !reply_.empty(); }, [this] { check_deadline(); });
    if (reply_.size() != expected) {
      throw error(errc::bootstrap, {0}, "coll: rank 0 does not speak this protocol");
    }
    return std::exchange(reply_, {});
  }

  void check_deadline() {
    if (!overdue()) return;
    if (!lines().empty()) {
      if (!std::exchange(asked_, true)) tell_root(encode(stage::impatient));
      if (elapsed() < settings_.connect_timeout + grace) return;
      last_trouble_ = "what listens there does not answer";
    }
    fail({0}, concat("rank ", rank(), " could not reach rank 0 at ", root_text(), " within ",
                     settings_.connect_timeout, " (COLL_CONNECT_TIMEOUT): ", last_trouble_));
  }

  /// Tries all of the root's addresses at once, since some may swallow packets.
  void dial() {
    const resolution root = resolve(settings_.root_host, settings_.root_port);
    if (root.status == EAI_NONAME) {
      return fail({rank()}, concat("rank ", rank(), " cannot resolve the host in COLL_ROOT, \"",
                                   settings_.root_host, "\": ", ::gai_strerror(root.status)));
    }
    if (root.status != 0) last_trouble_ = ::gai_strerror(root.status);
    for (const address& each : root.addresses) {
      try {
        attempts_.push_back(connection::dial(
            network_.io, each,
            [this](const auto& line, auto failure) { on_dialled(line, failure); }));
      } catch (const std::system_error& failure) {
        if (failure.code() != std::errc::address_family_not_supported) throw;
        last_trouble_ = failure.code().message();
      }
    }
    if (attempts_.empty()) dial_later();
  }

  void dial_later() {
    pause_ = std::min(2 * pause_, longest_pause);
    retry_.set(pause_, [this] { dial(); });
  }

  void stop_dialling() {
    for (const connection::pointer& attempt : std::exchange(attempts_, {})) attempt->close();
  }

  void on_dialled(const connection::pointer& line, std::error_code failure) {
    std::erase(attempts_, line);
    const address own = address::of(line->handle());
    // With nobody listening yet, TCP may pick the root's port as the source and connect to itself.
    if (failure || own.bytes() == address::of_peer(line->handle()).bytes()) {
      if (failure) last_trouble_ = failure.message();
      line->close();
      if (attempts_.empty()) dial_later();
      return;
    }
    stop_dialling();
    network_.host = own.with_port(0);
    line->send(encode(introduction()));
    attend(
        0, line,
        [this](stage, std::vector<std::string> texts) {
          admitted_ = true;
          reply_ = std::move(texts);
        },
        [this] { on_root_lost(); });
  }

  void on_root_lost() {
    // Before rank 0 has spoken, this may have been an earlier job's listener on its way out.
    if (admitted_) return fail({0}, "rank 0 died during start-up", errc::peer_lost);
    last_trouble_ = "the connection was closed";
    dial_later();
  }

  alarm retry_;
  std::chrono::milliseconds pause_{1};
  std::vector<connection::pointer> attempts_;
  std::string last_trouble_ = "no answer";
  std::vector<std::string> reply_;
  bool admitted_ = false;
  bool asked_ = false;
};

}  // namespace coll::detail
