// Point-to-point messages.

#include <cstddef>
#include <optional>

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
  return detail::make_transfer(kind, static_cast<std::byte*>(const_cast<void*>(given.data)),
                               checked_length(in, given.count, kind.element_size), given.peer, tag,
                               in.site());
}

detail::source_filter sources_of(int peer) {
  return peer == COLL_ANY_SOURCE ? detail::source_filter(any_source) : peer;
}

detail::tag_filter tags_of(int tag) {
  return tag == COLL_ANY_TAG ? detail::tag_filter(any_tag) : tag;
}

void exchange_messages(const entry& in, coll_request* handle, const detail::p2p_message& outgoing,
                       const detail::p2p_message& incoming, const status_outputs& outputs = {}) {
  if (handle == nullptr)
    return outputs.store(in.engine().exchange(outgoing, incoming, in.timeout()));
  handle->outputs = outputs;
  handle->call = in.engine().start_exchange(outgoing, incoming, in.timeout());
}

int run_exchange(const char* function, coll_comm* comm, coll_request** request,
                 const given_message& sent, const given_message& received, int type,
                 int tag) noexcept {
  return enter(function, comm, request, [&](const entry& in, coll_request* handle) {
    if (tag == COLL_ANY_TAG || sent.peer == COLL_ANY_SOURCE || received.peer == COLL_ANY_SOURCE)
      in.refuse("a wildcard, which only coll_recv_up_to and the probes take");
    exchange_messages(in, handle, message_of(in, true, sent, type, tag),
                      message_of(in, false, received, type, tag));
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

int coll_recv_up_to(coll_comm* comm, void* data, size_t capacity, int type, int peer, int tag,
                    int* source, int* sent_tag, size_t* received, coll_request** request) {
  return enter(__func__, comm, request, [&](const entry& in, coll_request* handle) {
    const detail::p2p_message room = message_of(in, false, {data, capacity}, type, 0);
    exchange_messages(in, handle, {},
                      detail::receive_matching(room, sources_of(peer), tags_of(tag)),
                      {source, sent_tag, received});
  });
}

int coll_probe(coll_comm* comm, int peer, int tag, int* source, int* sent_tag, size_t* received,
               coll_request** request) {
  return enter(__func__, comm, request, [&](const entry& in, coll_request* handle) {
    exchange_messages(in, handle, {},
                      detail::probe_matching(sources_of(peer), tags_of(tag), in.site()),
                      {source, sent_tag, received});
  });
}

int coll_try_probe(coll_comm* comm, int peer, int tag, int* found, int* source, int* sent_tag,
                   size_t* received) {
  if (found != nullptr) *found = 0;
  return enter(__func__, comm, [&](const entry& in) {
    if (found == nullptr) in.refuse("NULL for its result");
    const std::optional<message_status> next =
        in.engine().try_probe(detail::probe_matching(sources_of(peer), tags_of(tag), in.site()));
    *found = next ? 1 : 0;
    status_outputs{source, sent_tag, received}.store(next.value_or(message_status{}));
  });
}

}  // extern "C"
}  // namespace coll::c_interface
