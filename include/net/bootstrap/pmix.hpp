#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "pmi.hpp"
#include "side_channel.hpp"

namespace coll::detail {

/// PMIx, which Open MPI's launcher serves. The library is loaded at run time, so a build needs
/// nothing of it. The types and numbers below are those of the PMIx standard's ABI.
template <class = void>
class pmix_channel final : public store_channel {
 public:
  /// `library` is libpmix.
  pmix_channel(const settings& given, void* library)
      : store_channel(given.rank, given.size), library_(library), deadline_(given.connect_timeout) {
    if (has_ended) throw std::runtime_error(too_late_for_launcher);
    // MPI_Init may come later, and it fails if this rank has left PMIx by then. Open MPI 5's also
    // fails if anything but itself has entered first.
    if (!mpi_says("MPI_Initialized")) static const mpi_session entered_by_mpi;
    static const session until_exit(*this);
    self_ = until_exit.self;
    if (size_ == 0) size_ = job_size();
  }

 private:
  struct process {
    std::array<char, 256> job;
    std::uint32_t rank;
  };

  struct value {
    static constexpr std::uint16_t string = 3;
    static constexpr std::uint16_t uint32 = 14;

    std::uint16_t type;
    union {
      char* text;
      std::uint32_t number;
      std::array<std::uint64_t, 3> widest;
    } data;
  };

  struct info {
    std::array<char, 512> key;
    std::uint32_t flags;
    value held;
  };

  /// PMIx counts its users, so this may lie within an MPI's own session, or around it.
  struct session : detail::immovable {
    explicit session(const pmix_channel& by)
        : finalize(find_symbol<int(const info*, std::size_t)>("PMIx_Finalize", by.library_)) {
      by.call("PMIx_Init", &self, static_cast<info*>(nullptr), std::size_t{0});
    }
    ~session() {
      has_ended = true;
      if (finalize != nullptr && process_id() == owner) finalize(nullptr, 0);
    }

    int (*finalize)(const info*, std::size_t);
    process self{};
    int owner = process_id();
    rank_claim<> claim;
  };

  /// Does nothing unless the process has Open MPI 5, whose handles are the addresses of its
  /// symbols.
  struct mpi_session : detail::immovable {
    mpi_session() {
      auto* const start = find_symbol<int(void*, void*, void**)>("MPI_Session_init");
      void* const no_info = find_symbol<void>("ompi_mpi_info_null");
      void* const errors_return = find_symbol<void>("ompi_mpi_errors_return");
      if (!start || !no_info || !errors_return || start(no_info, errors_return, &handle) != 0)
        handle = nullptr;
    }
    ~mpi_session() {
      auto* const end = find_symbol<int(void**)>("MPI_Session_finalize");
      if (handle != nullptr && end != nullptr && process_id() == owner) end(&handle);
    }

    void* handle = nullptr;
    int owner = process_id();
  };

  struct published {
    process owner;
    std::array<char, 512> key;
    value held;
  };

  static constexpr int not_found = -46;
  static constexpr std::uint32_t any_rank = 0xFFFFFFFE;
  static inline bool has_ended = false;

  /// Returns 0 or `not_found`.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* const function = find_symbol<int(Arguments...)>(name, library_);
    const int status = function != nullptr ? function(arguments...) : -1;
    if (status == 0 || status == not_found) return status;
    throw std::runtime_error(
        concat("the launcher's ", name, " failed with status ", status,
               " for PMIX_RANK=", variable("PMIX_RANK").text(),
               "; use coll::from_mpi, or set COLL_RANK, COLL_SIZE and COLL_ROOT"));
  }

  /// 0 if the launcher does not say.
  [[nodiscard]] int job_size() const {
    const process job{self_.job, any_rank};
    value* found = nullptr;
    const scope_exit release([&found] { std::free(found); });
    call("PMIx_Get", &job, "pmix.job.size", static_cast<info*>(nullptr), std::size_t{0}, &found);
    return found && found->type == value::uint32 ? static_cast<int>(found->data.number) : 0;
  }

  [[nodiscard]] std::array<char, 512> key_of(int rank, const std::string& key) const {
    std::array<char, 512> whole{};
    concat(key, "-", rank, "-", self_.job.data()).copy(whole.data(), whole.size() - 1);
    return whole;
  }

  /// By publishing, which leaves the puts and fences to MPI.
  void put(const std::string& key, const std::string& text) override {
    const info entry{
        key_of(rank_, key), 0, {value::string, {.text = const_cast<char*>(text.c_str())}}};
    call("PMIx_Publish", &entry, std::size_t{1});
  }

  /// get() waits instead.
  void fence() override {}

  std::string get(int rank, const std::string& key) override {
    published found{{}, key_of(rank, key), {}};
    while (call("PMIx_Lookup", &found, std::size_t{1}, static_cast<info*>(nullptr),
                std::size_t{0}) != 0) {
      deadline_.advance(clock::now());
      if (deadline_.has_passed()) {
        throw error(errc::bootstrap, {rank},
                    concat("coll: rank ", rank_, " did not hear from rank ", rank,
                           " through the launcher within ", deadline_.allowed(),
                           " (COLL_CONNECT_TIMEOUT)"));
      }
      sleep_for(std::chrono::duration_cast<std::chrono::microseconds>(
          std::min<clock::duration>(deadline_.elapsed() / 4, std::chrono::milliseconds(200))));
    }
    if (found.held.type != value::string || found.held.data.text == nullptr) return {};
    const scope_exit release([&found] { std::free(found.held.data.text); });
    return found.held.data.text;
  }

  void* library_;
  deadline deadline_;
  process self_{};
};

}  // namespace coll::detail
