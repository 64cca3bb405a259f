plait_add_tests(LIBRARIES plait_test_harness)
# test_tiled.c goes through the instruction sets by itself.
plait_add_isa_tests(kernels_test_fuse kernels_test_fuse)
