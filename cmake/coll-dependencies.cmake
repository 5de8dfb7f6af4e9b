# Finds what coll::coll links to, for coll's own build and for find_package(coll) alike.
# Sets coll_MISSING to a sentence if something is not there.
set(coll_MISSING "")

find_package(Threads QUIET)
if(NOT Threads_FOUND)
  set(coll_MISSING "coll needs POSIX threads, and a project that enables the CXX language.")
endif()

if(NOT TARGET Boost::headers)
  find_package(Boost 1.74 CONFIG QUIET)
endif()
if(NOT TARGET Boost::headers)
  # Some packages of Boost's headers carry no CMake files.
  find_path(Boost_INCLUDE_DIR boost/asio/io_context.hpp
    HINTS ${Boost_ROOT} ${BOOST_ROOT} ENV BOOST_ROOT PATH_SUFFIXES include)
  set(coll_boost_version 0)
  if(EXISTS "${Boost_INCLUDE_DIR}/boost/version.hpp")
    file(STRINGS "${Boost_INCLUDE_DIR}/boost/version.hpp" coll_boost_version
      REGEX "^#define BOOST_VERSION ")
    string(REGEX MATCH "[0-9]+" coll_boost_version "${coll_boost_version}")
  endif()
  if(coll_boost_version GREATER_EQUAL 107400)
    add_library(Boost::headers INTERFACE IMPORTED)
    set_target_properties(Boost::headers PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${Boost_INCLUDE_DIR}")
  else()
    string(CONCAT coll_MISSING "coll needs the headers of Boost 1.74 or later. Install "
      "libboost-dev (Debian, Ubuntu) or boost-devel (Fedora), or set Boost_ROOT.")
  endif()
  unset(coll_boost_version)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.9 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  string(CONCAT coll_MISSING "coll needs nlohmann/json 3.9 or later. Install nlohmann-json3-dev "
    "(Debian, Ubuntu) or json-devel (Fedora), or set nlohmann_json_ROOT.")
endif()
