#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../detail/machine.hpp"
#include "../detail/settings.hpp"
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

  /// The library stays loaded: it leaves handlers behind.
  pmix_channel(const settings& given, void* library)
      : store_channel(given.rank, given.size), library_(library), patience_(given.connect_timeout) {
    call("PMIx_Init", &self_, static_cast<info*>(nullptr), std::size_t{0});
  }

  /// It counts its users, so an MPI that has started is not disturbed.
  ~pmix_channel() override {
    const auto finalize =
        reinterpret_cast<int (*)(const info*, std::size_t)>(::dlsym(library_, "PMIx_Finalize"));
    if (finalize != nullptr) finalize(nullptr, 0);
  }

 private:
  struct process {
    std::array<char, 256> job;
    std::uint32_t rank;
  };

  struct value {
    static constexpr std::uint16_t boolean = 1;
    static constexpr std::uint16_t string = 3;
    static constexpr std::uint16_t integer = 6;

    std::uint16_t type;
    union {
      bool flag;
      int number;
      char* text;
      std::array<std::uint64_t, 3> widest;
    } data;
  };

  struct info {
    std::array<char, 512> key;
    std::uint32_t flags;
    value held;
  };

  static constexpr std::uint8_t global_scope = 3;
  static constexpr int timed_out = -24;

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

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, name));
    const int status = function != nullptr ? function(arguments...) : -1;
    if (status == timed_out) {
      throw std::runtime_error(
          concat("not every rank called connect within ", patience_, " (COLL_CONNECT_TIMEOUT)"));
    }
    if (status != 0) {
      throw std::runtime_error(concat("the launcher's ", name, " failed with status ", status,
                                      "; use coll::from_mpi, or set COLL_ROOT"));
    }
  }

  void put(const std::string& key, const std::string& text) override {
    value given{value::string, {.text = const_cast<char*>(text.c_str())}};
    call("PMIx_Put", global_scope, key.c_str(), &given);
    call("PMIx_Commit");
  }

  void fence() override {
    const int limit = static_cast<int>(std::min(std::ceil(patience_.count()), 1e9));
    const std::array<info, 2> options{{{{"pmix.collect"}, 0, {value::boolean, {.flag = true}}},
                                       {{"pmix.timeout"}, 0, {value::integer, {.number = limit}}}}};
    call("PMIx_Fence", static_cast<process*>(nullptr), std::size_t{0}, options.data(),
         options.size());
  }

  std::string get(int rank, const std::string& key) override {
    const process owner{self_.job, static_cast<std::uint32_t>(rank)};
    value* found = nullptr;
    call("PMIx_Get", &owner, key.c_str(), static_cast<info*>(nullptr), std::size_t{0}, &found);
    const std::unique_ptr<value, void (*)(void*)> held(found, std::free);
    if (!held || held->type != value::string || held->data.text == nullptr) return {};
    const std::unique_ptr<char, void (*)(void*)> text(held->data.text, std::free);
    return text.get();
  }

  void* library_;
  seconds patience_;
  process self_{};
};

}  // namespace coll::detail
