
    ! Gives an array's extents, or this rank's part of it, as C does.
    ! Arrays and cells count from 0, and axes are not reversed.
    integer(c_int) function @NAME@_box(plan, array, first, count) &
        bind(c, name="@SYMBOL@_box")
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: array
      integer(c_long), intent(out) :: first(*), count(*)
    end function
