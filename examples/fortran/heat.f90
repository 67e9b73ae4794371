! A Fortran program with marks and OpenMP. It has no Python in it, and runs without pyroctx too.
!
!     cmake -B build -Dpyroctx_DIR="$(pyroctx c-flags cmake-dir)" && cmake --build build
!     OMP_NUM_THREADS=2 pyroctx run -- build/heat
program heat
  use pyroctx
  implicit none
  integer, parameter :: cells = 100000
  real(8), allocatable :: old(:), new(:)
  integer :: step, i

  allocate (old(0:cells + 1), new(0:cells + 1), source=0d0)
  old(cells/2) = 1

  call pyroctx_push("solve")
  do step = 1, 50
    !$omp parallel
    call pyroctx_push("sweep")  ! each thread has regions of its own
    !$omp do
    do i = 1, cells
      new(i) = (old(i - 1) + 2*old(i) + old(i + 1))/4
    end do
    !$omp end do nowait
    call pyroctx_pop()
    !$omp end parallel
    old = new
    call pyroctx_count("cells", cells)
  end do
  call pyroctx_pop()
  print "(f8.6)", maxval(old)
end program
