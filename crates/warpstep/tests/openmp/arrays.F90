! As mistakes.c, in Fortran.
program arrays
  implicit none
  integer, parameter :: n = 100
  integer, allocatable :: a(:), b(:)
  integer :: i, total, last, grid(n, 2)

  a = [(i, i = 1, n)]
  b = a
  total = 0
  last = n
#ifdef FIXED
  !$omp target teams distribute parallel do num_teams(2) map(to: a) map(total) reduction(+: total)
#else
  !$omp target teams distribute parallel do num_teams(2) map(to: a) map(total)
#endif
  do i = 1, n
    total = total + a(i)  ! summed: race
  end do

#ifndef FIXED
  last = n - 1
#endif
  !$omp target parallel do map(to: a(1:last)) map(from: grid)
  do i = 1, n
    grid(i, :) = a(i)  ! short_section: out-of-bounds
  end do

#ifdef FIXED
  !$omp target data map(to: a) map(tofrom: b)
#else
  !$omp target data map(to: a) map(from: b)
#endif
  !$omp target
  b(:) = b + a  ! from_is_read: uninitialized
  !$omp end target
  !$omp end target data

#ifdef FIXED
  if (total /= n * (n + 1) / 2 .or. grid(n, 2) /= n .or. b(3) /= 6) error stop
#endif
end program
