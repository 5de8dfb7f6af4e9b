#pragma once

#include "../state/call_state.hpp"
#include "frame_builder.hpp"
#include "p2p_message.hpp"

namespace coll::detail {

inline void check_messages(const call_state& state, const p2p_message& outgoing,
                           const p2p_message& incoming) {
  state.throw_if_failed();
  for (const p2p_message* each : {&outgoing, &incoming}) {
    if (!*each) continue;
    if ((each->peer() < 0 && !each->has(p2p_flag::any_source)) ||
        each->peer() >= state.facts().size) {
      state.refuse(errc::invalid_argument,
                   concat("passed peer ", each->peer(), "; the ranks are 0 to ",
                          state.facts().size - 1, ", and coll::no_rank is ", no_rank),
                   each->made);
    }
    if (each->data == nullptr && each->bytes() != 0)
      state.refuse(errc::invalid_argument, "passed a null buffer that is not empty", each->made);
  }
  if (outgoing && incoming &&
      overlap(outgoing.data, outgoing.bytes(), incoming.data, incoming.bytes())) {
    state.refuse(errc::invalid_argument,
                 "passed send_recv an input and an output that overlap; they must be apart",
                 incoming.made);
  }
}

}  // namespace coll::detail
