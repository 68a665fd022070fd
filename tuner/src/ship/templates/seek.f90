
    ! A plan remembers t between runs. This sets it, and returns 0 on success.
    integer(c_int) function @NAME@_seek(plan, t) &
        bind(c, name="@SYMBOL@_seek")
      import
      type(c_ptr), value :: plan
      integer(c_long), value :: t
    end function
