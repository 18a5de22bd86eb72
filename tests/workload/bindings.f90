! SPDX-License-Identifier: BSD-3-Clause
! Two ranks swap an array through the module mpi, and then reduce one through mpi_f08.

subroutine swap(peer)
  use mpi
  integer :: peer, error, requests(2)
  double precision :: out(2000), in(2000)
  out = 1
  call MPI_Irecv(in, 2000, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(out, 2000, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
end subroutine

program bindings
  use mpi_f08
  integer :: rank, total(5)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call swap(1 - rank)
  total = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Barrier(MPI_COMM_WORLD)
  if (rank == 0) print '(a, i0)', 'total ', total(5)
  call MPI_Finalize()
end program
