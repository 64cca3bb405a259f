# How the folders under tests/ declare their tests.

# Makes the program <folder>_<name> from the cmocka source <name>.c and any further sources.
#   plait_add_test_program(<name> [SOURCES <file>...] [LIBRARIES <target>...])
function(plait_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  add_executable(${folder}_${name} ${name}.c ${arg_SOURCES})
  target_link_libraries(${folder}_${name} PRIVATE plait_test_support ${arg_LIBRARIES})
endfunction()

# Makes a program and a test, both called <folder>_test_<x>, from each test_<x>.c of this folder.
#   plait_add_tests([SOURCES <file>...] [LIBRARIES <target>...])
function(plait_add_tests)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB sources CONFIGURE_DEPENDS test_*.c)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    plait_add_test_program(${name} ${ARGN})
    plait_add_test(${folder}_${name} ${folder}_${name})
  endforeach()
endfunction()

# Adds a test that keeps its compiled kernels inside the build folder, and plans by nominal rates.
#   plait_add_test(<name> <command> [<argument>...])
function(plait_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(environment
      XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache
      PLAIT_CALIBRATE=off
      UBSAN_OPTIONS=print_stacktrace=1
      LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp:print_suppressions=0)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

find_program(PLAIT_CLANG clang)

# Adds a test for each word, such as <name>_avx2, with that word as the value of the variable. The
# sanitizers do not see into kernels, and so have no use for these.
#   plait_add_variants(<name> <variable> <words> <command> [<argument>...])
function(plait_add_variants name variable words)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT PLAIT_SANITIZE)
    foreach(word ${words})
      plait_add_test(${name}_${word} ${ARGN})
      set_property(TEST ${name}_${word} APPEND PROPERTY ENVIRONMENT ${variable}=${word})
    endforeach()
  endif()
endfunction()

# Adds a test <name>_n<count> for each count of ranks, which runs the executable target under mpirun.
#   plait_add_mpi_test(<name> <target> <count>... [ARGUMENTS <argument>...])
function(plait_add_mpi_test name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARGUMENTS")
  set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
  foreach(ranks ${arg_UNPARSED_ARGUMENTS})
    plait_add_test(${name}_n${ranks} ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe
                   --map-by slot --bind-to none --mca mpi_yield_when_idle 1
                   $<TARGET_FILE:${target}> ${arg_ARGUMENTS})
    set_property(TEST ${name}_n${ranks} APPEND PROPERTY ENVIRONMENT ${environment})
  endforeach()
endfunction()

# Adds a test that runs on the first of `count` hosts, which share the CPUs. It needs root.
#   plait_add_hosts_test(<name> <count> <command> [<argument>...])
function(plait_add_hosts_test name count)
  string(REPEAT "all;" ${count} cpus)
  plait_add_test(${name} ${PROJECT_SOURCE_DIR}/tests/hosts.sh ${cpus} -- ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# ThreadSanitizer may not start among randomized addresses, and a container may refuse to fix them.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
if(NOT refused)
  set(plait_fixed_addresses setarch -R)
endif()

# Adds the test <folder>_<name>_races, which is <name>.c under ThreadSanitizer. Only that and the
# SOURCES are compiled again, so those must be all the code that threads share.
#   plait_add_race_test(<name> SOURCES <file>... [LIBRARIES <target>...])
function(plait_add_race_test name)
  if(PLAIT_SANITIZE)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(target ${folder}_${name}_races)
  add_executable(${target} ${name}.c ${arg_SOURCES})
  target_compile_options(${target} PRIVATE -fsanitize=thread -O1)
  target_link_libraries(${target} PRIVATE plait_test_support ${arg_LIBRARIES} -fsanitize=thread)
  plait_add_test(${target} ${plait_fixed_addresses} $<TARGET_FILE:${target}>)
endfunction()
