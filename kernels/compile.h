/* What library.c and compile.c share. */
#ifndef PLAIT_KERNELS_COMPILE_H
#define PLAIT_KERNELS_COMPILE_H

#include "graph/base/text.h"
#include "kernels/library.h"

/* One run of the compiler. */
typedef struct plait_unit {
    plait_text source;
    bool is_generated; /* it is not a driver's */
    bool uses_blas;
} plait_unit;

/* Adds the units of the generated kernels. Those of the drivers, which take longest to compile, are
 * already there, and so are started first. */
void plait_library_write_units(plait_library *library);

/* The files of runtime/, which the build embeds. The list ends with a NULL name. */
typedef struct plait_runtime_file {
    const char *name;
    const unsigned char *data;
    size_t bytes;
} plait_runtime_file;

extern const plait_runtime_file plait_runtime_files[];

#endif
