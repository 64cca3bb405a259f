plait_add_tests(SOURCES layers.c LIBRARIES plait_test_harness)
plait_add_variants(scheduler_test_random_graphs PLAIT_ISA "avx2;sse2"
                   scheduler_test_random_graphs 100 40)

if(NOT PLAIT_KERNELS_ONLY)
  plait_add_test_program(real_ranks SOURCES layers.c
                         LIBRARIES plait_test_harness plait_executor plait_world)
  plait_add_mpi_test(scheduler_real_ranks scheduler_real_ranks 3 8)
endif()
