#pragma once

/// @file
/// The C interface, for C99 and for the languages that can call it. Link with `libcoll.so`.
///
/// These rules hold for every function, unless it says otherwise.
///
/// - It returns a `coll_status`. After a failure, `coll_error_message` says what happened.
/// - After a call on a communicator fails, later calls on it give the same error at once. A bad
///   argument fails the communicator on every rank, so that no rank waits for the call.
/// - Every rank must make the same collective calls in the same order, one at a time.
/// - Counts and displacements are in elements. A buffer of no elements may be `NULL`.
/// - `type` is a `coll_type`, or comes from `coll_struct_type`. `op` is a `coll_op`, or comes from
///   `coll_op_create`.
/// - If `request` is `NULL`, the call blocks. Otherwise it runs in the background, and `*request`
///   is set for `coll_wait`, or to `NULL` if the call could not start. The buffers belong to the
///   call until it has finished; counts, displacements, `init` and the operator are copied.
///
/// Later releases keep every name, value and signature here.

// NOLINTBEGIN(modernize-*): this is C.

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// One rank's handle on a group of ranks: the counterpart of `MPI_Comm`.
typedef struct coll_comm coll_comm;
/// A call that is running in the background: the counterpart of `MPI_Request`.
typedef struct coll_request coll_request;
/// Settings for `coll_connect`.
typedef struct coll_options coll_options;

// Errors

/// What a function returns. A later release may add kinds of failure.
enum coll_status {
  /// The call did its work.
  COLL_SUCCESS = 0,
  /// The ranks' calls differ, or a message differs from its receive.
  COLL_ERROR_MISMATCH = 1,
  /// A rank died, has been silent for the silence timeout, or left while it was still needed.
  COLL_ERROR_PEER_LOST = 2,
  /// A call passed its deadline, because a rank is late or the ranks are deadlocked.
  COLL_ERROR_TIMEOUT = 3,
  /// A rank called `coll_abort`, its operator failed, or it destroyed its communicator while it had
  /// requests running.
  COLL_ERROR_ABORTED = 4,
  /// The ranks could not connect.
  COLL_ERROR_BOOTSTRAP = 5,
  /// A rank passed a bad argument, or used a closed communicator.
  COLL_ERROR_INVALID_ARGUMENT = 6,
  /// A rank ran out of descriptors, memory or threads.
  COLL_ERROR_RESOURCE = 7,
  /// A rank that is written in C++ had a failure in CUDA.
  COLL_ERROR_CUDA = 8
};

/// Returns the name of a status, such as "peer_lost", or else "unknown". It is never freed.
const char* coll_status_name(int status);

/// Returns the whole report of this thread's latest failure: what happened, and on which ranks.
///
/// It is empty before the first failure, and lasts until this thread's next one.
const char* coll_error_message(void);

/// Gives the ranks at fault in this thread's latest failure.
///
/// @param ranks     Receives up to `capacity` of them, sorted, and numbered as in the communicator
///                  that failed. It may be `NULL`.
/// @param capacity  The length of `ranks`.
/// @return How many there are, which may be 0, or more than `capacity`.
int coll_error_ranks(int* ranks, int capacity);

/// Returns the ranks' last collectives before this thread's latest failure, as a JSON array. It
/// lasts as long as `coll_error_message`.
const char* coll_error_history(void);

/// Returns the version of the library that is loaded, such as "0.2.0". It is never freed.
const char* coll_version(void);

// Types and operators

