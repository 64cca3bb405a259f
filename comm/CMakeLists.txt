# Two libraries, so that only the `plait` executable links MPI.
add_library(plait_control STATIC channel.c message.c network.c)
target_link_libraries(plait_control PUBLIC plait_graph PRIVATE PkgConfig::ZMQ)

add_library(plait_world STATIC courier.c window.c world.c)
target_link_libraries(plait_world PUBLIC plait_graph PRIVATE MPI::MPI_C)
