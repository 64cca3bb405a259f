add_compile_definitions(VERSION_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version_1.plait")
plait_add_tests(SOURCES notation.c LIBRARIES plait_test_harness)
