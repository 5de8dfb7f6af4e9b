! The module `coll`: the functions and constants of <coll/coll.h>, which describes them.
! Compile it with your program, as Fortran 2018, and link with libcoll.so.
!
! - A handle is a type(c_ptr), and so is a buffer: pass c_loc of a contiguous target.
! - An argument that C may give as NULL, such as a request or displacements, is optional.
! - Ranks, displacements and the index from coll_wait_any count from 0.
! - A string that you pass must end with c_null_char. coll_string reads one that coll returns.
module coll
  use, intrinsic :: iso_c_binding
  implicit none

  enum, bind(c) ! coll_status
    enumerator :: COLL_SUCCESS = 0, COLL_ERROR_MISMATCH = 1, COLL_ERROR_PEER_LOST = 2, &
      COLL_ERROR_TIMEOUT = 3, COLL_ERROR_ABORTED = 4, COLL_ERROR_BOOTSTRAP = 5, &
      COLL_ERROR_INVALID_ARGUMENT = 6, COLL_ERROR_RESOURCE = 7, COLL_ERROR_CUDA = 8
  end enum

  enum, bind(c) ! coll_type
    enumerator :: COLL_BYTE = 1, COLL_BOOL = 2, COLL_INT8 = 3, COLL_UINT8 = 4, COLL_INT16 = 5, &
      COLL_UINT16 = 6, COLL_INT32 = 7, COLL_UINT32 = 8, COLL_INT64 = 9, COLL_UINT64 = 10, &
      COLL_FLOAT16 = 11, COLL_BFLOAT16 = 12, COLL_FLOAT32 = 13, COLL_FLOAT64 = 14, &
      COLL_LONG_DOUBLE = 15, COLL_COMPLEX64 = 16, COLL_COMPLEX128 = 17, &
      COLL_COMPLEX_LONG_DOUBLE = 18, COLL_INT16_INT32 = 19, COLL_INT32_INT32 = 20, &
      COLL_INT64_INT32 = 21, COLL_FLOAT32_INT32 = 22, COLL_FLOAT64_INT32 = 23, &
      COLL_LONG_DOUBLE_INT32 = 24, COLL_FLOAT32_FLOAT32 = 25, COLL_FLOAT64_FLOAT64 = 26, &
      COLL_INT64_INT64 = 27, COLL_FLOAT32_INT64 = 28, COLL_FLOAT64_INT64 = 29
  end enum

  enum, bind(c) ! coll_op
    enumerator :: COLL_SUM = 101, COLL_PROD = 102, COLL_MIN = 103, COLL_MAX = 104, &
      COLL_AVG = 105, COLL_BIT_AND = 106, COLL_BIT_OR = 107, COLL_BIT_XOR = 108, &
      COLL_LOGICAL_AND = 109, COLL_LOGICAL_OR = 110, COLL_LOGICAL_XOR = 111, COLL_ARGMIN = 112, &
      COLL_ARGMAX = 113
  end enum

  enum, bind(c) ! coll_special
    enumerator :: COLL_NO_RANK = -1, COLL_ANY_SOURCE = -2147483646, COLL_ANY_TAG = -2147483647
  end enum

  ! What you pass with c_funloc.
  abstract interface
    integer(c_int) function coll_op_function(left, right, count, context) bind(c)
      import
      type(c_ptr), value :: left, right, context
      integer(c_size_t), value :: count
    end function
    integer(c_int) function coll_all_gather_function(mine, all, bytes, context) bind(c)
      import
      type(c_ptr), value :: mine, all, context
      integer(c_size_t), value :: bytes
    end function
  end interface

  interface
    type(c_ptr) function coll_status_name(status) bind(c)
      import
      integer(c_int), value :: status
    end function
    type(c_ptr) function coll_error_message() bind(c)
      import
    end function
    integer(c_int) function coll_error_ranks(ranks, capacity) bind(c)
      import
      integer(c_int), intent(out), optional :: ranks(*)
      integer(c_int), value :: capacity
    end function
    type(c_ptr) function coll_error_history() bind(c)
      import
    end function
    type(c_ptr) function coll_version() bind(c)
      import
    end function
    integer(c_int) function coll_struct_type(bytes) bind(c)
      import
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function coll_op_create(function, context, commutes, name, op) bind(c)
      import
      type(c_funptr), value :: function
      type(c_ptr), value :: context
      integer(c_int), value :: commutes
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int), intent(out) :: op
    end function
    integer(c_int) function coll_op_free(op) bind(c)
      import
      integer(c_int), value :: op
    end function
    integer(c_int) function coll_options_create(options) bind(c)
      import
      type(c_ptr), intent(out) :: options
    end function
    integer(c_int) function coll_options_set(options, name, value) bind(c)
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*), value(*)
    end function
    subroutine coll_options_free(options) bind(c)
      import
      type(c_ptr), value :: options
    end subroutine
    integer(c_int) function coll_connect(options, comm) bind(c)
      import
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: comm
    end function
    integer(c_int) function coll_connect_through(rank, size, all_gather, context, options, comm) &
        bind(c)
      import
      integer(c_int), value :: rank, size
      type(c_funptr), value :: all_gather
      type(c_ptr), value :: context, options
      type(c_ptr), intent(out) :: comm
    end function
    integer(c_int) function coll_rank(comm) bind(c)
      import
      type(c_ptr), value :: comm
    end function
    integer(c_int) function coll_size(comm) bind(c)
      import
      type(c_ptr), value :: comm
    end function
    integer(c_int) function coll_set_timeout(comm, seconds) bind(c)
      import
      type(c_ptr), value :: comm
      real(c_double), value :: seconds
    end function
    integer(c_int) function coll_split(comm, color, key, part) bind(c)
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: color, key
      type(c_ptr), intent(out) :: part
    end function
    integer(c_int) function coll_split_by_host(comm, part) bind(c)
      import
      type(c_ptr), value :: comm
      type(c_ptr), intent(out) :: part
    end function
    integer(c_int) function coll_shrink(comm, rest) bind(c)
      import
      type(c_ptr), value :: comm
      type(c_ptr), intent(out) :: rest
    end function
    integer(c_int) function coll_abort(comm, why) bind(c)
      import
      type(c_ptr), value :: comm
      character(kind=c_char), intent(in), optional :: why(*)
    end function
    integer(c_int) function coll_close(comm) bind(c)
      import
      type(c_ptr), value :: comm
    end function
    subroutine coll_destroy(comm) bind(c)
      import
      type(c_ptr), value :: comm
    end subroutine
    integer(c_int) function coll_all_reduce(comm, in, out, count, type, op, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_reduce(comm, in, out, count, type, op, root, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_reduce_scatter(comm, in, out, count, type, op, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_reduce_scatter_v(comm, in, counts, displacements, out, count, &
        type, op, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), intent(in) :: counts(*)
      integer(c_size_t), intent(in), optional :: displacements(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_inclusive_scan(comm, in, out, count, type, op, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_exclusive_scan(comm, in, out, count, init, type, op, request) &
        bind(c)
      import
      type(c_ptr), value :: comm, in, out, init
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_broadcast(comm, data, count, type, root, request) bind(c)
      import
      type(c_ptr), value :: comm, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_all_gather(comm, in, out, count, type, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_all_gather_v(comm, in, count, out, counts, displacements, type, &
        request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_size_t), intent(in) :: counts(*)
      integer(c_size_t), intent(in), optional :: displacements(*)
      integer(c_int), value :: type
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_gather(comm, in, out, count, type, root, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_gather_v(comm, in, count, out, counts, displacements, type, &
        root, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_size_t), intent(in), optional :: counts(*), displacements(*)
      integer(c_int), value :: type, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_scatter(comm, in, out, count, type, root, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_scatter_v(comm, in, counts, displacements, out, count, type, &
        root, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), intent(in), optional :: counts(*), displacements(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_all_to_all(comm, in, out, count, type, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: count
      integer(c_int), value :: type
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_all_to_all_v(comm, in, send_counts, send_displacements, out, &
        recv_counts, recv_displacements, type, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), intent(in) :: send_counts(*), recv_counts(*)
      integer(c_size_t), intent(in), optional :: send_displacements(*), recv_displacements(*)
      integer(c_int), value :: type
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_barrier(comm, request) bind(c)
      import
      type(c_ptr), value :: comm
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_send(comm, data, count, type, peer, tag, request) bind(c)
      import
      type(c_ptr), value :: comm, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, peer, tag
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_recv(comm, data, count, type, peer, tag, request) bind(c)
      import
      type(c_ptr), value :: comm, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, peer, tag
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_send_recv(comm, in, send_count, to, out, recv_count, from, type, &
        tag, request) bind(c)
      import
      type(c_ptr), value :: comm, in, out
      integer(c_size_t), value :: send_count, recv_count
      integer(c_int), value :: to, from, type, tag
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_recv_up_to(comm, data, capacity, type, peer, tag, source, &
        sent_tag, received, request) bind(c)
      import
      type(c_ptr), value :: comm, data
      integer(c_size_t), value :: capacity
      integer(c_int), value :: type, peer, tag
      integer(c_int), intent(out), optional, target :: source, sent_tag
      integer(c_size_t), intent(out), optional, target :: received
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_probe(comm, peer, tag, source, sent_tag, received, request) &
        bind(c)
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: peer, tag
      integer(c_int), intent(out), optional, target :: source, sent_tag
      integer(c_size_t), intent(out), optional, target :: received
      type(c_ptr), intent(out), optional :: request
    end function
    integer(c_int) function coll_try_probe(comm, peer, tag, found, source, sent_tag, received) &
        bind(c)
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: peer, tag
      integer(c_int), intent(out) :: found
      integer(c_int), intent(out), optional, target :: source, sent_tag
      integer(c_size_t), intent(out), optional, target :: received
    end function
    integer(c_int) function coll_wait(request) bind(c)
      import
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function coll_test(request, done) bind(c)
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(out) :: done
    end function
    integer(c_int) function coll_wait_all(requests, count) bind(c)
      import
      type(c_ptr), intent(inout) :: requests(*)
      integer(c_size_t), value :: count
    end function
    integer(c_int) function coll_wait_any(requests, count, index) bind(c)
      import
      type(c_ptr), intent(inout) :: requests(*)
      integer(c_size_t), value :: count
      integer(c_size_t), intent(out) :: index
    end function
    integer(c_int) function coll_cancel(request, cancelled) bind(c)
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(out) :: cancelled
    end function
  end interface

contains

  ! Copies a string that coll returns, as in coll_string(coll_error_message()).
  function coll_string(text) result(copy)
    type(c_ptr), intent(in) :: text
    character(len=:), allocatable :: copy
    character(kind=c_char), pointer :: letters(:)
    interface
      integer(c_size_t) function strlen(string) bind(c)
        import
        type(c_ptr), value :: string
      end function
    end interface
    call c_f_pointer(text, letters, [strlen(text)])
    allocate(character(len=size(letters)) :: copy)
    copy = transfer(letters, copy)
  end function
end module
