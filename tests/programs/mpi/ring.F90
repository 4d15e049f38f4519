! Two ranks, through whichever of MPI's three Fortran interfaces is defined.
program ring
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef F08
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: comm
#else
#ifndef MODULE
  include 'mpif.h'
#endif
  integer :: requests(2), comm
#endif
  integer :: rank, error, length, sent(3), got(3), counts(2), offsets(2), everything(6)
  integer(kind=MPI_ADDRESS_KIND) :: limit
  character(len=MPI_MAX_OBJECT_NAME) :: name
  logical :: found

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Comm_set_name(comm, 'pair', error)
  call MPI_Comm_get_name(comm, name, length, error)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, limit, found, error)
  sent = rank + 1
  call MPI_Irecv(got, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests(1), error)
  call MPI_Isend(sent, 2 + rank, MPI_INTEGER, 1 - rank, 9, comm, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, sent, 3, MPI_INTEGER, MPI_SUM, comm, error)
  counts = 3
  offsets = [0, 3]
  call MPI_Allgatherv(sent, 3, MPI_INTEGER, everything, counts, offsets, MPI_INTEGER, comm, error)
  if (MPI_Wtime() < 0) stop 1
  if (rank == 0) print '(a,1x,l1,2(1x,i0))', name(:length), found, got(1), sum(everything)
  call MPI_Finalize(error)
end program
