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
plait_add_test(launch_calls_n2_pipeline launch_calls 2 pipeline)

# Copies of the command, for ranks that fail on cue and for ranks under ThreadSanitizer.
get_target_property(command_sources plait SOURCES)
get_target_property(command_libraries plait LINK_LIBRARIES)
add_executable(launch_saboteur saboteur.c $<TARGET_OBJECTS:plait>)
target_link_libraries(launch_saboteur PRIVATE ${command_libraries} PkgConfig::ZMQ)
target_link_options(launch_saboteur PRIVATE
                    LINKER:--wrap=plait_world_join,--wrap=plait_executable_make_resident
                    LINKER:--wrap=plait_executable_run,--wrap=zmq_curve_keypair)
foreach(name mishaps hosts)
  plait_add_test_program(${name} LIBRARIES plait_test_network)
  target_compile_definitions(launch_${name} PRIVATE SABOTEUR="$<TARGET_FILE:launch_saboteur>")
  add_dependencies(launch_${name} launch_saboteur)
endforeach()
plait_add_hosts_test(launch_calls_hosts_data 2
                     env PLAIT_HOSTS=node0,node1 $<TARGET_FILE:launch_calls> 4 data)

plait_add_test_program(loading SOURCES ../graph/capture/notation.c LIBRARIES plait_test_network)
if(PLAIT_SANITIZE)
  plait_add_hosts_test(launch_mishaps_hosts 2 $<TARGET_FILE:launch_mishaps> hosts "*ed 1")
else()
  plait_add_test(launch_mishaps launch_mishaps)
  plait_add_hosts_test(launch_mishaps_hosts 2 $<TARGET_FILE:launch_mishaps> hosts)
  plait_add_hosts_test(launch_hosts 3 $<TARGET_FILE:launch_hosts>)
  plait_add_hosts_test(launch_loading 2
                       env PLAIT_HOSTS=node0,node1:2 PLAIT_MEMORY_LIMIT=160M PLAIT_THREADS=1
                       $<TARGET_FILE:launch_loading> 1 2048 8192 2048 2048 2048 4096 2048 2048)

  set(watched launch/job/board.c comm/channel.c comm/message.c comm/network.c graph/base/arena.c)
  list(TRANSFORM watched PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(launch_races races.c ${command_sources} ${watched})
  target_compile_options(launch_races PRIVATE -fsanitize=thread -O1)
  target_link_libraries(launch_races PRIVATE ${command_libraries} PkgConfig::ZMQ -fsanitize=thread)
  plait_add_hosts_test(launch_calls_hosts_races 2 ${plait_fixed_addresses}
                       env PLAIT_HOSTS=node0,node1 PLAIT_THREADS=1
                       $<TARGET_FILE:launch_calls> 3 tensor $<TARGET_FILE:launch_races>)
endif()

target_sources(launch_test_rates PRIVATE ${PROJECT_SOURCE_DIR}/launch/command/cluster.c
                                         ${PROJECT_SOURCE_DIR}/launch/command/arguments.c)
