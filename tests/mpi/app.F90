! Collectives through each of MPI's three Fortran interfaces. With an argument, one rank's count is wrong.
program app
#if defined(WITH_F08)
  use mpi_f08
#elif defined(WITH_MODULE)
  use mpi
#endif
  implicit none
#if defined(WITH_F08)
  type(MPI_Comm) :: copy
  type(MPI_Op) :: op
  procedure(MPI_User_function) :: keep_left
#else
#if !defined(WITH_MODULE)
  include 'mpif.h'
#endif
  integer :: copy, op
  external :: keep_left
#endif
  integer :: rank, ranks, status, i, first(1)
  integer, allocatable :: all(:)
  double precision :: values(3), best(2)
  logical :: flags(2)

  call MPI_Init(status)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, status)

  values = rank + 1
  i = 3
  if (command_argument_count() > 0 .and. rank == 1) i = 2
  call MPI_Allreduce(MPI_IN_PLACE, values, i, MPI_DOUBLE_PRECISION, MPI_SUM, copy, status) ! the line
  if (any(nint(values) /= ranks * (ranks + 1) / 2)) error stop 'sum'

  best = [dble(mod(rank, 2)), dble(rank)]
  call MPI_Allreduce(MPI_IN_PLACE, best, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, copy, status)
  if (any(nint(best) /= 1)) error stop 'maxloc'

  flags = [.true., rank == 0]
  call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LAND, copy, status)
  if (.not. flags(1) .or. flags(2)) error stop 'land'

  call MPI_Op_create(keep_left, .false., op, status)
  first = rank + 5
  call MPI_Allreduce(MPI_IN_PLACE, first, 1, MPI_INTEGER, op, copy, status)
  if (first(1) /= 5) error stop 'operator'

  allocate(all(ranks))
  first = rank
  call MPI_Allgather(first, 1, MPI_INTEGER, all, 1, MPI_INTEGER, MPI_COMM_WORLD, status)
  if (any(all /= [(i, i = 0, ranks - 1)])) error stop 'allgather'

  call MPI_Barrier(MPI_COMM_WORLD, status)
  call MPI_Finalize(status)
  print '(a, i0, a)', 'rank ', rank, ' passed'
end program

#if defined(WITH_F08)
subroutine keep_left(left, right, count, type)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  type(c_ptr), value :: left, right
  integer :: count
  type(MPI_Datatype) :: type
  integer, pointer :: from(:), to(:)
  call c_f_pointer(left, from, [count])
  call c_f_pointer(right, to, [count])
  to = from
end subroutine
#else
subroutine keep_left(left, right, count, type)
  integer :: count, type, left(count), right(count)
  right = left
end subroutine
#endif
