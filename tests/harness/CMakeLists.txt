add_library(plait_test_harness STATIC harness.c random_graph.c reference.c simulator.c)
target_link_libraries(plait_test_harness PUBLIC plait_test_support plait_scheduler ${CMAKE_DL_LIBS})
target_compile_definitions(plait_test_harness PRIVATE TEST_CACHE_DIR="${PROJECT_BINARY_DIR}/cache")
