/* What library.c and compile.c share. */
#ifndef PLAIT_KERNELS_COMPILE_H
#define PLAIT_KERNELS_COMPILE_H

#include "graph/base/text.h"
#include "kernels/library.h"

/* One run of the compiler. */
typedef struct plait_unit {
    plait_text source;
    int32_t kernel_count; /* generated ones; a driver's unit has none */
    bool uses_blas;
} plait_unit;

/* The files of runtime/, which the build embeds. The list ends with a NULL name. */
typedef struct plait_runtime_file {
    const char *name;
    const unsigned char *data;
    size_t bytes;
} plait_runtime_file;

extern const plait_runtime_file plait_runtime_files[];

#endif
