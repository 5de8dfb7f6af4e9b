#include "ucx_faults.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <ucp/api/ucp.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

struct delayed_message {
  void* worker;
  std::string header;
  std::string payload;
};

std::atomic<ucp_am_recv_callback_t> handler;
thread_local std::vector<delayed_message> delayed;

ucs_status_t delay_or_pass(void* worker, const void* header, std::size_t header_bytes, void* data,
                           std::size_t bytes, const ucp_am_recv_param_t* how) {
  if (!delayed.empty()) ++test::ucx::overtaken;
  if (!test::ucx::reorders || (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
    return handler.load()(worker, header, header_bytes, data, bytes, how);
  delayed.push_back({worker,
                     {static_cast<const char*>(header), header_bytes},
                     {static_cast<const char*>(data), bytes}});
  return UCS_OK;
}

}  // namespace

// UCX's libraries find this before the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int connect(int socket, const sockaddr* to, socklen_t length) {
  const auto real = reinterpret_cast<decltype(&connect)>(::dlsym(RTLD_NEXT, "connect"));
  Dl_info caller{};
  const bool is_from_ucx = test::ucx::dies_after_connect != 0 &&
                           ::dladdr(__builtin_return_address(0), &caller) != 0 &&
                           std::string_view(caller.dli_fname).find("libucs") != std::string::npos;
  const int result = real(socket, to, length);
  if (!is_from_ucx) return result;
  const int failure = errno;
  if (const int victim = test::ucx::dies_after_connect.exchange(0)) ::kill(victim, SIGKILL);
  pollfd reset{socket, POLLRDHUP, 0};
  ::poll(&reset, 1, 5000);
  ::poll(nullptr, 0, 20);  // Its listener may close later than this connection.
  errno = failure;
  return result;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
decltype(ucp_ep_create) __real_ucp_ep_create;
decltype(ucp_ep_close_nbx) __real_ucp_ep_close_nbx;
decltype(ucp_worker_set_am_recv_handler) __real_ucp_worker_set_am_recv_handler;
decltype(ucp_worker_progress) __real_ucp_worker_progress;

ucs_status_t __wrap_ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* wanted,
                                  ucp_ep_h* made) {
  if (test::ucx::refuses_endpoints) return UCS_ERR_UNREACHABLE;
  const ucs_status_t status = __real_ucp_ep_create(worker, wanted, made);
  if (status == UCS_OK) ++test::ucx::endpoints;
  return status;
}

ucs_status_ptr_t __wrap_ucp_ep_close_nbx(ucp_ep_h endpoint, const ucp_request_param_t* how) {
  --test::ucx::endpoints;
  return __real_ucp_ep_close_nbx(endpoint, how);
}

ucs_status_t __wrap_ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                                   const ucp_am_handler_param_t* given) {
  ucp_am_handler_param_t changed = *given;
  handler = std::exchange(changed.cb, delay_or_pass);
  return __real_ucp_worker_set_am_recv_handler(worker, &changed);
}

unsigned __wrap_ucp_worker_progress(ucp_worker_h worker) {
  const unsigned events = __real_ucp_worker_progress(worker);
  for (const ucp_am_recv_param_t eager{}; !delayed.empty(); delayed.pop_back()) {
    auto& [receiver, header, payload] = delayed.back();
    handler.load()(receiver, header.data(), header.size(), payload.data(), payload.size(), &eager);
  }
  return events;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
