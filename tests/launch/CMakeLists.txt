add_library(plait_test_network STATIC network.c shell.c)
target_link_libraries(plait_test_network PUBLIC plait_test_support plait_launch)
target_compile_definitions(plait_test_network PUBLIC PLAIT_COMMAND="$<TARGET_FILE:plait>")
add_dependencies(plait_test_network plait)

plait_add_tests(LIBRARIES plait_test_network)
target_link_options(launch_test_mapping PRIVATE LINKER:--wrap=fstat,--wrap=madvise)

# These start mpirun themselves.
plait_add_test_program(calls LIBRARIES plait_test_network)
plait_add_test(launch_calls_n1 launch_calls 1 auto)
plait_add_test(launch_calls_n2_auto launch_calls 2 auto)
foreach(ranks RANGE 2 4)
  foreach(strategy data tensor)
    plait_add_test(launch_calls_n${ranks}_${strategy} launch_calls ${ranks} ${strategy})
  endforeach()
endforeach()
