# After add_subdirectory() of this folder, link tuned::@NAME@, or from Fortran tuned::@NAME@_fortran.
# Built on its own, it has a self-test for ctest.
cmake_minimum_required(VERSION 3.16)
project(tuned_@NAME@ LANGUAGES C)

@LIBRARY@
add_library(tuned::@NAME@ ALIAS tuned_@NAME@)

if(CMAKE_Fortran_COMPILER_LOADED)
  add_library(tuned_@NAME@_fortran STATIC @NAME@_mod.f90)
  set_target_properties(tuned_@NAME@_fortran PROPERTIES Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/modules")
  target_include_directories(tuned_@NAME@_fortran PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/modules")
  target_link_libraries(tuned_@NAME@_fortran PUBLIC tuned_@NAME@)
  add_library(tuned::@NAME@_fortran ALIAS tuned_@NAME@_fortran)
endif()
