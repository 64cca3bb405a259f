plait_add_tests(LIBRARIES plait_control)

plait_add_test_program(collectives LIBRARIES plait_world)
plait_add_mpi_test(comm_collectives comm_collectives 1 2 3 4)

plait_add_test_program(network LIBRARIES plait_control PkgConfig::ZMQ Threads::Threads)
plait_add_hosts_test(comm_network 1 $<TARGET_FILE:comm_network>)
