! Module procedures, a recursive function and an external subroutine.
module rod
  implicit none
contains
  subroutine relax(cells)
    real(8), intent(inout) :: cells(:)
    integer :: n
    n = size(cells)
    cells(2:n - 1) = (cells(1:n - 2) + cells(3:n)) / 2
  end subroutine

  recursive function energy(cells) result(total)
    real(8), intent(in) :: cells(:)
    real(8) :: total
    integer :: half
    half = size(cells) / 2
    if (half == 0) then
      total = cells(1)
    else
      total = hypot(energy(cells(:half)), energy(cells(half + 1:)))
    end if
  end function
end module

subroutine show(step, value)
  integer, intent(in) :: step
  real(8), intent(in) :: value
  print '(i4, f12.6)', step, value
end subroutine

program heat
  use rod
  implicit none
  real(8) :: cells(16) = 0
  integer :: step
  cells(1) = 100
  do step = 1, 40
    call relax(cells)
    if (mod(step, 10) == 0) call show(step, energy(cells))
  end do
end program
