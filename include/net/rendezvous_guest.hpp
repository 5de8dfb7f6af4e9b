#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "listener.hpp"
#include "rendezvous.hpp"
#include "root_dialler.hpp"

namespace coll::detail {

/// The start-up on every rank but 0.
class rendezvous_guest final : public rendezvous {
 public:
  using rendezvous::rendezvous;
  rendezvous_guest(const rendezvous_guest&) = delete;
  rendezvous_guest& operator=(const rendezvous_guest&) = delete;

  ~rendezvous_guest() override {
    for (const connection::pointer& each : children_) each->close();
    if (parent_) parent_->close();
  }

  /// For a second rank 0, which could not listen: if the port is its own job's, this throws the
  /// error that names both.
  void challenge() {
    const root_dialler dialler = dial();
    try {
      wait_until([this] { return !heard_ && elapsed() > std::chrono::milliseconds(300); },
                 [this] { check_deadline({}); });
    } catch (const error&) {
      if (heard_) throw;
    }
  }

  void meet() override {
    {
      const root_dialler dialler = dial();
      wait_until([this] { return heard_; }, [&] { check_dialling(dialler); });
    }
    const std::vector<std::string> welcome = await_reply(4);
    network_.secret = welcome[0];
    network_.answer = welcome[1];
    unsigned families = 0;
    static_cast<void>(decode(welcome[3], families));
    // The address by which this rank reached rank 0 is known to work, unless they share a host.
    if (is_beside_root_) {
      choose_host(welcome[2].empty(), address(welcome[2]), families, "it is on rank 0's host");
    } else {
      choose_host(false, own_address_, families, "it reached rank 0 from there");
    }
    if (parent_of(size() - 1) != 0) join_relays();
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    tell_root(encode(stage::round, std::vector{mine}));
    std::vector<std::string> all = await_reply(static_cast<std::size_t>(size()));
    if (children_.empty()) return all;
    const connection::packet frame = connection::pack(encode(stage::round, all));
    for (const connection::pointer& each : children_) each->send(frame);
    return all;
  }

  void part() override {
    tell_root(encode(stage::round, std::vector<std::string>(1)));
    await_reply(1);
  }

 private:
  /// How long past its deadline a rank waits for rank 0 to say who is missing.
  static constexpr std::chrono::milliseconds grace{500};

  root_dialler dial() {
    return {
        network_.io, venue_, encode(introduction()),
        [this](const connection::pointer& line, stage_frame& answer) { on_answer(line, answer); }};
  }

  void on_answer(const connection::pointer& line, stage_frame& answer) {
    if (answer.about == stage::failure) fail(answer.cause);
    if (answer.about == stage::foreign) {
      fail({rank()}, concat("the job at ", venue_.text,
                            " has another token; give all ranks of a job the same "
                            "COLL_TOKEN, and each job its own COLL_ROOT"));
    }
    if (answer.about != stage::round) return line->close();
    heard_ = true;
    own_address_ = address::of(line->handle()).with_port(0);
    is_beside_root_ = own_address_.is_same_host(address::of_peer(line->handle()));
    attend(
        0, line, [this](stage_frame& heard) { reply_ = std::move(heard.texts); },
        [this] { fail({0}, "rank 0 died during start-up", errc::peer_lost); });
  }

  void check_dialling(const root_dialler& dialler) {
    if (dialler.is_unknown_host() && venue_.is_named) {
      fail({rank()},
           concat("rank ", rank(), " cannot resolve the host in COLL_ROOT, ", dialler.trouble()));
    }
    if (overdue()) {
      fail({0}, concat("rank ", rank(), " (", describe_process(), ") could not reach rank 0 at ",
                       venue_.text, " within ", settings_.connect_timeout,
                       " (COLL_CONNECT_TIMEOUT): ", dialler.trouble()));
    }
    if (rank() == 1 && should_warn()) {
      warn(concat("rank 1 has not reached rank 0 at ", venue_.text, " yet: ", dialler.trouble()));
    }
  }

  void check_deadline(std::string_view awaited) {
    if (!overdue()) return;
    if (!std::exchange(asked_, true)) tell_root(encode(stage::impatient));
    if (elapsed() < settings_.connect_timeout + grace) return;
    fail({0}, concat("rank ", rank(), " at ", own_address_.host_text(), " was still waiting for ",
                     awaited, " at its deadline of ", settings_.connect_timeout,
                     " (COLL_CONNECT_TIMEOUT)"));
  }

  void tell_root(const std::string& frame) const {
    for (const auto& [root, line] : lines()) line->send(frame);
  }

  std::vector<std::string> await_reply(std::size_t expected) {
    wait_until([this] { return !reply_.empty(); },
               [this] {
                 check_deadline(concat("rank 0 at ", venue_.text,
                                       ", which is stopped or whose large packets are lost,"));
               });
    if (reply_.size() != expected) {
      throw error(errc::bootstrap, {0}, "coll: rank 0 does not speak this protocol");
    }
    return std::exchange(reply_, {});
  }

  /// Links this rank into the tree down which rounds come. Rank 0 hears of any death.
  void join_relays() {
    const auto children =
        static_cast<std::size_t>(std::clamp(size() - 1 - rank() * fan_out, 0, int{fan_out}));
    std::optional<listener> door;
    if (children != 0) {
      door.emplace(
          network_.io, network_.listen(), [this](const connection::pointer& caller, auto frame) {
            const auto child =
                greeting::admit(frame, network_.secret, rank(), static_cast<std::size_t>(size()));
            if (!child || parent_of(child->caller) != rank()) return caller->close();
            caller->receive(0, [](std::string_view) {}, nullptr);
            children_.push_back(caller);
          });
    }
    tell_root(encode(stage::round, std::vector{door ? door->where().bytes() : ""}));
    const address relay(await_reply(1).front());
    const int parent = parent_of(rank());
    const auto unreachable = [&, parent](std::string_view why) {
      fail({parent, rank()},
           concat("rank ", rank(), " at ", network_.host.host_text(),
                  " reaches rank 0, but not rank ", parent, " at ", relay.text(), ": ", why));
    };
    bool linked = parent == 0;
    if (!linked) {
      parent_ = connection::dial(
          network_.io, relay, [&](const connection::pointer& line, std::error_code failure) {
            if (failure) return unreachable(failure.message());
            linked = true;
            line->send(encode(greeting{network_.secret, rank(), parent}));
            line->receive(
                connection::member_limit,
                [this](std::string_view frame) {
                  if (std::optional<stage_frame> heard = stage_frame::parse(frame))
                    reply_ = std::move(heard->texts);
                },
                nullptr);
          });
    }
    const seconds limit =
        elapsed() + std::min((settings_.connect_timeout - elapsed()) / 2, seconds(60));
    try {
      wait_until([&] { return linked && children_.size() == children; },
                 [&] {
                   if (!linked && elapsed() > limit) unreachable("no answer");
                   if (door && is_shortage(door->trouble()))
                     throw std::system_error(door->trouble(),
                                             concat("accepting ", children, " more ranks"));
                   check_deadline("other ranks to call it");
                 });
    } catch (...) {
      if (parent_) parent_->close();  // Its handler refers to this frame.
      throw;
    }
  }

  bool heard_ = false;
  bool asked_ = false;
  bool is_beside_root_ = false;
  address own_address_;
  std::vector<std::string> reply_;
  connection::pointer parent_;
  std::vector<connection::pointer> children_;
};

}  // namespace coll::detail
