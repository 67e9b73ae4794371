! The marks of pyroctx_marks.h, for Fortran 2008: `use pyroctx`.
!
! Compile this file and pyroctx_fortran.c with your own, since a .mod file suits one compiler only.
! Names lose their trailing blanks. The module holds no state, so any thread may call it.
module pyroctx
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: pyroctx_push, pyroctx_pop, pyroctx_start, pyroctx_stop, pyroctx_mark, pyroctx_count
  public :: pyroctx_declare_metadata, pyroctx_pause, pyroctx_resume, pyroctx_enabled

  interface pyroctx_count
    module procedure count_int8, count_int16, count_int32, count_int64, count_float, count_double
#ifdef __GFC_INT_16__
    module procedure count_int128
#endif
#ifdef __GFC_REAL_10__
    module procedure count_extended
#endif
#if defined(__GFC_REAL_16__) || defined(__INTEL_COMPILER)
    module procedure count_quad
#endif
  end interface

  interface
    subroutine c_push(name, length) bind(c, name="pyroctx_fortran_push_")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine

    subroutine pyroctx_pop() bind(c, name="pyroctx_fortran_pop_")
    end subroutine

    integer(c_int64_t) function c_start(name, length) bind(c, name="pyroctx_fortran_start_")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end function

    subroutine pyroctx_stop(range_id) bind(c, name="pyroctx_fortran_stop_")
      import
      integer(c_int64_t), value :: range_id
    end subroutine

    subroutine c_mark(name, length) bind(c, name="pyroctx_fortran_mark_")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine

    subroutine c_count(name, length, amount) bind(c, name="pyroctx_fortran_count_")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
      real(c_double), value :: amount
    end subroutine

    subroutine c_metadata(key, key_length, text, length) bind(c, name="pyroctx_fortran_metadata_")
      import
      character(kind=c_char), intent(in) :: key(*), text(*)
      integer(c_size_t), value :: key_length, length
    end subroutine

    subroutine pyroctx_pause() bind(c, name="pyroctx_fortran_pause_")
    end subroutine

    subroutine pyroctx_resume() bind(c, name="pyroctx_fortran_resume_")
    end subroutine

    logical(c_bool) function c_enabled() bind(c, name="pyroctx_fortran_enabled_")
      import
    end function
  end interface

contains

  ! Each is `recursive`, or run-time checks would take a second thread for a recursion.

  recursive subroutine pyroctx_push(name)
    character(len=*), intent(in) :: name
    call c_push(name, len(name, c_size_t))
  end subroutine

  recursive integer(c_int64_t) function pyroctx_start(name) result(range_id)
    character(len=*), intent(in) :: name
    range_id = c_start(name, len(name, c_size_t))
  end function

  recursive subroutine pyroctx_mark(name)
    character(len=*), intent(in) :: name
    call c_mark(name, len(name, c_size_t))
  end subroutine

  recursive subroutine pyroctx_declare_metadata(key, value)
    character(len=*), intent(in) :: key, value
    call c_metadata(key, len(key, c_size_t), value, len(value, c_size_t))
  end subroutine

  recursive logical function pyroctx_enabled() result(enabled)
    enabled = c_enabled()
  end function

  recursive subroutine count_int8(name, amount)
    character(len=*), intent(in) :: name
    integer(c_int8_t), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

  recursive subroutine count_int16(name, amount)
    character(len=*), intent(in) :: name
    integer(c_int16_t), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

  recursive subroutine count_int32(name, amount)
    character(len=*), intent(in) :: name
    integer(c_int32_t), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

  recursive subroutine count_int64(name, amount)
    character(len=*), intent(in) :: name
    integer(c_int64_t), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

  recursive subroutine count_float(name, amount)
    character(len=*), intent(in) :: name
    real(c_float), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

  recursive subroutine count_double(name, amount)
    character(len=*), intent(in) :: name
    real(c_double), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine

#ifdef __GFC_INT_16__
  recursive subroutine count_int128(name, amount)
    character(len=*), intent(in) :: name
    integer(16), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine
#endif

#ifdef __GFC_REAL_10__
  recursive subroutine count_extended(name, amount)
    character(len=*), intent(in) :: name
    real(10), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine
#endif

#if defined(__GFC_REAL_16__) || defined(__INTEL_COMPILER)
  recursive subroutine count_quad(name, amount)
    character(len=*), intent(in) :: name
    real(16), intent(in) :: amount
    call c_count(name, len(name, c_size_t), real(amount, c_double))
  end subroutine
#endif
end module
