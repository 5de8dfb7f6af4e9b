#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "../descriptor.hpp"

// Shared memory is a memfd.
namespace coll::detail {

inline constexpr bool shared_memory_has_inode = true;

/// The size of the file that holds this much memory.
constexpr std::size_t shared_file_bytes(std::size_t bytes) { return bytes; }

/// Its size is sealed, so no access can fault.
inline descriptor open_shared_memory(std::size_t bytes) {
  descriptor file(checked(::memfd_create("coll", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  checked(::ftruncate(file.get(), static_cast<off_t>(bytes)), "ftruncate");
  checked(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), "fcntl");
  return file;
}

}  // namespace coll::detail
