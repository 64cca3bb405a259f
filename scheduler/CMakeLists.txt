file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(plait_scheduler STATIC ${sources})
target_link_libraries(plait_scheduler PUBLIC plait_kernels plait_graph)
