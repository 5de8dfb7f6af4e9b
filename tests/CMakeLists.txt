find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(FATAL_ERROR "The tests need Catch2 v2 or v3: install catch2 (Debian, Ubuntu) or catch-devel (Fedora).")
endif()

# Sanitizers check the library and its programs; the rest of the tests gain nothing from them.
string(FIND "${CMAKE_CXX_FLAGS}" -fsanitize sanitizer_flag)
string(COMPARE EQUAL ${sanitizer_flag} -1 plain_build)

add_library(coll-test-job STATIC support/job.cpp)
coll_set_up_target(coll-test-job)

add_library(coll-test-support OBJECT support/assertions.cpp support/planned_call.cpp)
coll_set_up_target(coll-test-support)
target_link_libraries(coll-test-support PUBLIC coll-test-job)
target_compile_definitions(coll-test-support PUBLIC COLL_CATCH_VERSION=${Catch2_VERSION_MAJOR})
if(Catch2_VERSION_MAJOR GREATER_EQUAL 3)
  target_link_libraries(coll-test-support PUBLIC Catch2::Catch2WithMain)
else()
  target_sources(coll-test-support PRIVATE support/catch2_main.cpp)
  set_source_files_properties(support/catch2_main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")
  target_link_libraries(coll-test-support PUBLIC Catch2::Catch2)
endif()

function(coll_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT_MODIFICATION
    "COLL_RANK=unset:;COLL_SIZE=unset:;COLL_ROOT=unset:;COLL_TRANSPORT=unset:;COLL_TIMEOUT=unset:")
endfunction()

# Lets a file that includes <coll/coll.hpp> use the copy of connect() in coll-test-job.
function(coll_use_prebuilt target source)
  set_source_files_properties(${source} TARGET_DIRECTORY ${target}
    PROPERTIES COMPILE_OPTIONS "-include;${PROJECT_SOURCE_DIR}/tests/support/prebuilt.hpp")
  target_link_libraries(${target} PRIVATE coll-test-job)
endfunction()

# Compiles a program's files in batches, each of which instantiates the library once.
function(coll_share_instantiations target batch)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
endfunction()

# One program, with one CTest test for each file's tag.
set(topics property sequence numbers interface forms transform requests transfers split policy verify
  tuning refusal failure startup launch report loss shrink chaos trace)
if(plain_build)
  list(APPEND topics footprint)
endif()
list(TRANSFORM topics APPEND _test.cpp OUTPUT_VARIABLE sources)
coll_add_program(coll-tests ${sources})
target_link_libraries(coll-tests PRIVATE coll-test-support)
coll_share_instantiations(coll-tests 11)
foreach(topic IN LISTS topics)
  coll_add_test(${topic} coll-tests "[${topic}]")
endforeach()
set_tests_properties(${topics} PROPERTIES LABELS host)
if(plain_build)
  coll_add_test(verify-1000 coll-tests "[thousand]")
  coll_add_test(soak coll-tests "[soak]")
  set_tests_properties(soak PROPERTIES RUN_SERIAL ON)
endif()
# These stage faults a fraction of a second apart.
set_tests_properties(refusal failure startup launch report loss shrink chaos trace
  PROPERTIES RUN_SERIAL ON)

set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
set(bin ${PROJECT_BINARY_DIR}/bin)
coll_add_test(coll-run ${scripts}/coll-run.sh ${bin})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # The prover has no threads, and coll-bench and the examples none that the other tests lack.
  set_tests_properties(verify PROPERTIES DISABLED ON)
  set_target_properties(coll-bench PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
  coll_add_test(coll-bench ${scripts}/coll-bench.sh ${bin})
  coll_add_test(examples ${scripts}/examples.sh ${bin})
endif()
if(NOT plain_build)
  coll_use_prebuilt(coll-bench ${PROJECT_SOURCE_DIR}/bench/coll-bench/main.cpp)
endif()

if(plain_build)
  coll_add_program(rank programs/rank.cpp)
  target_compile_options(rank PRIVATE -O0)
  target_include_directories(rank BEFORE PRIVATE support/light)
  target_link_libraries(rank PRIVATE coll-test-job)
  coll_add_test(hosts ${scripts}/hosts.sh ${bin})
  coll_add_test(scale ${scripts}/scale.sh ${bin})
  set_tests_properties(hosts scale PROPERTIES RUN_SERIAL ON)
  # Debian's two, and any more whose prefixes are given.
  set(COLL_TEST_MPI "" CACHE STRING "Prefixes of further MPI installations to start jobs under")
  set(mpirun ${scripts}/mpirun.sh ${bin} $<TARGET_FILE:coll-test-job>)
  foreach(mpi IN ITEMS openmpi mpich)
    coll_add_test(mpirun-${mpi} ${mpirun} mpiexec.${mpi} mpicxx.${mpi})
  endforeach()
  foreach(prefix IN LISTS COLL_TEST_MPI)
    get_filename_component(name ${prefix} NAME)
    coll_add_test(mpirun-at-${name} ${mpirun} ${prefix}/bin/mpiexec ${prefix}/bin/mpicxx
      -Wl,-rpath,${prefix}/lib)
  endforeach()

  coll_add_test(misuse ${scripts}/misuse.sh ${CMAKE_CXX_COMPILER}
    ${CMAKE_CURRENT_SOURCE_DIR}/misuse/misuse.cpp -std=c++20 -I${PROJECT_SOURCE_DIR}/include)
  foreach(way IN ITEMS missing installed fetched archive pkg-config bare bazel)
    coll_add_test(package-${way} ${scripts}/package.sh ${bin} ${way}
      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
  endforeach()
  coll_add_test(headers ${scripts}/headers.sh ${CMAKE_CXX_COMPILER} clang++-19)
  coll_add_test(shared-objects ${scripts}/shared-objects.sh ${bin} ${CMAKE_CXX_COMPILER})
  coll_add_test(manual ${scripts}/manual.sh ${CMAKE_CXX_COMPILER})
  coll_add_test(mpi-transport ${scripts}/mpi-transport.sh mpiexec.mpich mpicxx.mpich)
  # `tools/dev users` runs these, which are slow because they build as users do.
  set_tests_properties(package-installed package-fetched package-archive
    package-pkg-config package-bare package-bazel headers shared-objects manual mpi-transport
    PROPERTIES LABELS users)
endif()

# AddressSanitizer cannot follow the stand-in's fibers.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(NOTICE "No CUDA Toolkit 12 or later was found, so the device tests are left out.")
elseif(COLL_BUILD_GPU_CHECK)
  add_subdirectory(gpu-check)
elseif(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  add_subdirectory(device)
endif()
