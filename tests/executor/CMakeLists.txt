add_library(executor_kernels MODULE kernels.c)

add_library(executor_maker STATIC maker.c)
target_link_libraries(executor_maker PUBLIC plait_executor plait_test_support)
target_compile_definitions(executor_maker PRIVATE KERNELS="$<TARGET_FILE:executor_kernels>")
add_dependencies(executor_maker executor_kernels)

plait_add_tests(LIBRARIES executor_maker)
target_link_options(executor_test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=mmap)
