#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../../coll/policies/barrier.hpp"
#include "context.cuh"
#include "launcher.cuh"
#include "setup_channel.cuh"
#include "windows.cuh"

namespace coll::detail::device {

// Not within the class, since nvcc may name them in the code that it generates.
struct allocate_call : barrier_call {
  static constexpr call_rules rules = barrier_call::rules.serving("allocate");
};
struct deallocate_call : barrier_call {
  static constexpr call_rules rules = barrier_call::rules.serving("deallocate");
};
struct register_call : barrier_call {
  static constexpr call_rules rules = barrier_call::rules.serving("register_buffer");
};
struct deregister_call : barrier_call {
  static constexpr call_rules rules = barrier_call::rules.serving("deregister_buffer");
};

/// The collective calls that add and remove windows.
///
/// Each starts with a barrier on the device, which is checked like any call and shows that no rank
/// has a kernel left waiting. The rest is done by host calls, since allocating, mapping and freeing
/// can each wait for a running kernel.
class registration {
 public:
  registration(context& gpu, std::source_location where)
      : gpu_(gpu), scope_(gpu.links.device()), ranks_(gpu.host, where), where_(where) {}

  /// Throws `errc::resource` on every rank if any has no room; the communicator remains usable.
  std::byte* allocate(std::size_t bytes) {
    meet<allocate_call>([] {});
    const int number = agree_on_number();
    void* memory = nullptr;
    const bool has_room = succeeded(cudaMalloc(&memory, larger(bytes, std::size_t{1})));
    device_memory owned(static_cast<std::byte*>(memory));
    const std::vector<int> lacking = ranks_where(!has_room);
    if (!lacking.empty()) {
      owned.reset();
      ranks_where(false);  // No kernel waits for a rank that is still freeing.
      throw error(errc::resource, lacking,
                  concat("coll: ", name_ranks(lacking), " had too little GPU memory for allocate"));
    }
    std::byte* const data = owned.get();
    add({data, bytes, number, false, std::move(owned), {}});
    return data;
  }

  /// Returns whether every peer can read it.
  bool add(const std::byte* data, std::size_t bytes) {
    meet<register_call>([&] { to_launch().require_reachable(data, bytes, "buffer"); });
    const int number = agree_on_number();
    return add({const_cast<std::byte*>(data), bytes, number, false, {}, {}});
  }

  void remove(const std::byte* data, bool is_owned) {
    window* const found = gpu_.links.windows().starting_at(data);
    const auto check = [&] {
      if (found != nullptr && (found->owned != nullptr) == is_owned) return;
      gpu_.state.refuse(errc::invalid_argument,
                        concat("passed a buffer that is not the start of one from ",
                               is_owned ? "allocate" : "register_buffer"));
    };
    is_owned ? meet<deallocate_call>(check) : meet<deregister_call>(check);
    const std::vector<int> numbers = guarded([&] { return ranks_.gather(found->number); });
    if (std::ranges::count(numbers, found->number) != std::ssize(numbers)) {
      gpu_.state.refuse(errc::invalid_argument,
                        "passed a buffer other than the one that the other ranks are releasing");
    }
    install(found->number, std::vector<std::byte*>(numbers.size()));
    found->imports.clear();
    ranks_where(false);  // Freeing memory that another process has open is undefined.
    gpu_.links.windows().remove(found->number);
    ranks_where(false);  // No kernel waits for a rank that is still freeing.
  }

  /// For NCCL's interface, in which each rank deregisters when it likes. A peer that lends from its
  /// share of the window afterwards fails the call.
  void remove_alone(const std::byte* data) {
    gpu_.order.drain();
    const int number = gpu_.links.windows().starting_at(data)->number;
    install(number, std::vector<std::byte*>(gpu_.links.routes().size()));
    gpu_.links.windows().remove(number);
  }

 private:
  [[nodiscard]] launcher to_launch() const {
    return {gpu_, gpu_.links.own_stream().get(), gpu_.state.facts().timeout};
  }

  /// Whatever goes wrong in `work` fails the device communicator.
  template <class Work>
  auto guarded(const Work& work) const -> decltype(work()) {
    try {
      return work();
    } catch (const runtime_failure& failure) {
      gpu_.state.report_own_fault(errc::cuda, concat("got an error from CUDA: ", failure.what()));
    } catch (const error& failure) {
      gpu_.state.history().fail(failure);
    }
    gpu_.state.throw_failure();
  }

  template <class Call, class Check>
  void meet(const Check& check) {
    const no_operator none;
    to_launch().run(device_form_of<Call, direct, std::byte, no_operator>, {}, &none, where_, check);
    gpu_.order.drain();
    gpu_.check();
  }

  std::vector<int> ranks_where(bool condition) const {
    const std::vector<char> all = guarded([&] { return ranks_.gather(condition ? '1' : '0'); });
    std::vector<int> found;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank] == '1') found.push_back(static_cast<int>(rank));
    }
    return found;
  }

  [[nodiscard]] int agree_on_number() const {
    const auto all = guarded([&] { return ranks_.gather(gpu_.links.windows().taken()); });
    for (std::size_t number = 0; number < most_windows; ++number) {
      if (std::ranges::none_of(all, [number](const auto& each) { return each[number]; }))
        return static_cast<int>(number);
    }
    throw error(errc::resource, {},
                concat("coll: a device communicator holds at most ", most_windows,
                       " allocated or registered buffers; use parts of a few large ones"));
  }

  bool add(window made) {
    fabric& links = gpu_.links;
    const auto me = static_cast<std::size_t>(gpu_.state.facts().rank);
    const auto addresses = guarded([&] { return ranks_.gather(window_address::of(made.data)); });
    const std::size_t size = addresses.size();
    std::vector<std::byte*> mapped(size);
    std::vector<char> opened(size, 1);
    for (std::size_t peer = 0; peer < size; ++peer) {
      if (peer == me) continue;
      if (links.sizes().all_direct)
        mapped[peer] = open(addresses[peer], links.routes()[peer], made);
      opened[peer] = static_cast<char>(mapped[peer] != nullptr);
    }
    install(made.number, mapped);
    const auto all = guarded([&] { return ranks_.gather(std::span<const char>(opened)); });
    made.is_lendable = true;
    for (std::size_t peer = 0; peer < size; ++peer) made.is_lendable &= all[peer * size + me] != 0;
    const bool is_lendable = made.is_lendable;
    links.windows().add(std::move(made));
    return is_lendable;
  }

  static std::byte* open(const window_address& theirs, const fabric::route& to, window& made) {
    if (!to.imports_ours) return theirs.exported || to.shares_gpu ? theirs.pointer : nullptr;
    void* start = nullptr;
    if (!theirs.exported ||
        !succeeded(cudaIpcOpenMemHandle(&start, theirs.handle, cudaIpcMemLazyEnablePeerAccess))) {
      return nullptr;
    }
    return made.imports.emplace_back(static_cast<std::byte*>(start)).get() + theirs.offset;
  }

  void install(int number, const std::vector<std::byte*>& mapped) const {
    std::byte** const row =
        gpu_.links.for_kernels().windows + static_cast<std::size_t>(number) * mapped.size();
    guarded([&] {
      copy_now(row, mapped.data(), mapped.size() * sizeof(std::byte*), gpu_.links.own_stream());
    });
  }

  context& gpu_;
  device_scope scope_;
  setup_channel ranks_;
  std::source_location where_;
};

}  // namespace coll::detail::device
