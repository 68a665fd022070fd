
  ! Returns 0 on success. The arrays must not overlap. Each has the kernel's extents, or one axis of as many cells.
  integer(c_int) function @NAME@_run( &
      @ARGUMENTS@)
    type(c_ptr), value :: plan
@CALLERS@    interface
      integer(c_int) function tune_run( &
        @ARGUMENTS@) &
        bind(c, name="@SYMBOL@_run")
        import
        type(c_ptr), value :: plan
@POINTERS@      end function
    end interface
    @NAME@_run = 1
@CHECKS@    @NAME@_run = tune_run( &
        @ADDRESSES@)
  end function

  ! If not, the next error says so. An array of assumed size ends in an extent of -1, which could be anything.
  logical function tune_fits(name, given, wanted)
    character(*), intent(in) :: name
    integer(c_long), intent(in) :: given(:), wanted(:)
    character(400) :: why
    interface
      integer(c_int) function refuse(why) &
        bind(c, name="@SYMBOL@_refuse")
        import
        character(kind=c_char), intent(in) :: why(*)
      end function
    end interface
    if (size(given) == size(wanted)) then
      tune_fits = all(given == wanted .or. given < 0)
    else
      tune_fits = size(given) == 1 .and. all(given == product(wanted) .or. given < 0)
    end if
    if (tune_fits) return
    write (why, '(2a, *(1x, i0))') name, " needs the extents", wanted
    tune_fits = refuse(trim(why) // c_null_char) == 0
  end function
