find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(FATAL_ERROR "The tests need Catch2 v2 or v3: install catch2 (Debian, Ubuntu) or catch-devel (Fedora).")
endif()
find_path(COLL_EIGEN_PREFIX eigen3/Eigen/Core DOC "The folder that holds eigen3, for the tests")
if(NOT COLL_EIGEN_PREFIX)
  message(FATAL_ERROR "The tests need Eigen 3.4 or later: install libeigen3-dev (Debian, Ubuntu) or eigen3-devel (Fedora).")
endif()

# Sanitizers check the library and its programs; the rest of the tests gain nothing from them.
string(FIND "${CMAKE_CXX_FLAGS}" -fsanitize sanitizer_flag)
string(COMPARE EQUAL ${sanitizer_flag} -1 plain_build)

add_library(coll-test-support OBJECT
  support/assertions.cpp support/driven_clock.cpp support/job.cpp support/planned_call.cpp
  support/wrapped_calls.cpp)
coll_set_up_target(coll-test-support)
target_link_libraries(coll-test-support PUBLIC coll::compiled)
# For support/wrapped_calls.cpp.
set(wrapped _ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6chrono3_V212system_clock3nowEv
  nanosleep sched_yield ppoll epoll_wait timerfd_create syscall fork sendmsg)
if(COLL_PORTABLE_POSIX)
  list(APPEND wrapped poll pthread_cond_clockwait)
endif()
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(coll-test-support INTERFACE ${wrapped})
target_compile_definitions(coll-test-support PUBLIC COLL_CATCH_VERSION=${Catch2_VERSION_MAJOR})
if(Catch2_VERSION_MAJOR GREATER_EQUAL 3)
  target_link_libraries(coll-test-support PUBLIC Catch2::Catch2WithMain)
else()
  target_sources(coll-test-support PRIVATE support/catch2_main.cpp)
  set_source_files_properties(support/catch2_main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")
  target_link_libraries(coll-test-support PUBLIC Catch2::Catch2)
endif()

# CI sets this variable, so that a test which lacks something fails.
string(COMPARE NOTEQUAL "$ENV{COLL_TEST_NO_SKIPS}" "" no_skips)

function(coll_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT_MODIFICATION
    "COLL_RANK=unset:;COLL_SIZE=unset:;COLL_ROOT=unset:;COLL_TRANSPORT=unset:;COLL_TIMEOUT=unset:")
  if(COLL_PORTABLE_POSIX)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT COLL_TEST_POSIX=1)
  endif()
  if(NOT no_skips)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

# Compiles a program's files in batches, each of which instantiates the library once.
function(coll_share_instantiations target batch)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
endfunction()

