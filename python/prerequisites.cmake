# Finds what a build of the Python package needs. What pip cannot fetch, the compiler and Python's
# headers, stops the build with a sentence that says what to install.

if(WIN32)
  message(FATAL_ERROR "coll does not run on Windows itself. Install it under WSL 2.")
endif()

if(NOT CMAKE_CXX_COMPILER)
  include(CheckLanguage)
  check_language(CXX)
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "coll needs a C++ compiler to build from source, and found none that works. "
      "Install g++ (apt), gcc-c++ (dnf) or cxx-compiler (conda), or on macOS run xcode-select --install.")
  endif()
  # Of CXX="ccache g++", check_language keeps only the first word.
  unset(CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
endif()
enable_language(CXX)
if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "coll needs g++ 12 or clang 16, or later, but ${CMAKE_CXX_COMPILER} is version "
    "${CMAKE_CXX_COMPILER_VERSION}. Install g++-12 (apt), gcc-toolset-12 (dnf), llvm (brew) or "
    "cxx-compiler (conda), and name it in the variable CXX.")
endif()

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "coll needs the headers of Python 3.10 or later. Install python3-dev (apt) or "
    "python3-devel (dnf); brew's and conda's Python include them.")
endif()
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "coll needs nanobind to build. pip fetches it, unless it is given "
    "--no-build-isolation; in that case run pip install nanobind first.")
endif()

# Defines `target` from a build requirement that holds only headers. Without build isolation that
# package may be absent, and cmake/coll-dependencies.cmake then looks for the system's.
function(coll_use_headers_from_pip target package header)
  find_path(COLL_PIP_${package} ${header} PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES ${package}/include
    NO_DEFAULT_PATH)
  if(COLL_PIP_${package})
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${COLL_PIP_${package}})
    message(STATUS "Found ${target}: ${COLL_PIP_${package}}")
  endif()
endfunction()
coll_use_headers_from_pip(Boost::headers libboost_headers boost/asio/io_context.hpp)
coll_use_headers_from_pip(nlohmann_json::nlohmann_json nlohmann_json nlohmann/json.hpp)
