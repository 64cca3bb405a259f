file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(plait_executor STATIC ${sources})
target_link_libraries(plait_executor PUBLIC plait_graph plait_kernels PkgConfig::HWLOC
                                            Threads::Threads ${CMAKE_DL_LIBS})
