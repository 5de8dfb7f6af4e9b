#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "../../detail/base/immovable.hpp"
#include "../../detail/base/int_map.hpp"
#include "../../detail/os/standard_streams.hpp"
#include "context.hpp"

// Owners of UCP's worker, endpoints and requests. Only one thread at a time may use them.
namespace coll::detail {

/// An operation that may not have completed.
class ucx_request : immovable {
 public:
  ~ucx_request() { forget(); }

  /// With what the call that started the operation returned.
  void start(ucs_status_ptr_t started) {
    status_ = UCS_PTR_STATUS(started);
    if (UCS_PTR_IS_PTR(started)) request_ = started;
  }

  /// UCS_INPROGRESS, or how the last operation ended.
  ucs_status_t status() {
    if (request_ != nullptr) status_ = ucp_request_check_status(request_);
    if (status_ != UCS_INPROGRESS) forget();
    return status_;
  }

 private:
  void forget() {
    if (request_ != nullptr) ucp_request_free(std::exchange(request_, nullptr));
  }

  void* request_ = nullptr;
  ucs_status_t status_ = UCS_OK;
};

/// An active message, during its handler.
struct ucx_message {
  std::span<const std::byte> header;
  void* data;  ///< The payload; or for a rendezvous, what it is fetched by.
  std::size_t bytes;
  bool is_rendezvous;
};

class ucx_receiver {
 public:
  /// Returns whether it has kept a rendezvous, to fetch or release later.
  virtual bool on_message(const ucx_message& message) = 0;
  virtual void on_shortage() noexcept = 0;

 protected:
  ~ucx_receiver() = default;
};

/// A rank's one worker. A message's header starts with the 64-bit key of its receiver.
class ucx_worker : immovable {
 public:
  static constexpr unsigned message_id = 0;

  /// Throws std::runtime_error.
  explicit ucx_worker(int rank_in_host) : context_(rank_in_host) {
    ucp_worker_params_t wanted{};
    wanted.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    wanted.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h made = nullptr;
    check_ucx(ucp_worker_create(context_.get(), &wanted, &made), "open its device");
    handle_.reset(made);
    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                         UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = message_id;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.cb = dispatch;
    handler.arg = this;
    check_ucx(ucp_worker_set_am_recv_handler(made, &handler), "set a handler");
  }

  [[nodiscard]] ucp_worker_h get() const { return handle_.get(); }

  [[nodiscard]] std::string address() const {
    ucp_address_t* packed = nullptr;
    std::size_t bytes = 0;
    check_ucx(ucp_worker_get_address(get(), &packed, &bytes), "give its address");
    std::string copy(reinterpret_cast<const char*>(packed), bytes);
    ucp_worker_release_address(get(), packed);
    return copy;
  }

  /// Returns whether anything happened.
  bool progress() const { return ucp_worker_progress(get()) != 0; }

  /// Puts a whole buffer in UCX's cache of registrations. Left to itself, UCX would register each
  /// message, merged with all those before it, which takes quadratic time.
  bool try_register(std::span<const std::byte> buffer) {
    if (buffer.size() > context_.longest_registration() || buffer.data() == refused_) return false;
    ucp_mem_map_params_t wanted{};
    wanted.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    wanted.address = const_cast<std::byte*>(buffer.data());
    wanted.length = buffer.size();
    wanted.memory_type = UCS_MEMORY_TYPE_HOST;
    ucp_mem_h mapped = nullptr;
    if (ucp_mem_map(context_.get(), &wanted, &mapped) != UCS_OK) {
      refused_ = buffer.data();
      return false;
    }
    ucp_mem_unmap(context_.get(), mapped);
    return true;
  }

  void add(std::uint64_t key, ucx_receiver& receiver) { receivers_[key] = &receiver; }
  void remove(std::uint64_t key) { receivers_.erase(key); }

