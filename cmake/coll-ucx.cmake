# Adds the static library behind coll::ucx if UCX is there, and otherwise sets coll_UCX_MISSING to a
# sentence. Like coll::compiled, it is built by the project that links it.
function(coll_add_ucx_library source)
  # UCX's own package file fails if it is read twice.
  if(NOT TARGET ucx::ucp)
    find_package(ucx 1.13 CONFIG QUIET)
  endif()
  if(NOT TARGET ucx::ucp)
    string(CONCAT missing "coll::ucx needs UCX 1.13 or later. Install libucx-dev (Debian, Ubuntu) "
      "or ucx-devel (Fedora), or set ucx_ROOT.")
    set(coll_UCX_MISSING "${missing}" PARENT_SCOPE)
    return()
  endif()
  add_library(coll-ucx STATIC EXCLUDE_FROM_ALL ${source})
  target_link_libraries(coll-ucx PUBLIC coll::coll ucx::ucp ucx::ucs)
  # A program that only calls connect() names nothing in the library, so the linker would drop it.
  target_link_options(coll-ucx INTERFACE LINKER:--undefined=coll_with_ucx)
  set_target_properties(coll-ucx PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
endfunction()
