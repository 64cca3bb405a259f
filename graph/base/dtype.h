/* What each element type is. */
#ifndef PLAIT_GRAPH_DTYPE_H
#define PLAIT_GRAPH_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

#include "plait/types.h"

/* In the order in which PyTorch promotes them. */
typedef enum plait_category {
    PLAIT_CATEGORY_BOOL,
    PLAIT_CATEGORY_INTEGER,
    PLAIT_CATEGORY_FLOAT,
} plait_category;

typedef struct plait_dtype_traits {
    const char *name;       /* as PyTorch and NumPy spell it: "float32" */
    const char *short_name; /* in dumps and generated code: "f32" */
    int32_t bytes;
    plait_category category;
    bool is_signed;
    plait_dtype compute; /* the type that arithmetic on it is done in */
} plait_dtype_traits;

extern const plait_dtype_traits plait_dtypes[PLAIT_DTYPE_COUNT];

/* Finds a type by its `name`, which need not end in a NUL. */
bool plait_dtype_find(const char *name, size_t length, plait_dtype *dtype);

static inline bool plait_dtype_is_float(plait_dtype dtype) {
    return plait_dtypes[dtype].category == PLAIT_CATEGORY_FLOAT;
}

#endif
