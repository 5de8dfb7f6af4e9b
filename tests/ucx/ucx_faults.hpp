#pragma once

#include <atomic>

// Watches and disturbs this process's use of UCX, through the linker's --wrap.
namespace test::ucx {

inline std::atomic<int> endpoints;  ///< That are open.
inline std::atomic<bool> refuses_endpoints;

/// A process that is killed right after the next connection that UCX's TCP makes.
inline std::atomic<int> dies_after_connect;

/// Delivers the eager messages of each turn of the worker last, and in reverse.
inline std::atomic<bool> reorders;
inline std::atomic<int> overtaken;  ///< How many messages that has put behind a later one.

}  // namespace test::ucx
