add_library(plait_test_support STATIC support.c)
target_link_libraries(plait_test_support PUBLIC plait_graph PkgConfig::CMOCKA)

foreach(folder harness ${plait_folders})
  add_subdirectory(${folder})
endforeach()
if(NOT PLAIT_KERNELS_ONLY)
  add_subdirectory(fuzz)
endif()
