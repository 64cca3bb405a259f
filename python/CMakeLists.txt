find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# The package finds the `plait` command, which its ranks run, beside the extension.
set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
add_library(plait_native MODULE caller.c interrupt.c native.c)
target_compile_definitions(plait_native PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(plait_native PRIVATE plait_launch Python::Module)
target_link_options(plait_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(plait_native PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                              LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS plait_native plait DESTINATION plait)
  install(TARGETS plait DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # With these links, PYTHONPATH=build/python imports the package without installing it.
  file(GLOB sources CONFIGURE_DEPENDS plait/*.py)
  file(MAKE_DIRECTORY ${package})
  foreach(source ${sources} ${PROJECT_BINARY_DIR}/bin/plait)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
