# The PyTorch backend's native module. pip builds this, through pyproject.toml.
cmake_minimum_required(VERSION 3.22)
project(coll-python LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_subdirectory(.. coll)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS native/module.cpp)
coll_set_up_target(_native)
set_target_properties(coll-compiled PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(_native PRIVATE coll-table)
if(COLL_WITH_UCX)
  set_target_properties(coll-ucx PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(_native PRIVATE coll::ucx)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS _native LIBRARY DESTINATION coll)
