# Cross-compiles for macOS on Apple's processors, with clang and lld. COLL_MACOS_SDK is the folder
# that `tools/dev macos` fetches.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES COLL_MACOS_SDK)

set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET arm64-apple-macos13.3)
set(CMAKE_OSX_SYSROOT ${COLL_MACOS_SDK})
set(CMAKE_INSTALL_NAME_TOOL false)  # CMake insists on one, but needs it only to install.

# The notes in libc++ 16 of what each macOS lacks do not compile with a later clang.
set(CMAKE_CXX_FLAGS_INIT "-stdlib++-isystem ${COLL_MACOS_SDK}/conda/include/c++/v1 -D_LIBCPP_DISABLE_AVAILABILITY")
# With modules, Apple's <math.h> would leave INFINITY to a newer <float.h> than this compiler's.
string(APPEND CMAKE_CXX_FLAGS_INIT " -Xclang -fno-cxx-modules")
foreach(kind IN ITEMS EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -L${COLL_MACOS_SDK}/conda/lib")
endforeach()

set(CMAKE_PREFIX_PATH ${COLL_MACOS_SDK}/headers)
set(CMAKE_FIND_ROOT_PATH ${COLL_MACOS_SDK})
foreach(kind IN ITEMS INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
