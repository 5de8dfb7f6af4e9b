#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../detail/call_state.hpp"
#include "../detail/launchers.hpp"
#include "../detail/machine.hpp"
#include "pmi.hpp"
#include "side_channel.hpp"

namespace coll::detail {

/// PMIx, which Open MPI's launcher serves. The library is loaded at run time, so a build needs
/// nothing of it. The types and numbers below are those of the PMIx standard's ABI.
class pmix_channel final : public store_channel {
 public:
  /// Null if there is no library to be found.
  static std::unique_ptr<pmix_channel> load(const settings& given) {
    // The application's own copy comes first, then the launcher's, which is sure to suit it.
    void* library = ::dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD);
    for (const std::string& path : {launchers_library(), std::string("libpmix.so.2")}) {
      if (library == nullptr && !path.empty())
        library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    }
    return library != nullptr ? std::make_unique<pmix_channel>(given, library) : nullptr;
  }

  pmix_channel(const settings& given, void* library)
      : store_channel(given.rank, given.size), library_(library), patience_(given.connect_timeout) {
    // MPI_Init may come later, and it fails if this rank has left PMIx by then. Open MPI 5's also
    // fails if anything but itself has entered first.
    if (!mpi_says("MPI_Initialized")) {
      static const mpi_session entered_by_mpi;
    }
    static const session until_exit(*this);
    self_ = until_exit.self;
  }

 private:
  struct process {
    std::array<char, 256> job;
    std::uint32_t rank;
  };

  struct value {
    static constexpr std::uint16_t string = 3;

    std::uint16_t type;
    union {
      char* text;
      std::array<std::uint64_t, 3> widest;
    } data;
  };

  struct info {
    std::array<char, 512> key;
    std::uint32_t flags;
    value held;
  };

  /// PMIx counts its users, so this may lie within an MPI's own session, or round it.
  struct session {
    explicit session(const pmix_channel& by)
        : finalize(reinterpret_cast<decltype(finalize)>(::dlsym(by.library_, "PMIx_Finalize"))) {
      by.call("PMIx_Init", &self, static_cast<info*>(nullptr), std::size_t{0});
    }
    session(const session&) = delete;
    session& operator=(const session&) = delete;
    ~session() {
      if (finalize != nullptr && ::getpid() == owner) finalize(nullptr, 0);
    }

    int (*finalize)(const info*, std::size_t);
    process self{};
    pid_t owner = ::getpid();
  };

  /// Nothing, unless the process has Open MPI 5, whose handles are the addresses of its symbols.
  struct mpi_session {
    mpi_session() {
      const auto start = reinterpret_cast<int (*)(void*, void*, void**)>(
          ::dlsym(RTLD_DEFAULT, "MPI_Session_init"));
      void* const no_info = ::dlsym(RTLD_DEFAULT, "ompi_mpi_info_null");
      void* const errors_return = ::dlsym(RTLD_DEFAULT, "ompi_mpi_errors_return");
      if (!start || !no_info || !errors_return || start(no_info, errors_return, &handle) != 0)
        handle = nullptr;
    }
    mpi_session(const mpi_session&) = delete;
    mpi_session& operator=(const mpi_session&) = delete;
    ~mpi_session() {
      const auto end =
          reinterpret_cast<int (*)(void**)>(::dlsym(RTLD_DEFAULT, "MPI_Session_finalize"));
      if (handle != nullptr && end != nullptr && ::getpid() == owner) end(&handle);
    }

    void* handle = nullptr;
    pid_t owner = ::getpid();
  };

  struct published {
    process owner;
    std::array<char, 512> key;
    value held;
  };

  static constexpr int not_found = -46;

  /// The path at which the nearest ancestor that has the library has it mapped.
  static std::string launchers_library() {
    int process = ::getppid();
    for (int generation = 0; generation < 8 && process > 1; ++generation) {
      const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps(
          std::fopen(concat("/proc/", process, "/maps").c_str(), "re"), std::fclose);
      for (std::array<char, 4096> text{};
           maps && std::fgets(text.data(), text.size(), maps.get());) {
        const std::string_view line = trim(text.data());
        if (line.find("/libpmix.so") != line.npos) return std::string(line.substr(line.find('/')));
      }
      const std::string status = read_small_file(concat("/proc/", process, "/status"));
      const std::size_t field = status.find("PPid:");
      process =
          field == status.npos ? 0 : static_cast<int>(std::strtol(&status[field + 5], nullptr, 10));
    }
    return {};
  }

  /// Returns 0 or `not_found`.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, name));
    const int status = function != nullptr ? function(arguments...) : -1;
    if (status == 0 || status == not_found) return status;
    throw std::runtime_error(concat("the launcher's ", name, " failed with status ", status,
                                    "; use coll::from_mpi, or set COLL_ROOT"));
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
      const seconds waited = clock::now() - start_;
      if (waited > patience_) {
        throw error(errc::bootstrap, {rank},
                    concat("coll: rank ", rank_, " did not hear from rank ", rank,
                           " through the launcher within ", patience_, " (COLL_CONNECT_TIMEOUT)"));
      }
      sleep_for(std::chrono::duration_cast<std::chrono::microseconds>(
          std::min(waited / 4, seconds(0.5))));
    }
    if (found.held.type != value::string || found.held.data.text == nullptr) return {};
    const std::unique_ptr<char, void (*)(void*)> text(found.held.data.text, std::free);
    return text.get();
  }

  void* library_;
  seconds patience_;
  clock::time_point start_ = clock::now();
  process self_{};
};

}  // namespace coll::detail
