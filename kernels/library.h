/* Kernels as shared objects, built by the system's C compiler and kept in a cache folder. */
#ifndef PLAIT_KERNELS_LIBRARY_H
#define PLAIT_KERNELS_LIBRARY_H

#include "graph/base/table.h"
#include "graph/program.h"
#include "kernels/isa.h"

/* The hand-written loop nests. Each is compiled once for a kind of CPU, whatever the graph. */
typedef enum plait_driver_kind {
    PLAIT_DRIVER_NONE,
    PLAIT_DRIVER_PRODUCT,
    PLAIT_DRIVER_PAIRS,
    PLAIT_DRIVER_QUADS,
    PLAIT_DRIVER_CODES,
    PLAIT_DRIVER_CODED_PAIRS,
    PLAIT_DRIVER_DEPTHWISE,
    PLAIT_DRIVER_STRIPS,
    PLAIT_DRIVER_WINOGRAD,
    PLAIT_DRIVER_ATTENTION,
    PLAIT_DRIVER_NARROW_ATTENTION,
    PLAIT_DRIVER_BLAS,
    PLAIT_DRIVER_SORT,
    PLAIT_DRIVER_COUNT,
} plait_driver_kind;

/* The kernels of one plan for one kind of CPU. Start one as
 * `(plait_library){.arena = arena, .known.arena = arena, .isa = isa}`. */
typedef struct plait_library {
    plait_arena *arena;
    const plait_isa *isa;
    plait_table known;
    plait_kernel *kernels; /* complete once the library is built */
    int32_t kernel_count;
    struct plait_kernel_family **families;
    int32_t family_count;
    struct plait_unit *units; /* each becomes one object */
    int32_t unit_count;
    plait_object *objects; /* one for each unit, once the library is built */
} plait_library;

/* Both return the number of a kernel. What was added before is not added again. */
int32_t plait_library_add(plait_library *library, const char *source);
int32_t plait_library_add_driver(plait_library *library, plait_driver_kind driver);

typedef struct plait_toolchain {
    const char *cache_dir;
    const char *compiler;
    int32_t jobs; /* compilers at once */
} plait_toolchain;

/* Compiles what the cache lacks, and then sets `*compiled`. Processes may share a cache. Call it
 * once, after the last kernel is added. */
PLAIT_MUST_CHECK plait_status plait_library_build(plait_library *library,
                                                  const plait_toolchain *toolchain, bool *compiled,
                                                  plait_error *error);

#endif
