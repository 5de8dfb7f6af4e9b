#pragma once

#include <dlfcn.h>

#include <string>

#include "ancestors.hpp"
#include "system.hpp"

// Libraries that are loaded at run time, so that a build needs nothing of them.
namespace coll::detail {

/// Null if it is missing. With no `library`, it is looked for in the whole process.
template <class Type>
Type* find_symbol(const char* name, void* library = RTLD_DEFAULT) {
  return reinterpret_cast<Type*>(::dlsym(library, name));
}

/// Loads a launcher's library, such as "libpmix" of version 2. The application's own copy comes
/// first, then the one that the launcher uses, then the system's. Null if there is none.
inline void* load_launcher_library(const std::string& stem, int version) {
  const std::string name = library_file(stem, version);
  if (void* const loaded = ::dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
  for (const int process : ancestors()) {
    const std::string path = mapped_by(process, stem + ".so");
    if (path.empty()) continue;
    if (void* const launchers = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return launchers;
  }
  return ::dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);
}

}  // namespace coll::detail
