find_package(nlohmann_json 3.9 QUIET)
if(NOT nlohmann_json_FOUND)
  set(missing "coll-bench needs nlohmann/json: install nlohmann-json3-dev (Debian, Ubuntu) or json-devel (Fedora).")
  if(COLL_BUILD_TESTS)
    message(FATAL_ERROR "${missing}")
  endif()
  message(WARNING "${missing} It is left out; the library and coll-run do not need it.")
  return()
endif()

coll_add_program(coll-bench
  coll-bench/main.cpp coll-bench/cases.cpp coll-bench/doctor.cpp coll-bench/flags.cpp
  coll-bench/report.cpp)
target_link_libraries(coll-bench PRIVATE nlohmann_json::nlohmann_json)
