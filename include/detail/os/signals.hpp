#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <csignal>
#include <vector>

#include "../base/immovable.hpp"

// The application's signals, which coll and the libraries that it uses must leave alone.
namespace coll::detail {

/// A thread that is started while this lives receives only the signals that it raises itself.
class signals_blocked : immovable {
 public:
  signals_blocked() {
    sigset_t all{};
    sigfillset(&all);  // This and sigdelset are macros on macOS.
    // Blocked, these would kill the process without running the application's handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// The signals whose handlers are in the shared library that defines `symbol`.
inline std::vector<int> signals_handled_by_library_of(const char* symbol) {
  const auto library_of = [](void* address) -> void* {
    Dl_info found{};
    return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
  };
  void* const library = library_of(::dlsym(RTLD_DEFAULT, symbol));
  std::vector<int> handled;
  for (int number = 1; library != nullptr && number < NSIG; ++number) {
    struct sigaction now{};
    if (::sigaction(number, nullptr, &now) == 0 &&
        library_of(reinterpret_cast<void*>(now.sa_handler)) == library)
      handled.push_back(number);
  }
  return handled;
}

}  // namespace coll::detail
