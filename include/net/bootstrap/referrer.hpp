#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../socket/greeting.hpp"
#include "../socket/listener.hpp"
#include "handshake.hpp"
#include "root_endpoint.hpp"

namespace coll::detail {

/// Listens where the ranks expect rank 0, when the launcher has put that on another host. Rank 0
/// calls too, and from then on each caller is told its address. Until then they try again.
template <class = void>
class referrer : immovable {
 public:
  referrer(asio::io_context& io, const root_endpoint& root)
      : place_{.text = root.text, .token = root.token, .host = root.host, .ports = root.ports},
        acceptor_(io, listen_at(place_),
                  [this](const auto& caller, auto frame) { on_hello(caller, frame); }) {}

 private:
  void on_hello(const connection_ptr& caller, std::string_view frame) {
    if (hello from; from.parse(frame) && same_secret(from.token, place_.token)) {
      if (from.rank == 0) root_host_ = {address::of_peer(caller->handle()).host_text()};
      if (!root_host_.empty()) caller->send(encode(stage::referral, root_host_));
    }
    caller->close();
  }

  root_endpoint place_;
  std::vector<std::string> root_host_;
  listener<> acceptor_;
};

}  // namespace coll::detail
