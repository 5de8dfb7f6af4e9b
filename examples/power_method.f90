! The C interface from Fortran: the largest eigenvalue of a matrix whose rows the ranks share.
!
!   gfortran $(pkg-config --variable=fortran_source coll-c) power_method.f90 \
!     $(pkg-config --libs coll-c) -o power_method && coll-run -n 4 ./power_method
program power_method
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use coll
  implicit none

  integer, parameter :: n = 100
  real(c_double), parameter :: pi = acos(-1.0_c_double)
  ! The matrix is min(i, j), whose eigenvalues are known.
  real(c_double), parameter :: exact = 0.25_c_double / sin(pi / (4 * n + 2))**2

  type(c_ptr) :: options, comm
  integer(c_size_t), allocatable :: counts(:)
  real(c_double), allocatable, target :: own(:)
  real(c_double), target :: x(n), squares
  integer :: rank, ranks, first, i, j, step

  call check(coll_options_create(options))
  call check(coll_options_set(options, "timeout" // c_null_char, "60s" // c_null_char))
  call check(coll_connect(options, comm))
  call coll_options_free(options)
  rank = coll_rank(comm)
  ranks = coll_size(comm)

  counts = [(n * (i + 1) / ranks - n * i / ranks, i = 0, ranks - 1)]
  first = n * rank / ranks
  allocate(own(counts(rank + 1)))
  x = 1
  do step = 1, 30
    do i = 1, size(own)
      own(i) = sum([(min(first + i, j) * x(j), j = 1, n)])
    end do
    squares = sum(own**2)
    call check(coll_all_reduce(comm, c_loc(squares), c_loc(squares), 1_c_size_t, COLL_FLOAT64, &
                               COLL_SUM))
    own = own / sqrt(squares)
    call check(coll_all_gather_v(comm, c_loc(own), size(own, kind=c_size_t), c_loc(x), counts, &
                                 type=COLL_FLOAT64))
  end do

  call check(coll_close(comm))
  call coll_destroy(comm)
  if (abs(sqrt(squares) / exact - 1) > 1e-12_c_double) error stop "the eigenvalue is wrong"
  if (rank == 0) print "(a, f0.6, a)", "eigenvalue ", sqrt(squares), ", which is right"

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == COLL_SUCCESS) return
    write (error_unit, "(a)") coll_string(coll_error_message())
    stop 1
  end subroutine
end program
