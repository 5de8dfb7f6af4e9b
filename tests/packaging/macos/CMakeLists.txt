# All that coll offers on macOS, for `tools/dev macos` to cross-compile and link.
cmake_minimum_required(VERSION 3.22)
project(coll-for-macos LANGUAGES CXX)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)

set(COLL_BUILD_TOOLS ON)
set(COLL_BUILD_C ON)
set(COLL_INSTALL ON)
add_subdirectory(${root} coll)
coll_set_up_target(coll-compiled)
set_target_properties(coll-table PROPERTIES UNITY_BUILD ON)

coll_add_program(hello ${root}/examples/hello.cpp)
target_link_libraries(hello PRIVATE coll::compiled)

# As on a Mac, Python's own names are left for the loader to find.
set(nanobind ${COLL_MACOS_SDK}/pypi/nanobind)
file(GLOB python_headers ${COLL_MACOS_SDK}/conda/include/python3*)
file(GLOB sources CONFIGURE_DEPENDS ${root}/python/native/*.cpp)
add_library(_native MODULE ${sources})
coll_set_up_target(_native)
set_target_properties(_native PROPERTIES PREFIX "" UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
add_library(nanobind STATIC ${nanobind}/src/nb_combined.cpp)
target_compile_features(nanobind PRIVATE cxx_std_17)
target_include_directories(nanobind SYSTEM PUBLIC
  ${nanobind}/include ${nanobind}/ext/robin_map/include ${python_headers})
target_link_libraries(_native PRIVATE coll-table nanobind)
target_link_options(_native PRIVATE LINKER:-undefined,dynamic_lookup)
