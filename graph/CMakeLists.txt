file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(plait_graph STATIC ${sources})
target_link_libraries(plait_graph PUBLIC PkgConfig::XXHASH Msgpack::C m)
