# Puts the Python package, with its module for CUDA tensors, into gpu-check's folder and the stand-in's.
# COLL_TEST_PYTHON is an interpreter that has nanobind. The modules are for any Python from 3.10.
set(Python_EXECUTABLE ${COLL_TEST_PYTHON})
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${COLL_TEST_PYTHON} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include(${nanobind_folder}/nanobind-config.cmake)
include(${PROJECT_SOURCE_DIR}/python/cuda/module.cmake)
set(coll_nanobind_options BACKEND_MODULE nanobind_backend)
set(coll_as_in_wheel -s LINKER:--gc-sections LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/exports.map)

# Nothing in the checks is timed, so the host's side is built for a short compile.
if(NOT TARGET check-native)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/native/*.cpp)
  nanobind_add_module(check-native NOMINSIZE NB_SUPPRESS_WARNINGS ${coll_nanobind_options} ${sources})
  coll_set_up_target(check-native)
  target_compile_options(check-native PRIVATE -O0)
  target_link_libraries(check-native PRIVATE coll-table)
  target_link_options(check-native PRIVATE ${coll_as_in_wheel})
  set_target_properties(check-native PROPERTIES OUTPUT_NAME _native EXCLUDE_FROM_ALL ON)
endif()

# Adds the target `name`, which fills `folder`-python and packs that as `folder`/python.tar.gz, a
# third of the size. Its module, `name`-module, links `table`.
function(coll_add_python_folder name folder table)
  coll_add_cuda_module(${name}-module ${table})
  target_compile_options(${name}-module PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set_target_properties(${name}-module PROPERTIES EXCLUDE_FROM_ALL ON)
  set(package ${folder}-python/coll)
  add_custom_target(${name}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/coll ${package}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/tests/cuda ${folder}-python
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:check-native> $<TARGET_FILE:${name}-module> ${package}
    COMMAND ${CMAKE_COMMAND} -E chdir ${folder}-python ${CMAKE_COMMAND} -E tar czf ${folder}/python.tar.gz .
    DEPENDS check-native ${name}-module)
endfunction()