/// The built-in element types. Those from `COLL_INT16_INT32` on are structs of a value and then an
/// index, for `COLL_ARGMIN` and `COLL_ARGMAX`.
enum coll_type {
  COLL_BYTE = 1,                  ///< A byte that is no number.
  COLL_BOOL = 2,                  ///< `bool`, which must hold 0 or 1.
  COLL_INT8 = 3,                  ///< `int8_t`
  COLL_UINT8 = 4,                 ///< `uint8_t`
  COLL_INT16 = 5,                 ///< `int16_t`
  COLL_UINT16 = 6,                ///< `uint16_t`
  COLL_INT32 = 7,                 ///< `int32_t` or `int`
  COLL_UINT32 = 8,                ///< `uint32_t` or `unsigned`
  COLL_INT64 = 9,                 ///< `int64_t` or `long`
  COLL_UINT64 = 10,               ///< `uint64_t` or `size_t`
  COLL_FLOAT16 = 11,              ///< IEEE's 16-bit float.
  COLL_BFLOAT16 = 12,             ///< The upper half of a `float`.
  COLL_FLOAT32 = 13,              ///< `float`
  COLL_FLOAT64 = 14,              ///< `double`
  COLL_LONG_DOUBLE = 15,          ///< `long double`
  COLL_COMPLEX64 = 16,            ///< `float _Complex`
  COLL_COMPLEX128 = 17,           ///< `double _Complex`
  COLL_COMPLEX_LONG_DOUBLE = 18,  ///< `long double _Complex`
  COLL_INT16_INT32 = 19,          ///< An `int16_t` and an `int32_t`.
  COLL_INT32_INT32 = 20,          ///< Two `int32_t`.
  COLL_INT64_INT32 = 21,          ///< An `int64_t` and an `int32_t`.
  COLL_FLOAT32_INT32 = 22,        ///< A `float` and an `int32_t`.
  COLL_FLOAT64_INT32 = 23,        ///< A `double` and an `int32_t`.
  COLL_LONG_DOUBLE_INT32 = 24,    ///< A `long double` and an `int32_t`.
  COLL_FLOAT32_FLOAT32 = 25,      ///< Two `float`.
  COLL_FLOAT64_FLOAT64 = 26,      ///< Two `double`.
  COLL_INT64_INT64 = 27,          ///< Two `int64_t`.
  COLL_FLOAT32_INT64 = 28,        ///< A `float` and an `int64_t`.
  COLL_FLOAT64_INT64 = 29         ///< A `double` and an `int64_t`.
};

/// Returns the type of your own elements, which can be moved, or reduced by your own operator.
///
/// It needs no freeing, and matches any struct of that size on the other ranks.
///
/// @param bytes  The size of an element, from 1 to 2^30 - 1.
/// @return The type; or for any other size 0, which every call refuses.
int coll_struct_type(size_t bytes);

/// The built-in operators. No value is also a type's, so a call that swaps the two is refused.
enum coll_op {
  COLL_SUM = 101,          ///< For integers, `bool`, floats and complex numbers. Integers wrap.
  COLL_PROD = 102,         ///< For the same types.
  COLL_MIN = 103,          ///< For integers, `bool` and floats. A NaN propagates; -0 is below +0.
  COLL_MAX = 104,          ///< Likewise.
  COLL_AVG = 105,          ///< For floats and complex numbers, but not in scans.
  COLL_BIT_AND = 106,      ///< For integers, `bool` and bytes.
  COLL_BIT_OR = 107,       ///< Likewise.
  COLL_BIT_XOR = 108,      ///< Likewise.
  COLL_LOGICAL_AND = 109,  ///< For integers and `bool`. On two or more ranks it gives 0 or 1.
  COLL_LOGICAL_OR = 110,   ///< Likewise.
  COLL_LOGICAL_XOR = 111,  ///< Likewise.
  COLL_ARGMIN = 112,       ///< For a value and an index. A tie goes to the lower index.
  COLL_ARGMAX = 113        ///< Likewise.
};

/// Your own operator, which must be associative. It sets `right[i]` to `left[i] op right[i]`, as an
/// `MPI_User_function` does.
///
/// It is called on pieces of the buffer, and for a background call on a thread of coll's or on one
/// that waits. It must return, and not leave by `longjmp` or by unwinding.
///
/// @param left     The operands from the lower ranks.
/// @param right    The operands from the higher ranks, and the results.
/// @param count    The number of elements in each.
/// @param context  As given to `coll_op_create`.
/// @return 0. Any other value fails the communicator with `COLL_ERROR_ABORTED` on every rank.
typedef int (*coll_op_function)(const void* left, void* right, size_t count, void* context);

