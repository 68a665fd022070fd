! The kernel's interface for Fortran 2018. The C header says what each array holds.
! Axes stand in reverse order here, so the cell that C calls u[i][j] is u(j + 1, i + 1).
module @NAME@_mod
  use, intrinsic :: iso_c_binding
  implicit none
  private :: tune_fits@PRIVATE@

@OPTIONS@
  interface
    ! Gives a plan, or c_null_ptr on failure. A plan serves one call at a time.
    type(c_ptr) function @NAME@_create(options) &
        bind(c, name="@SYMBOL@_create")
      import
      @PARAMETER@ :: options
    end function
@OTHERS@
    subroutine @NAME@_destroy(plan) &
        bind(c, name="@SYMBOL@_destroy")
      import
      type(c_ptr), value :: plan
    end subroutine
  end interface

contains
  ! After a call has failed: why, in words.
  function @NAME@_error() result(why)
    character(:), allocatable :: why
    character(kind=c_char), pointer :: letters(:)
    interface
      type(c_ptr) function words() bind(c, name="@SYMBOL@_error")
        import
      end function
    end interface
    call c_f_pointer(words(), letters, [1024])
    why = ""
    do while (letters(len(why) + 1) /= c_null_char)
      why = why // letters(len(why) + 1)
    end do
  end function
@CHECKED@end module
