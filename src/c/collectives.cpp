// The collectives.

#include <algorithm>
#include <cstddef>
#include <span>

#include "elements.hpp"

namespace coll::c_interface {
namespace {

using compiled::collective;

/// A buffer as a C function is given one. The collective's rules say which members count.
struct given_buffer {
  const void* data = nullptr;
  std::size_t count = 0;  ///< Of the buffer, or of each block.
  const std::size_t* counts = nullptr;
  const std::size_t* displacements = nullptr;
};

struct given_call {
  collective call;
  given_buffer input{};
  given_buffer output{};
  int type = COLL_BYTE;
  int op = 0;
  int root = 0;
  const void* init = nullptr;
};

/// C has no lengths of buffers, so each is taken to be as long as its blocks need.
detail::arguments::side side_of(const entry& in, const detail::call_form& form,
                                const given_buffer& given, detail::held holders, int root) {
  auto* const data = static_cast<std::byte*>(const_cast<void*>(given.data));
  if (holders == detail::held::at_root && in.engine().rank() != root) return {};
  if (holders == detail::held::own_part || form.rules.cut == detail::cutting::divided)
    return {data, checked_length(in, given.count, form.element)};
  if (!form.rules.uneven) return {data, checked_length(in, given.count, form.element, in.ranks())};

  if (given.counts == nullptr) in.refuse("NULL for its counts");
  detail::arguments::side side{data, 0, {given.counts, in.ranks()}};
  side.displaced = given.displacements != nullptr;
  if (side.displaced) side.displacements = {given.displacements, in.ranks()};
  for (std::size_t rank = 0; rank < in.ranks(); ++rank) {
    const std::size_t count = checked_length(in, side.counts[rank], form.element);
    if (count == 0) continue;
    const std::size_t start =
        side.displaced ? checked_length(in, side.displacements[rank], form.element) : side.size;
    side.size = std::max(side.size, checked_length(in, start + count, form.element));
  }
  return side;
}

/// A collective that has all it needs but its buffers.
struct bound_call {
  void run(const detail::arguments& given, bool queued) {
    // The built-in operators have no state, and do not read this.
    compiled::user_operator op{&apply, this, chosen.form.form.element};
    engine.run({chosen.form, given, &op, where, timeout, queued});
  }

  static void apply(const void* left, void* right, std::size_t count, void* context) {
    const auto& call = *static_cast<const bound_call*>(context);
    const int result = call.chosen.op.function(left, right, count, call.chosen.op.context);
    if (result != 0) {
      call.engine.refuse(errc::aborted, detail::concat("has an operator that returned ", result),
                         nullptr);
    }
    const detail::call_kind& kind = call.chosen.form.form.kind;
    if (kind.clear_padding != nullptr)
      kind.clear_padding(static_cast<std::byte*>(right), count * kind.element_size);
  }

  detail::host_engine& engine;
  chosen_form chosen;
  detail::call_site where;
  detail::seconds timeout;
};

int run_collective(const char* function, coll_comm* comm, coll_request** request,
                   const given_call& given) noexcept {
  return enter(function, comm, request, [&](const entry& in, coll_request* handle) {
    bound_call call{in.engine(), choose_form(in, given.call, given.type, given.op), in.site(),
                    in.timeout()};
    const detail::call_form& form = call.chosen.form.form;
    const detail::arguments arguments{
        side_of(in, form, given.input, form.rules.input, given.root),
        side_of(in, form, given.output, form.rules.output, given.root), given.root,
        static_cast<const std::byte*>(given.init)};
    if (handle == nullptr) return call.run(arguments, false);
    handle->call = detail::host_executor<>(call.engine, call.timeout)
                       .defer([call, kept = detail::kept_arguments(arguments, form.element)](
                                  const auto& /*later*/) mutable { call.run(kept.view(), true); });
  });
}

}  // namespace

extern "C" {

int coll_all_reduce(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                    coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::all_reduce, {in, count}, {out, count}, type, op});
}

int coll_reduce(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                int root, coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::reduce, {in, count}, {out, count}, type, op, root});
}

int coll_reduce_scatter(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                        coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::reduce_scatter, {in, count}, {out, count}, type, op});
}

int coll_reduce_scatter_v(coll_comm* comm, const void* in, const size_t* counts,
                          const size_t* displacements, void* out, size_t count, int type, int op,
                          coll_request** request) {
  return run_collective(
      __func__, comm, request,
      {collective::reduce_scatter_v, {in, 0, counts, displacements}, {out, count}, type, op});
}

int coll_inclusive_scan(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                        coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::inclusive_scan, {in, count}, {out, count}, type, op});
}

int coll_exclusive_scan(coll_comm* comm, const void* in, void* out, size_t count, const void* init,
                        int type, int op, coll_request** request) {
  const collective call =
      init != nullptr ? collective::exclusive_scan : collective::exclusive_scan_without_init;
  return run_collective(__func__, comm, request,
                        {call, {in, count}, {out, count}, type, op, 0, init});
}

int coll_broadcast(coll_comm* comm, void* data, size_t count, int type, int root,
                   coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::broadcast, {data, count}, {data, count}, type, 0, root});
}

int coll_all_gather(coll_comm* comm, const void* in, void* out, size_t count, int type,
                    coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::all_gather, {in, count}, {out, count}, type});
}

int coll_all_gather_v(coll_comm* comm, const void* in, size_t count, void* out,
                      const size_t* counts, const size_t* displacements, int type,
                      coll_request** request) {
  return run_collective(
      __func__, comm, request,
      {collective::all_gather_v, {in, count}, {out, 0, counts, displacements}, type});
}

int coll_gather(coll_comm* comm, const void* in, void* out, size_t count, int type, int root,
                coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::gather, {in, count}, {out, count}, type, 0, root});
}

int coll_gather_v(coll_comm* comm, const void* in, size_t count, void* out, const size_t* counts,
                  const size_t* displacements, int type, int root, coll_request** request) {
  return run_collective(
      __func__, comm, request,
      {collective::gather_v, {in, count}, {out, 0, counts, displacements}, type, 0, root});
}

int coll_scatter(coll_comm* comm, const void* in, void* out, size_t count, int type, int root,
                 coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::scatter, {in, count}, {out, count}, type, 0, root});
}

int coll_scatter_v(coll_comm* comm, const void* in, const size_t* counts,
                   const size_t* displacements, void* out, size_t count, int type, int root,
                   coll_request** request) {
  return run_collective(
      __func__, comm, request,
      {collective::scatter_v, {in, 0, counts, displacements}, {out, count}, type, 0, root});
}

int coll_all_to_all(coll_comm* comm, const void* in, void* out, size_t count, int type,
                    coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::all_to_all, {in, count}, {out, count}, type});
}

int coll_all_to_all_v(coll_comm* comm, const void* in, const size_t* send_counts,
                      const size_t* send_displacements, void* out, const size_t* recv_counts,
                      const size_t* recv_displacements, int type, coll_request** request) {
  return run_collective(__func__, comm, request,
                        {collective::all_to_all_v,
                         {in, 0, send_counts, send_displacements},
                         {out, 0, recv_counts, recv_displacements},
                         type});
}

int coll_barrier(coll_comm* comm, coll_request** request) {
  return run_collective(__func__, comm, request, {collective::barrier});
}

}  // extern "C"
}  // namespace coll::c_interface
