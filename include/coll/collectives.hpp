#pragma once

/// @file
/// Every call on a communicator, without `connect`. It includes no Asio, JSON or CUDA, and is all
/// that a file which is handed a communicator needs.
///
/// These rules hold for all the calls:
///
/// - The first argument says where the call runs. `comm` blocks and uses host memory,
///   `comm.async()` returns a `coll::request`, and `gpu.on(stream)` enqueues the call on a CUDA
///   stream. See `coll::communicator`.
/// - A buffer is a contiguous range, such as a `std::vector`, a `std::array`, a `std::span` or a C
///   array, of a type for which `coll::is_element` holds. It takes the place of MPI's pointer,
///   count and datatype. Wrap a pointer as `std::span(pointer, count)`. Only
///   `coll::broadcast_resize` resizes a buffer.
/// - Any count works, including 0, fewer elements than ranks, and more than 2^32.
/// - All ranks must make the same collectives in the same order, with the same type, count,
///   operator, root and algorithm. Every message is checked for that, and a difference is an error.
/// - A failed call throws `coll::error`. With `comm.async()` the request throws it, and on a GPU
///   `synchronize` or `check` does; but the call itself may throw for a bad argument or an earlier
///   failure. The input of an out-of-place call is untouched; the output is unspecified, and is
///   never written after the throw.
///
/// The declarations use these names, which are the library's own and which a program never spells:
///
/// | Name | Stands for |
/// |---|---|
/// | `execution_place` | a first argument: a communicator, or an executor made from one |
/// | `buffer` | a range |
/// | `in_place_buffer` | a range, other than a vector of Eigen's that is const or a temporary |
/// | `single_value` | one object that is not a range, or a vector of Eigen's |
/// | `sizes` | counts or displacements: a range of `std::size_t`, or a braced list |
/// | `deduced` | a template argument that the call works out if it is left out |
/// | `element_of<In>` | the element type of a buffer |
/// | `result_on<On>` | `void`, or `coll::request` if the first argument is `comm.async()` |
/// | `status_on<On>` | `coll::message_status`, or `coll::request` likewise |
/// | `source_filter` | a rank, or `coll::any_source` |
/// | `tag_filter` | a tag, or `coll::any_tag` |

#include "all_gather.hpp"
#include "all_reduce.hpp"
#include "all_to_all.hpp"
#include "barrier.hpp"
#include "broadcast.hpp"
#include "communicator.hpp"
#include "error.hpp"
#include "float16.hpp"
#include "gather.hpp"
#include "halo.hpp"
#include "is_element.hpp"
#include "message_status.hpp"
#include "operators.hpp"
#include "policies/automatic_with.hpp"
#include "policy.hpp"
#include "probe.hpp"
#include "reduce.hpp"
#include "reduce_scatter.hpp"
#include "request.hpp"
#include "scan.hpp"
#include "scatter.hpp"
#include "send_recv.hpp"
#include "shared_allocator.hpp"
#include "sparse_all_to_all.hpp"
#include "transform_all_reduce.hpp"
