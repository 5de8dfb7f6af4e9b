// Stands in for libcuda.so.1. Memory that starts with a certain integer is on the device.

#include <cstring>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int cuPointerGetAttribute(void* data, int attribute, const void* address) {
  int first = 0;
  if (address != nullptr) std::memcpy(&first, address, sizeof first);
  if (attribute != 2 || first != 0xDE71CE) return 1;
  *static_cast<unsigned*>(data) = 2;
  return 0;
}
