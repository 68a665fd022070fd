# The Makefile knows this target's own tools. It runs on a copy, which keeps the sources clean.
set(work "${CMAKE_CURRENT_BINARY_DIR}/work")
set(library "${work}/lib@NAME@.@ENDING@")
foreach(file
  @FILES@)
  configure_file(${file} "${work}/${file}" COPYONLY)
endforeach()
find_program(TUNED_MAKE NAMES gmake make)
add_custom_target(tuned_@NAME@_make ALL "${TUNED_MAKE}" -C "${work}" lib@NAME@.@ENDING@ BYPRODUCTS "${library}" VERBATIM)

add_library(tuned_@NAME@ INTERFACE)
add_dependencies(tuned_@NAME@ tuned_@NAME@_make)
target_include_directories(tuned_@NAME@ INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tuned_@NAME@ INTERFACE "${library}")
@NEEDS@
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  enable_testing()
  add_test(NAME @NAME@_test COMMAND "${TUNED_MAKE}" -C "${work}" check)
endif()
