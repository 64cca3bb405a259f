add_library(executor_kernels MODULE kernels.c)

add_library(executor_maker STATIC maker.c)
target_link_libraries(executor_maker PUBLIC plait_executor plait_test_support)
target_compile_definitions(executor_maker PRIVATE KERNELS="$<TARGET_FILE:executor_kernels>")
add_dependencies(executor_maker executor_kernels)

plait_add_tests(LIBRARIES executor_maker)
target_link_options(executor_test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=mmap)
target_link_options(executor_test_binding PRIVATE
                    LINKER:--wrap=pthread_setaffinity_np,--wrap=sched_getcpu,--wrap=syscall)

# Kernels are watched too, since they are what reads across the pool's barriers.
if(NOT PLAIT_SANITIZE)
  add_library(executor_watched_kernels MODULE kernels.c)
  target_compile_options(executor_watched_kernels PRIVATE -fsanitize=thread)
  file(GLOB executor_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/executor/*.c)
  plait_add_race_test(test_threads SOURCES maker.c ${executor_sources} LIBRARIES plait_executor)
  target_compile_definitions(executor_test_threads_races PRIVATE
                             KERNELS="$<TARGET_FILE:executor_watched_kernels>")
  add_dependencies(executor_test_threads_races executor_watched_kernels)
endif()
