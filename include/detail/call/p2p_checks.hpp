#pragma once

#include "../state/call_state.hpp"
#include "frame_builder.hpp"
#include "p2p_message.hpp"

namespace coll::detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_peer(const call_state& state,
                                                               const p2p_message& message) {
  state.refuse(errc::invalid_argument,
               concat("passed peer ", message.peer(), "; the ranks are 0 to ",
                      state.facts().size - 1, ", and coll::no_rank is ", no_rank),
               message.made);
}

[[gnu::always_inline]] inline void check_message(const call_state& state,
                                                 const p2p_message& message) {
  if (!message) return;
  if ((message.peer() < 0 && !message.has(p2p_flag::any_source)) ||
      message.peer() >= state.facts().size)
    refuse_peer(state, message);
  if (message.data == nullptr && message.bytes() != 0)
    state.refuse(errc::invalid_argument, "passed a null buffer that is not empty", message.made);
}

[[gnu::always_inline]] inline void check_messages(const call_state& state,
                                                  const p2p_message& outgoing,
                                                  const p2p_message& incoming) {
  state.throw_if_failed();
  check_message(state, outgoing);
  check_message(state, incoming);
  if (outgoing && incoming &&
      overlap(outgoing.data, outgoing.bytes(), incoming.data, incoming.bytes())) {
    state.refuse(errc::invalid_argument,
                 "passed send_recv an input and an output that overlap; they must be apart",
                 incoming.made);
  }
}

}  // namespace coll::detail
