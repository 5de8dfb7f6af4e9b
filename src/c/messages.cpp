// Point-to-point messages.

#include <cstddef>
#include <cstdint>

#include "elements.hpp"

namespace coll::c_interface {
namespace {

static_assert(COLL_NO_RANK == no_rank);

struct given_message {
  const void* data = nullptr;
  std::size_t count = 0;
  int peer = no_rank;
};

detail::p2p_message message_of(const entry& in, bool sends, const given_message& given, int type,
                               int tag) {
  const detail::call_kind& kind = choose_transfer(in, sends, type);
  return {{.kind = &kind,
           .count = checked_length(in, given.count, kind.element_size),
           .digest = static_cast<std::uint32_t>(tag),
           .root = given.peer,
           .file = in.site().file},
          static_cast<std::byte*>(const_cast<void*>(given.data))};
}

int run_exchange(const char* function, coll_comm* comm, coll_request** request,
                 const given_message& sent, const given_message& received, int type,
                 int tag) noexcept {
  return enter(function, comm, request, [&](const entry& in, coll_request* handle) {
    const detail::p2p_message outgoing = message_of(in, true, sent, type, tag);
    const detail::p2p_message incoming = message_of(in, false, received, type, tag);
    if (handle == nullptr) {
      in.engine().exchange(outgoing, incoming, in.timeout());
    } else {
      handle->call = in.engine().start_exchange(outgoing, incoming, in.timeout());
    }
  });
}

}  // namespace

extern "C" {

int coll_send(coll_comm* comm, const void* data, size_t count, int type, int peer, int tag,
              coll_request** request) {
  return run_exchange(__func__, comm, request, {data, count, peer}, {}, type, tag);
}

int coll_recv(coll_comm* comm, void* data, size_t count, int type, int peer, int tag,
              coll_request** request) {
  return run_exchange(__func__, comm, request, {}, {data, count, peer}, type, tag);
}

int coll_send_recv(coll_comm* comm, const void* in, size_t send_count, int to, void* out,
                   size_t recv_count, int from, int type, int tag, coll_request** request) {
  return run_exchange(__func__, comm, request, {in, send_count, to}, {out, recv_count, from}, type,
                      tag);
}

}  // extern "C"
}  // namespace coll::c_interface
