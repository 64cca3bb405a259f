file(GLOB sources CONFIGURE_DEPENDS *.c emit/*.c fuse/*.c select/*.c)
file(GLOB runtime_files CONFIGURE_DEPENDS runtime/*.[ch])

# runtime/ is compiled along with each graph's kernels, so Plait carries its text.
add_custom_command(
  OUTPUT runtime_files.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=runtime_files.c "-DFILES=${runtime_files}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${runtime_files} embed.cmake
  VERBATIM)

add_library(plait_kernels STATIC ${sources} runtime_files.c)
target_link_libraries(plait_kernels PUBLIC plait_graph)
cmake_path(GET PLAIT_SLEEF_LIBRARY PARENT_PATH PLAIT_SLEEF_DIR)
foreach(name BLAS_ARCHIVE BLAS_INCLUDE_DIR SLEEF_LIBRARY SLEEF_DIR)
  target_compile_definitions(plait_kernels PRIVATE PLAIT_${name}="${PLAIT_${name}}")
endforeach()

# Never linked: it puts runtime/ under the compiler's warnings and the linters.
if(PLAIT_TESTS AND NOT PLAIT_SANITIZE)
  list(FILTER runtime_files INCLUDE REGEX "\\.c$")
  add_library(plait_runtime_check OBJECT ${runtime_files})
  target_compile_definitions(plait_runtime_check PRIVATE LANES=4 TILE_ROWS=4 TILE_VECTORS=2)
  target_compile_options(plait_runtime_check PRIVATE -Wno-psabi -fno-strict-aliasing)
  target_include_directories(plait_runtime_check SYSTEM PRIVATE ${PLAIT_BLAS_INCLUDE_DIR})
endif()