# coll_add_cases(NAME BATCH TOPIC...): the objects of those topics' files.
function(coll_add_cases name batch)
  list(TRANSFORM ARGN REPLACE ".+" "*/\\0_test.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources ${patterns})
  add_library(${name} OBJECT ${sources})
  coll_set_up_target(${name})
  target_link_libraries(${name} PRIVATE coll-test-support)
  target_include_directories(${name} SYSTEM PRIVATE ${COLL_EIGEN_PREFIX})
  coll_share_instantiations(${name} ${batch})
endfunction()

# One program, with one CTest test for each file's tag.
set(topics property sequence numbers types interface forms transform requests transfers split policy
  placement tuning compatibility refusal failure revoke ports startup launch report loss shrink chaos links trace process
  halo resize elements eigen wildcards cancel sparse senders system sharing staging parts)
if(plain_build)
  list(APPEND topics footprint growth)
endif()
coll_add_cases(coll-test-cases 13 ${topics})
coll_add_program(coll-tests)
target_link_libraries(coll-tests PRIVATE coll-test-support)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")  # The prover has no threads.
  set(proofs verify flaws cluster)
  coll_add_cases(coll-proof-cases 0 ${proofs})
  target_link_libraries(coll-tests PRIVATE coll-proof-cases)
  list(APPEND topics ${proofs})
endif()
target_link_libraries(coll-tests PRIVATE coll-test-cases)
foreach(topic IN LISTS topics)
  coll_add_test(${topic} coll-tests "[${topic}]")
endforeach()
set_tests_properties(${topics} PROPERTIES LABELS host)
if(plain_build)
  coll_add_test(verify-1000 coll-tests "[thousand]")
  coll_add_test(forked coll-tests "[forked]")  # ThreadSanitizer allows no thread after such a fork.
  coll_add_test(soak coll-tests "[soak]")
  set_tests_properties(soak PROPERTIES PROCESSORS 2)  # Both of its ranks spin.
  set_tests_properties(verify-1000 PROPERTIES COST 50)
endif()

set(scripts ${CMAKE_CURRENT_SOURCE_DIR})
set(bin ${PROJECT_BINARY_DIR}/bin)
coll_add_test(coll-run ${scripts}/tools/coll-run.sh ${bin})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # coll-bench, libcoll.so and the examples have no threads that the other tests lack.
  set_target_properties(coll-bench coll-c PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  add_subdirectory(c)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
  coll_add_program(idle_racer tools/idle_racer.cpp)
  target_compile_options(idle_racer PRIVATE -O0)
  target_link_libraries(idle_racer PRIVATE coll::bench)
  coll_add_test(coll-bench ${scripts}/tools/coll-bench.sh ${bin})
  coll_add_test(examples ${scripts}/packaging/examples.sh ${bin})
endif()

if(NOT plain_build)
  # Other tests check the optimised reduction loops.
  target_compile_options(coll-table PRIVATE -O0)
endif()

if(plain_build)
  coll_add_program(rank bootstrap/rank.cpp)
  target_compile_options(rank PRIVATE -O0)
  target_link_libraries(rank PRIVATE coll::compiled)
  coll_add_test(hosts ${scripts}/bootstrap/hosts.sh ${bin})
  coll_add_test(wire-bytes ${scripts}/policies/wire_bytes.sh ${bin})
  coll_add_program(schedules ${PROJECT_SOURCE_DIR}/bench/schedules.cpp)
  target_link_libraries(schedules PRIVATE coll::compiled)
  coll_add_test(counted schedules)
  coll_add_test(scale ${scripts}/bootstrap/scale.sh ${bin})
  set_tests_properties(hosts PROPERTIES COST 30)
  set_tests_properties(scale PROPERTIES PROCESSORS 2)
  # Debian's two, and any more whose prefixes are given.
  set(COLL_TEST_MPI "" CACHE STRING "Prefixes of further MPI installations to start jobs under")
  set(mpirun ${scripts}/bootstrap/mpirun.sh ${bin} $<TARGET_FILE:coll-compiled>)
  foreach(mpi IN ITEMS openmpi mpich)
    coll_add_test(mpirun-${mpi} ${mpirun} mpiexec.${mpi} mpicxx.${mpi})
  endforeach()
  foreach(prefix IN LISTS COLL_TEST_MPI)
    get_filename_component(name ${prefix} NAME)
    coll_add_test(mpirun-at-${name} ${mpirun} ${prefix}/bin/mpiexec ${prefix}/bin/mpicxx
      -Wl,-rpath,${prefix}/lib)
    set_tests_properties(mpirun-at-${name} PROPERTIES LABELS launchers)
  endforeach()
  if(COLL_TEST_TORCHRUN)
    coll_add_test(torchrun ${scripts}/bootstrap/torchrun.sh ${bin} ${COLL_TEST_TORCHRUN})
    set_tests_properties(torchrun PROPERTIES LABELS launchers)
  endif()
  coll_add_test(srun ${scripts}/bootstrap/srun.sh ${bin})

  coll_add_test(misuse ${scripts}/collectives/misuse.sh ${CMAKE_CXX_COMPILER}
    ${CMAKE_CURRENT_SOURCE_DIR}/collectives/misuse.cpp -std=c++20 -I${PROJECT_SOURCE_DIR}/include
    -idirafter ${COLL_EIGEN_PREFIX})
  coll_add_test(layers ${scripts}/packaging/layers.sh)
  coll_add_test(version ${scripts}/packaging/version.sh ${CMAKE_CXX_COMPILER} ${PROJECT_VERSION})
  coll_add_program(draw-pictures ${PROJECT_SOURCE_DIR}/docs/pictures/draw.cpp)
  target_compile_options(draw-pictures PRIVATE -O0)
  coll_add_test(pictures ${scripts}/packaging/pictures.sh ${bin}/draw-pictures)
  set(ways installed fetched archive pkg-config bare bazel)
  foreach(way IN LISTS ways ITEMS missing)
    coll_add_test(package-${way} ${scripts}/packaging/package.sh ${bin} ${way}
      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
  endforeach()
  list(TRANSFORM ways PREPEND package-)
  coll_add_test(headers ${scripts}/packaging/headers.sh ${CMAKE_CXX_COMPILER} clang++-19)
  coll_add_test(shared-objects ${scripts}/packaging/shared-objects.sh ${bin} ${CMAKE_CXX_COMPILER})
  coll_add_test(manual ${scripts}/packaging/manual.sh ${CMAKE_CXX_COMPILER})
  coll_add_test(mpi-transport ${scripts}/packaging/mpi-transport.sh mpiexec.mpich mpicxx.mpich
    $<TARGET_FILE:coll-compiled>)
  coll_add_test(released-examples ${scripts}/compatibility/examples.sh ${bin} ${CMAKE_CXX_COMPILER}
    $<TARGET_FILE:coll-compiled>)
  coll_add_test(compilers ${scripts}/packaging/compilers.sh ${bin})
  coll_add_program(padded resources/padded.cpp)
  target_compile_options(padded PRIVATE -O0)
  target_link_libraries(padded PRIVATE coll::compiled)
  target_link_options(padded PRIVATE LINKER:-S)  # valgrind 3.19 cannot read clang's DWARF 5.
  set_target_properties(padded PROPERTIES EXCLUDE_FROM_ALL ON)
  coll_add_test(valgrind ${scripts}/resources/valgrind.sh ${bin})
  coll_add_test(docs ${scripts}/packaging/docs.sh)
  # `tools/dev users` runs these, which are slow because they build and start jobs as users do.
  set_tests_properties(${ways} headers shared-objects manual mpi-transport released-examples docs
    compilers valgrind srun
    PROPERTIES LABELS users)
  set_tests_properties(headers compilers PROPERTIES COST 100)
endif()

if(COLL_PORTABLE_POSIX)
  coll_add_test(posix-only ${scripts}/packaging/posix-only.sh ${CMAKE_CXX_COMPILER})
  return()  # The rest is of CUDA, UCX and LD_PRELOAD, which are for Linux.
endif()

# AddressSanitizer cannot follow the stand-in's fibers.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND AND no_skips AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "COLL_TEST_NO_SKIPS is set, but no CUDA Toolkit 12 or later was found for the device tests.")
elseif(NOT CUDAToolkit_FOUND)
  message(NOTICE "No CUDA Toolkit 12 or later was found, so the device tests are left out.")
elseif(COLL_BUILD_GPU_CHECK)
  add_subdirectory(device/gpu-check)
elseif(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  add_subdirectory(device)
endif()

# Sanitizers would report on UCX's insides, so their builds test zero-copy links by support/lazy.hpp.
if(plain_build AND TARGET coll::ucx AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(ucx EXCLUDE_FROM_ALL)
endif()

if(plain_build AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(mpi EXCLUDE_FROM_ALL)
endif()