/// Makes an operator, for any communicator of this process and any type. It is not collective.
///
/// @param function  Combines elements.
/// @param context   Is passed to `function`. It must last until the calls that use it have
///                  finished.
/// @param commutes  If 0, the operands stay in rank order. Otherwise more algorithms can be used.
/// @param name      Only operators of the same name match on the other ranks. If it is `NULL` or
///                  empty, any that have no name match.
/// @param op        Receives the operator.
/// @return A status.
int coll_op_create(coll_op_function function, void* context, int commutes, const char* name,
                   int* op);

/// Frees an operator from `coll_op_create`. Calls that have already started are not affected.
int coll_op_free(int op);

// Connecting

/// Makes an empty set of options in `*options`. Free it with `coll_options_free`.
int coll_options_create(coll_options** options);

/// Sets an option, which then wins over its environment variable.
///
/// @param options  From `coll_options_create`.
/// @param name     A field of `coll::options`: "rank", "size", "root", "token", "transport",
///                 "interface", "timeout", "connect_timeout", "silence_timeout", "tuning", "trace",
///                 "log" or "topology".
/// @param value    As in the environment variable, such as "4", "tcp", "90s" or "never". It is
///                 copied. An empty one unsets the option.
/// @return A status. Only numbers and times are parsed here; `coll_connect` checks the rest.
int coll_options_set(coll_options* options, const char* name, const char* value);

/// Frees a set of options, or does nothing with `NULL`. No communicator refers to it.
void coll_options_free(coll_options* options);

/// Meets the other ranks of the job. Every rank must call it.
///
/// The rank, the size and the way to rank 0 come from `options`, or else from `COLL_RANK`,
/// `COLL_SIZE` and `COLL_ROOT`, or else from the launcher: `coll-run`, `mpirun`, `srun` or
/// `torchrun`. With none of those, this process is the only rank.
///
/// @param options  May be `NULL`.
/// @param comm     Receives the communicator of all ranks, or `NULL` after a failure. Before the
///                 process ends it must close or destroy that, or the others take it for dead.
/// @return A status.
int coll_connect(const coll_options* options, coll_comm** comm);

/// An all-gather that the application has, such as a call of `MPI_Allgather`.
///
/// @param mine     This rank's block.
/// @param all      Must be filled with every rank's block, in rank order.
/// @param bytes    The size of one block, which is the same on all ranks.
/// @param context  As given to `coll_connect_through`.
/// @return 0. Any other value makes `coll_connect_through` fail on this rank.
typedef int (*coll_all_gather_function)(const void* mine, void* all, size_t bytes, void* context);

/// Like `coll_connect`, for ranks that can already talk. The rank, size, root and token are not
/// read from `options` or the environment.
///
/// @param rank        This rank, from 0 to `size - 1`.
/// @param size        How many ranks call this.
/// @param all_gather  Is called on this thread, at most twice, and is not kept.
/// @param context     Is passed to `all_gather`.
/// @param options     May be `NULL`.
/// @param comm        Receives the communicator, or `NULL` after a failure.
/// @return A status.
int coll_connect_through(int rank, int size, coll_all_gather_function all_gather, void* context,
                         const coll_options* options, coll_comm** comm);

// Communicators

/// Returns this rank's number, from 0; or -1 if `comm` is `NULL`.
int coll_rank(const coll_comm* comm);

/// Returns the number of ranks; or -1 if `comm` is `NULL`.
int coll_size(const coll_comm* comm);

/// Sets the deadline of the collectives and messages that this rank starts on `comm` from now on.
///
/// It is not collective. Splitting, shrinking and closing keep the job's "timeout" option, and so
/// does a new communicator.
///
/// @param comm     The communicator.
/// @param seconds  How long a call may wait, counted from its first wait. Infinity is never, and 0
///                 goes back to the job's option.
/// @return A status.
int coll_set_timeout(coll_comm* comm, double seconds);

