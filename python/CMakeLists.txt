# The PyTorch backend's native module. pip builds this, through pyproject.toml.
cmake_minimum_required(VERSION 3.22)
project(coll-python LANGUAGES NONE)

include(prerequisites.cmake)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_subdirectory(.. coll)

# For every module. Before Python 3.12, nanobind reaches the stable ABI only by leaving its own
# library out of the module, to be imported from the package nanobind-backend.
set(coll_nanobind_options "")
if(SKBUILD_SABI_VERSION)
  set(coll_nanobind_options BACKEND_MODULE nanobind_backend)
endif()
if(NOT APPLE)  # There, a library's symbols never replace another's.
  add_link_options(LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${coll_nanobind_options} ${sources})
coll_set_up_target(_native)
# As one file, which reads the headers once.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_target_properties(coll-compiled PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(_native PRIVATE coll-table)
if(COLL_WITH_UCX)
  set_target_properties(coll-ucx PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(_native PRIVATE coll::ucx)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS _native LIBRARY DESTINATION coll)

add_subdirectory(cuda)
