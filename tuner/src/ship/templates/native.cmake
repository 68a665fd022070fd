# The flags that the kernel was tuned with.
set(flags "@FLAGS@")

add_library(tuned_@NAME@ SHARED @SOURCES@)
set_target_properties(tuned_@NAME@ PROPERTIES OUTPUT_NAME "@NAME@")
target_include_directories(tuned_@NAME@ INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(tuned_@NAME@ PRIVATE "${flags}")
target_link_options(tuned_@NAME@ PRIVATE "${flags}")
target_link_libraries(tuned_@NAME@ PRIVATE m)
@ORIGINALS@# The Python module looks for the library beside itself.
configure_file(@NAME@.py @NAME@.py COPYONLY)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  enable_testing()
  foreach(kernel @KERNELS@)
    add_executable(${kernel}_test ${kernel}_test.c @REFERENCES@)
    target_compile_options(${kernel}_test PRIVATE "${flags}")
    target_link_options(${kernel}_test PRIVATE "${flags}")
    target_link_libraries(${kernel}_test PRIVATE tuned_@NAME@ m)
    add_test(NAME ${kernel}_test COMMAND ${kernel}_test)
  endforeach()
endif()