 private:
  static ucs_status_t dispatch(void* self, const void* header, std::size_t header_bytes, void* data,
                               std::size_t bytes, const ucp_am_recv_param_t* how) noexcept {
    std::uint64_t key = 0;
    if (header_bytes < sizeof key) return UCS_OK;
    std::memcpy(&key, header, sizeof key);
    ucx_receiver** const found = static_cast<ucx_worker*>(self)->receivers_.find(key);
    if (found == nullptr) return UCS_OK;
    try {
      const ucx_message message{{static_cast<const std::byte*>(header), header_bytes},
                                data,
                                bytes,
                                (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0};
      return (*found)->on_message(message) ? UCS_INPROGRESS : UCS_OK;
    } catch (const std::bad_alloc&) {
      (*found)->on_shortage();
      return UCS_OK;
    }
  }

  int_map<std::uint64_t, ucx_receiver*> receivers_;
  const std::byte* refused_ = nullptr;  ///< The last that failed. UCX logs each attempt.
  ucx_context context_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> handle_{nullptr, ucp_worker_destroy};
};

/// A connection to another worker. UCX pairs the k-th that each of the two makes.
class ucx_endpoint : immovable {
 public:
  /// Throws std::runtime_error.
  ucx_endpoint(ucx_worker& worker, const std::string& address) : worker_(worker) {
    const standard_descriptors_reserved reserved;
    ucp_ep_params_t wanted{};
    wanted.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    wanted.address = reinterpret_cast<const ucp_address_t*>(address.data());
    wanted.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    wanted.err_handler = {[](void* self, ucp_ep_h, ucs_status_t status) {
                            static_cast<ucx_endpoint*>(self)->note(status);
                          },
                          this};
    check_ucx(ucp_ep_create(worker.get(), &wanted, &handle_), "connect");
  }
  ~ucx_endpoint() { close(); }

  [[nodiscard]] ucp_ep_h get() const { return handle_; }
  [[nodiscard]] bool works() const { return failure_ == UCS_OK; }
  [[nodiscard]] ucs_status_t failure() const { return failure_; }

  /// Keeps the first error. Returns whether the operation has succeeded.
  bool note(ucs_status_t status) {
    if (UCS_STATUS_IS_ERR(status) && works()) failure_ = status;
    return status == UCS_OK;
  }

  /// Starts to cancel every operation. They end in later turns of the worker.
  void close() noexcept {
    if (handle_ == nullptr) return;
    note(UCS_ERR_CANCELED);
    ucp_request_param_t how{};
    how.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    how.flags = UCP_EP_CLOSE_FLAG_FORCE;
    ucx_request closing;
    closing.start(ucp_ep_close_nbx(std::exchange(handle_, nullptr), &how));
    while (closing.status() == UCS_INPROGRESS) worker_.progress();
  }

  /// The transport and device of its messages, such as "rc_mlx5/mlx5_0:1". UCX 1.13 tells them only
  /// in a line like "lane[0]:  2:rc_mlx5/mlx5_0:1.0 md[4]  -> md[4]/ib am am_bw#0".
  [[nodiscard]] std::string route() const {
    char* text = nullptr;
    std::size_t length = 0;
    std::FILE* const file = open_memstream(&text, &length);
    if (file == nullptr) throw std::bad_alloc();
    ucp_ep_print_info(handle_, file);
    std::fclose(file);
    const std::unique_ptr<char, void (*)(void*)> owned(text, std::free);
    std::string_view line(text, length);
    const std::size_t lanes = line.find("lane[");
    const std::size_t lane =
        line.rfind("]: ", smaller(line.find(" am ", lanes), line.find(" am\n", lanes)));
    if (lane == std::string_view::npos) return "unknown";
    line.remove_prefix(line.find(':', lane + 2) + 1);
    return std::string(line.substr(0, line.rfind('.', line.find(' '))));
  }

 private:
  ucx_worker& worker_;
  ucp_ep_h handle_ = nullptr;
  ucs_status_t failure_ = UCS_OK;
};

}  // namespace coll::detail
