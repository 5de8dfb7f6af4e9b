# A user's project in one LANGUAGE, which is C or Fortran. The scripts in the folder above build it.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES ${LANGUAGE})

find_package(coll 0.2 REQUIRED ${COMPONENTS})
if(LANGUAGE STREQUAL C)
  add_executable(example ../../../examples/heat.c)
else()
  add_executable(example ${coll_FORTRAN_SOURCE} ../../../examples/power_method.f90)
endif()
target_link_libraries(example PRIVATE coll::c)
