# Finds everything that Plait builds against, and names all that is missing in one install line.
#
# Targets: PkgConfig::XXHASH, Msgpack::C, PkgConfig::HWLOC, PkgConfig::ZMQ, MPI::MPI_C,
# Threads::Threads and, for the tests, PkgConfig::CMOCKA.
#
# Only generated objects link SLEEF and OpenBLAS, never Plait itself, so those are full paths:
# PLAIT_SLEEF_LIBRARY, PLAIT_BLAS_ARCHIVE and PLAIT_BLAS_INCLUDE_DIR.

set(missing_packages "")

# Notes the Debian `package` as missing unless every variable named after it is true.
macro(plait_require package)
  foreach(found ${ARGN})
    if(NOT ${found})
      list(APPEND missing_packages ${package})
    endif()
  endforeach()
endmacro()

macro(plait_require_module prefix package)
  if(PKG_CONFIG_FOUND)
    pkg_search_module(${prefix} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  plait_require(${package} ${prefix}_FOUND)
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
plait_require(pkg-config PKG_CONFIG_FOUND)

plait_require_module(XXHASH libxxhash-dev libxxhash)
if(PLAIT_TESTS)
  plait_require_module(CMOCKA libcmocka-dev cmocka)
endif()

# Not by pkg-config, because version 6.0 gives it a relative include path.
find_library(MSGPACK_LIBRARY NAMES msgpack-c msgpackc)
find_path(MSGPACK_INCLUDE_DIR msgpack.h)
plait_require(libmsgpack-dev MSGPACK_LIBRARY MSGPACK_INCLUDE_DIR)
add_library(Msgpack::C UNKNOWN IMPORTED)
set_target_properties(Msgpack::C PROPERTIES IMPORTED_LOCATION ${MSGPACK_LIBRARY}
                                            INTERFACE_INCLUDE_DIRECTORIES ${MSGPACK_INCLUDE_DIR})

if(NOT PLAIT_KERNELS_ONLY)
  plait_require_module(HWLOC libhwloc-dev hwloc>=2.1)
  plait_require_module(ZMQ libzmq3-dev libzmq)
  find_package(MPI QUIET COMPONENTS C)
  plait_require(libopenmpi-dev MPI_C_FOUND)
  plait_require(openmpi-bin MPIEXEC_EXECUTABLE)
endif()

find_library(PLAIT_SLEEF_LIBRARY sleef)
plait_require(libsleef-dev PLAIT_SLEEF_LIBRARY)

# The serial build, since a threaded one would start a pool of its own beside Plait's.
find_library(PLAIT_BLAS_ARCHIVE libopenblas.a NO_DEFAULT_PATH
             PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-serial)
find_path(PLAIT_BLAS_INCLUDE_DIR cblas.h NO_DEFAULT_PATH
          PATHS /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-serial)
plait_require(libopenblas-serial-dev PLAIT_BLAS_ARCHIVE PLAIT_BLAS_INCLUDE_DIR)

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Plait needs packages that are missing. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${missing_packages}\n")
endif()
