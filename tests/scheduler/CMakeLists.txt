plait_add_tests(LIBRARIES plait_test_harness)
plait_add_variants(scheduler_test_random_graphs PLAIT_ISA "avx2;sse2"
                   scheduler_test_random_graphs 100 40)