/// Divides the ranks into new communicators, one for each color, as `MPI_Comm_split` does.
///
/// It is collective, and every rank gets a communicator. The new one may outlive `comm`, may be
/// used from another thread, and fails on its own.
///
/// @param comm   The communicator to divide.
/// @param color  Any `int`. Ranks that pass the same color end up together.
/// @param key    Orders the ranks of the new communicator. Equal keys keep their order in `comm`.
/// @param part   Receives the new communicator, or `NULL` after a failure.
/// @return A status.
int coll_split(coll_comm* comm, int color, int key, coll_comm** part);

/// Like `coll_split`, with one communicator for each host: for the ranks that can share memory.
int coll_split_by_host(coll_comm* comm, coll_comm** part);

/// Makes a new communicator of the ranks that are left, usually after `COLL_ERROR_PEER_LOST`.
///
/// It is collective over those ranks, and fails unless they are a majority of the ranks that are
/// not known to have exited. A rank that dies at the last moment may be among them; then the next
/// call fails, and they shrink again.
///
/// @param comm  The communicator, which may have failed. It must still be destroyed.
/// @param rest  Receives the new communicator, in the same order; or `NULL` after a failure.
/// @return A status.
int coll_shrink(coll_comm* comm, coll_comm** rest);

/// Makes every rank's current and later calls on `comm` fail with `COLL_ERROR_ABORTED`.
///
/// Any one rank may call it, from any thread. Unlike `MPI_Abort` it returns, and ends no process.
///
/// @param comm  The communicator.
/// @param why   The reason, which every rank's error message quotes. It may be `NULL`.
/// @return A status.
int coll_abort(coll_comm* comm, const char* why);

/// Waits for this rank's requests, checks that all ranks have made the same calls, and closes the
/// links. It is collective, and does not free `comm`.
///
/// It is optional, but without it a rank whose result did not depend on the others, such as a
/// broadcast's root, may never learn of a mismatch. A second close does nothing.
int coll_close(coll_comm* comm);

/// Frees a communicator, or does nothing with `NULL`.
///
/// It is not collective, and waits for no peer. What this rank has sent can still be received.
/// Requests that have not finished fail with `COLL_ERROR_ABORTED`, and must still be waited for. No
/// other thread may be in a call on `comm`.
void coll_destroy(coll_comm* comm);

// Collectives that reduce

/// Reduces `in` over all ranks, element by element, and gives every rank the same result in `out`.
///
/// Each buffer has `count` elements. `out` may be `in`, but must not partly overlap it.
int coll_all_reduce(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                    coll_request** request);

/// Like `coll_all_reduce`, but only `root` gets the result. On the other ranks `out` is ignored.
int coll_reduce(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                int root, coll_request** request);

/// Reduces `in` over all ranks, and gives each rank its own block of the result.
///
/// `in` has a block of `count` elements for each rank, and `out` is one block. `out` may be this
/// rank's block of `in`.
int coll_reduce_scatter(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                        coll_request** request);

/// Like `coll_reduce_scatter`, for blocks of different lengths.
///
/// Rank r's block has `counts[r]` elements, and starts at `displacements[r]` in `in`. If
/// `displacements` is `NULL`, the blocks follow one another. All ranks must pass the same counts.
/// `count` is the length of `out`, and must be this rank's.
int coll_reduce_scatter_v(coll_comm* comm, const void* in, const size_t* counts,
                          const size_t* displacements, void* out, size_t count, int type, int op,
                          coll_request** request);

/// Gives each rank the reduction of `in` over the ranks from 0 to itself, element by element.
///
/// Each buffer has `count` elements, and `out` may be `in`.
int coll_inclusive_scan(coll_comm* comm, const void* in, void* out, size_t count, int type, int op,
                        coll_request** request);

/// Gives each rank the reduction of its own `init` and then the lower ranks' `in`, element by
/// element.
///
/// Each buffer has `count` elements, and `out` may be `in`. `init` is one element. It may be `NULL`
/// on all ranks, and then rank 0's `out` is not written, as in `MPI_Exscan`.
int coll_exclusive_scan(coll_comm* comm, const void* in, void* out, size_t count, const void* init,
                        int type, int op, coll_request** request);

// Collectives that move data

