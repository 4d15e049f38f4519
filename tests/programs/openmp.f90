module solver
  use omp_lib
contains
  subroutine relax(total)
    integer :: total, i
    integer(omp_lock_kind) :: lock
    call omp_init_lock(lock)
    !$omp parallel num_threads(3)
    !$omp do schedule(dynamic)
    do i = 1, 60
      call omp_set_lock(lock)
      total = total + i
      call omp_unset_lock(lock)
    end do
    !$omp critical
    total = total + 1
    !$omp end critical
    !$omp end parallel
  end subroutine
end module

program main
  use solver
  integer :: total = 0
  call relax(total)
  print *, total
end program
