
  ! The extents that a plan takes for an array, in Fortran's order.
  function tune_extents(plan, array, axes)
    type(c_ptr), value :: plan
    integer, intent(in) :: array, axes
    integer(c_long) :: tune_extents(axes), first(axes), count(axes)
    if (@NAME@_box(plan, int(array, c_int), first, count) /= 0) count = 0
    tune_extents = count(axes:1:-1)
  end function
