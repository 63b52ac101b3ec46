! Fortran's kinds of array in a target region.
subroutine scale(n, x)
  integer :: n, i
  real :: x(n), grid(3, 2)
  real, allocatable :: weights(:, :)
  allocate (weights(2, 0:1))
  weights = reshape([5, 6, 7, 8], [2, 2])
  grid = reshape([1, 2, 3, 4, 5, 6], [3, 2])
  !$omp target map(x) map(to: grid, weights)
  do i = 1, n
    x(i) = x(i) * grid(2, 1) + weights(1, 1)
  end do
  !$omp end target
end

program main
  real :: x(4) = [1, 2, 3, 4]
  call scale(4, x)
end
