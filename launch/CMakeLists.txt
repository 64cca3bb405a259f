# The controller, which implements include/plait.h. It does not link MPI.
file(GLOB sources CONFIGURE_DEPENDS *.c controller/*.c job/*.c rates/*.c)
add_library(plait_launch STATIC ${sources})
target_link_libraries(plait_launch PUBLIC plait_scheduler plait_executor plait_control)

add_library(plait_shared SHARED $<TARGET_OBJECTS:plait_launch>)
target_link_libraries(plait_shared PRIVATE plait_launch)
set_target_properties(plait_shared PROPERTIES
                      OUTPUT_NAME plait
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(GLOB sources CONFIGURE_DEPENDS command/*.c rank/*.c)
add_executable(plait ${sources})
target_link_libraries(plait PRIVATE plait_launch plait_world)
set_target_properties(plait PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