/// Copies the `count` elements of `data` on `root` to `data` on every other rank.
int coll_broadcast(coll_comm* comm, void* data, size_t count, int type, int root,
                   coll_request** request);

/// Gives every rank all ranks' `in`, in rank order.
///
/// `in` has `count` elements, and `out` has that many for each rank. `in` may be this rank's block
/// of `out`.
int coll_all_gather(coll_comm* comm, const void* in, void* out, size_t count, int type,
                    coll_request** request);

/// Like `coll_all_gather`, for blocks of different lengths.
///
/// Rank r's block has `counts[r]` elements, and goes to `displacements[r]` in `out`. If
/// `displacements` is `NULL`, the blocks follow one another. All ranks must pass the same counts.
/// `count` is the length of `in`, and must be this rank's.
int coll_all_gather_v(coll_comm* comm, const void* in, size_t count, void* out,
                      const size_t* counts, const size_t* displacements, int type,
                      coll_request** request);

/// Like `coll_all_gather`, but only `root` gets the result. On the other ranks `out` is ignored.
int coll_gather(coll_comm* comm, const void* in, void* out, size_t count, int type, int root,
                coll_request** request);

/// Like `coll_all_gather_v`, but only `root` gets the result. On the other ranks `out`, `counts`
/// and `displacements` are ignored.
int coll_gather_v(coll_comm* comm, const void* in, size_t count, void* out, const size_t* counts,
                  const size_t* displacements, int type, int root, coll_request** request);

/// Gives each rank its own block of `in` on `root`. On the other ranks `in` is ignored.
///
/// `in` has a block of `count` elements for each rank, and `out` is one block. On the root, `out`
/// may be its own block of `in`.
int coll_scatter(coll_comm* comm, const void* in, void* out, size_t count, int type, int root,
                 coll_request** request);

/// Like `coll_scatter`, for blocks of different lengths.
///
/// Rank r's block has `counts[r]` elements, and starts at `displacements[r]` in `in`. If
/// `displacements` is `NULL`, the blocks follow one another. Those three are ignored except on
/// `root`. `count` is the length of `out`, and must be that of this rank's block.
int coll_scatter_v(coll_comm* comm, const void* in, const size_t* counts,
                   const size_t* displacements, void* out, size_t count, int type, int root,
                   coll_request** request);

/// Sends block j of `in` to rank j, and puts the block from rank j in block j of `out`.
///
/// Each buffer has a block of `count` elements for each rank, and `out` may be `in`.
int coll_all_to_all(coll_comm* comm, const void* in, void* out, size_t count, int type,
                    coll_request** request);

/// Like `coll_all_to_all`, for blocks of different lengths.
///
/// The block for rank r has `send_counts[r]` elements, and starts at `send_displacements[r]` in
/// `in`. The block from rank r has `recv_counts[r]`, which must be what that rank sends, and goes
/// to `recv_displacements[r]` in `out`. Where displacements are `NULL`, the blocks follow one
/// another. `out` may be `in`, if both have the same blocks.
int coll_all_to_all_v(coll_comm* comm, const void* in, const size_t* send_counts,
                      const size_t* send_displacements, void* out, const size_t* recv_counts,
                      const size_t* recv_displacements, int type, coll_request** request);

/// Finishes on no rank before all ranks have called it.
int coll_barrier(coll_comm* comm, coll_request** request);

// Messages

/// Peers and tags that have a meaning of their own.
enum coll_special {
  /// A peer that is not there: sending to it and receiving from it do nothing.
  COLL_NO_RANK = -1,
  /// In `coll_recv_up_to` or a probe, matches every sender. It is far from -1, so that a rank that
  /// was computed wrongly is not taken for it.
  COLL_ANY_SOURCE = -2147483646,
  /// In `coll_recv_up_to` or a probe, matches every tag. Any other `int` is a tag.
  COLL_ANY_TAG = -2147483647
};

/// Sends `count` elements to `peer`, which may be this rank.
///
/// Messages with the same peer and tag are received in the order sent. Any thread may send and
/// receive. A send may wait for its receive, so ranks that all send first must use `coll_send_recv`
/// or requests.
int coll_send(coll_comm* comm, const void* data, size_t count, int type, int peer, int tag,
              coll_request** request);

