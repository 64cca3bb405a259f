plait_add_tests(LIBRARIES plait_test_harness)
# test_tiled.c goes through the instruction sets by itself.
plait_add_variants(kernels_test_fuse PLAIT_ISA "avx2;sse2" kernels_test_fuse)
if(PLAIT_CLANG)
  plait_add_variants(kernels_test_fuse PLAIT_COMPILER clang kernels_test_fuse)
  plait_add_variants(kernels_test_tiled PLAIT_COMPILER clang kernels_test_tiled)
endif()
