/* The plain types that Plait's public API and its internals share. */
#ifndef PLAIT_TYPES_H
#define PLAIT_TYPES_H

#include <stdint.h>

#define PLAIT_MUST_CHECK __attribute__((warn_unused_result))

/* The most dimensions that a tensor may have. */
enum { PLAIT_MAX_DIMS = 12 };

typedef enum plait_status {
    PLAIT_OK = 0,
    PLAIT_INVALID,      /* bad input: an option, a shape, a damaged file */
    PLAIT_UNSUPPORTED,  /* valid input that Plait has no implementation for */
    PLAIT_SYSTEM,       /* the system refused: a file, memory, a missing program */
    PLAIT_CHECK,        /* the data failed a check inside the graph, such as an index bound */
    PLAIT_RANK,         /* a rank died or could not be reached */
    PLAIT_INTERRUPTED,  /* by plait_runtime_interrupt */
    PLAIT_UNSPLITTABLE, /* a forced strategy finds nothing in the graph to split */
} plait_status;

/* Filled in by a call that fails. The message is one line; a longer one ends in "...". */
typedef struct plait_error {
    plait_status status;
    char message[1024];
} plait_error;

typedef enum plait_dtype {
    PLAIT_BOOL,
    PLAIT_U8,
    PLAIT_I8,
    PLAIT_I16,
    PLAIT_I32,
    PLAIT_I64,
    PLAIT_F16,
    PLAIT_BF16,
    PLAIT_F32,
    PLAIT_F64,
    PLAIT_DTYPE_COUNT,
} plait_dtype;

/* A view of memory that somebody else owns. Strides count elements, not bytes. */
typedef struct plait_tensor {
    void *data;
    plait_dtype dtype;
    int32_t dims;
    int64_t shape[PLAIT_MAX_DIMS];
    int64_t strides[PLAIT_MAX_DIMS];
} plait_tensor;

#endif