/// Receives the next message that `peer` sends with this tag. It must have exactly this type and
/// count. For a wildcard or a longer buffer, use `coll_recv_up_to`.
int coll_recv(coll_comm* comm, void* data, size_t count, int type, int peer, int tag,
              coll_request** request);

/// Sends `in` to the rank `to` while it receives `out` from the rank `from`, so that ranks which
/// all do it cannot deadlock. The buffers must not overlap.
int coll_send_recv(coll_comm* comm, const void* in, size_t send_count, int to, void* out,
                   size_t recv_count, int from, int type, int tag, coll_request** request);

/// Receives a message that may be shorter than the buffer, and reports its sender, tag and size, as
/// `MPI_Recv` does.
///
/// Of one sender's messages that match, it gets the first sent. It fails if no rank is left to
/// send.
///
/// @param comm      The communicator.
/// @param data      Receives the message. What lies past that is left alone.
/// @param capacity  The length of `data`. A longer message is a mismatch.
/// @param type      The type that was sent.
/// @param peer      The sender, `COLL_ANY_SOURCE` or `COLL_NO_RANK`.
/// @param tag       The tag that the sender gave, or `COLL_ANY_TAG`.
/// @param source    Receives the sender, or `COLL_NO_RANK` if there was no message. May be `NULL`.
/// @param sent_tag  Receives the message's tag. May be `NULL`.
/// @param received  Receives its number of elements. May be `NULL`.
/// @param request   If it is given, those three must last until the request is freed, and are
///                  written then.
/// @return A status.
int coll_recv_up_to(coll_comm* comm, void* data, size_t capacity, int type, int peer, int tag,
                    int* source, int* sent_tag, size_t* received, coll_request** request);

/// Waits for a message that no receive has matched, and reports it without receiving it.
///
/// The arguments are as for `coll_recv_up_to`, and the count is in the sender's elements. The next
/// receive with the reported sender and tag gets that very message.
int coll_probe(coll_comm* comm, int peer, int tag, int* source, int* sent_tag, size_t* received,
               coll_request** request);

/// Like `coll_probe`, but it does not wait. `*found` receives 1 if there is such a message, and
/// otherwise 0. A message that has been sent may be missed at first, but is found by a later call.
int coll_try_probe(coll_comm* comm, int peer, int tag, int* found, int* source, int* sent_tag,
                   size_t* received);

// Requests

/// Blocks until a background call has finished, frees its request, and sets `*request` to `NULL`.
/// A request that is `NULL` counts as finished.
///
/// @return The status of that call.
int coll_wait(coll_request** request);

/// Checks without blocking whether a background call has finished, and if so is like `coll_wait`.
///
/// @param request  The request.
/// @param done     Receives 1 if the call has finished or failed, and otherwise 0.
/// @return The status of that call, or `COLL_SUCCESS` while it is running.
int coll_test(coll_request** request, int* done);

/// Does `coll_wait` on each of `count` requests, even if some fail.
///
/// @return The status of the first in the array that failed, or `COLL_SUCCESS`.
int coll_wait_all(coll_request** requests, size_t count);

/// Blocks until one of `count` requests has finished, and does `coll_wait` on it.
///
/// @param requests  They may be of any kind and communicator. Those that are `NULL` are passed
///                  over.
/// @param count     The length of `requests`.
/// @param index     Receives its place in the array, even if its call failed; or `count` if all are
///                  `NULL`.
/// @return The status of that call.
int coll_wait_any(coll_request** requests, size_t count, size_t* index);

/// Takes a background call back if it has had no effect yet. It waits for no other rank.
///
/// A receive or a probe can be cancelled until it has matched a message, and a send only before
/// anything of it has left. A collective never can, nor a `coll_send_recv` with two peers.
///
/// @param request    The request. If the call is cancelled, it is freed and set to `NULL`.
/// @param cancelled  Receives 1 if so. Otherwise it receives 0, and you must still wait.
/// @return A status.
int coll_cancel(coll_request** request, int* cancelled);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*)
