#pragma once

#include <ucp/api/ucp.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../../detail/base/bits.hpp"
#include "../../detail/base/immovable.hpp"
#include "../../detail/config/setting.hpp"
#include "../../detail/os/linux/rdma_ports.hpp"
#include "../../detail/os/machine.hpp"
#include "../../detail/os/process.hpp"

// Starts UCX on the right device, or says why it cannot be.
namespace coll::detail {

inline void check_ucx(ucs_status_t status, std::string_view doing) {
  if (status != UCS_OK)
    throw std::runtime_error(concat("UCX could not ", doing, ": ", ucs_status_string(status)));
}

/// Counts the contexts that are open. A forked child inherits them without UCX's own thread, which
/// UCX would then not start again.
class ucx_in_use : immovable {
 public:
  ucx_in_use() {
    if (count != 0 && process != process_id())
      throw std::runtime_error("the process was forked while its parent was using UCX");
    process = process_id();
    ++count;
  }
  ~ucx_in_use() { --count; }

 private:
  static inline std::atomic<int> count;
  static inline std::atomic<int> process;
};

/// UCX's own variables win over the choices that are made here.
class ucx_context {
 public:
  /// Throws std::runtime_error.
  explicit ucx_context(int rank_in_host) {
    ucp_config_t* read = nullptr;
    check_ucx(ucp_config_read(nullptr, nullptr, &read), "read its settings");
    const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> config(read, ucp_config_release);
    configure(*config, rank_in_host);
    ucp_params_t wanted{};
    wanted.field_mask = UCP_PARAM_FIELD_FEATURES;
    // Without RMA, ucp_mem_map() would cache registrations that a rendezvous cannot use.
    wanted.features = UCP_FEATURE_AM | UCP_FEATURE_RMA;
    ucp_context_h made = nullptr;
    check_ucx(ucp_init(&wanted, config.get(), &made), "start");
    handle_.reset(made);
  }

  [[nodiscard]] ucp_context_h get() const { return handle_.get(); }

  /// A call's two buffers then fit in the cache, which may have half of the limit.
  [[nodiscard]] std::size_t longest_registration() const { return pinnable_ / 5; }

 private:
  /// UCX pins about 100 MiB of buffers as it needs them, and if it cannot, it tries for ever.
  static constexpr std::size_t least_pinnable = 256 * mebibyte;

  static unsigned minor_version() {
    unsigned major = 0, minor = 0, release = 0;
    ucp_get_version(&major, &minor, &release);
    return minor;
  }

  /// Whether a value of UCX_TLS has an item that starts with one of these.
  static bool names_any(const setting& transports, std::initializer_list<const char*> starts) {
    const std::string list = "," + transports.text();
    return std::ranges::any_of(starts, [&](const char* each) {
      return list.find(concat(",", each)) != std::string::npos;
    });
  }

  void configure(ucp_config_t& config, int rank_in_host) const {
    const auto choose = [&](const char* name, const std::string& value) {
      if (!variable(concat("UCX_", name).c_str()))
        check_ucx(ucp_config_modify(&config, name, value.c_str()), concat("set ", name));
    };
    // Closing a reliable connection ends the peer's access to memory, which a revoke relies on.
    choose("TLS", "rc");
    // The monitor finds lost peers, and allows a frozen one the time that the user has set.
    choose("KEEPALIVE_INTERVAL", "inf");
    const setting transports = variable("UCX_TLS");
    const auto choose_for_tcp = [&](const char* name, const std::string& value) {
      choose(concat(minor_version() >= 17 ? "TCP_" : "", name).c_str(), value);
    };
    // If the peer dies just after a blocking connect, UCX loses the error, and aborts later.
    if (names_any(transports, {"tcp"}) && !variable("UCX_TCP_CONN_NB"))
      choose_for_tcp("CONN_NB", "y");
    if (transports && !names_any(transports, {"^", "all", "ib", "rc", "dc", "ud", "srd"})) {
      // With its default of 8 KiB, UCX's TCP moves long messages at half the speed.
      if (!names_any(transports, {"tcp"}) || variable("UCX_TCP_TX_SEG_SIZE") ||
          variable("UCX_TCP_RX_SEG_SIZE"))
        return;
      choose_for_tcp("TX_SEG_SIZE", "264k");
      choose_for_tcp("RX_SEG_SIZE", "264k");
      return;
    }
    if (!names_any(transports, {"^", "all", "tcp"}) && !variable("UCX_NET_DEVICES"))
      choose("NET_DEVICES", nearest_rdma_port(affinity_mask(), rank_in_host));

    if (pinnable_ == SIZE_MAX || list_rdma_ports("/sys").empty()) return;
    if (pinnable_ < least_pinnable) {
      throw std::runtime_error(concat("`ulimit -l` allows ", pinnable_ / kibibyte,
                                      " KiB of locked memory, and RDMA needs ",
                                      least_pinnable / kibibyte, "; set it to unlimited"));
    }
    choose("RCACHE_MAX_SIZE", concat(pinnable_ / 2));
    // In these two, UCP has a second cache that nothing bounds.
    if (minor_version() == 14 || minor_version() == 15) choose("RCACHE_ENABLE", "n");
  }

  std::size_t pinnable_ = pinnable_bytes();
  ucx_in_use in_use_;
  std::unique_ptr<ucp_context, void (*)(ucp_context_h)> handle_{nullptr, ucp_cleanup};
};

}  // namespace coll::detail
