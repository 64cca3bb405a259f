/* A graph as PyTorch captured it: ATen nodes by name. docs/model-file.md gives the encoding.
 *
 * A capture is immutable and lives in the arena that it was read into. Every port has a layout
 * without gaps, and every symbol is a size of an input or the value of a scalar. */
#ifndef PLAIT_GRAPH_CAPTURE_H
#define PLAIT_GRAPH_CAPTURE_H

#include "graph/ir/graph.h"

typedef struct plait_symbol {
    const char *name;
    plait_size size;
    int64_t low, high;
    int64_t example; /* its value when the graph was captured */
} plait_symbol;

/* The type of a tensor. Tensors are numbered: first the sources, then each node's results. */
typedef struct plait_tensor_type {
    bool present; /* false for a result that is None, or that nothing uses */
    plait_dtype dtype;
    plait_shape shape;
} plait_tensor_type;

/* An integer that is given with each call. */
typedef struct plait_scalar {
    const char *name;
    plait_size size;
} plait_scalar;

typedef enum plait_argument_kind {
    PLAIT_ARGUMENT_NONE,
    PLAIT_ARGUMENT_BOOL,
    PLAIT_ARGUMENT_INTEGER,
    PLAIT_ARGUMENT_SIZE, /* an integer that depends on symbols */
    PLAIT_ARGUMENT_REAL,
    PLAIT_ARGUMENT_TEXT,
    PLAIT_ARGUMENT_TENSOR,
    PLAIT_ARGUMENT_LIST, /* of anything but lists */
} plait_argument_kind;

typedef struct plait_argument {
    const char *name; /* as in the op's schema; "" inside a list */
    plait_argument_kind kind;
    int32_t count;  /* of a list */
    bool is_number; /* a 0-d tensor that stands for a Python number, and is promoted as one */
    union {
        int64_t integer; /* also a bool */
        plait_size size;
        double real;
        const char *text;
        int32_t tensor;
        const struct plait_argument *items;
    };
} plait_argument;

typedef struct plait_aten_node {
    plait_origin origin;
    const char *obstacle; /* what the encoding could not express, or NULL */
    const plait_argument *arguments;
    int32_t argument_count;
    int32_t first_result;
    int32_t result_count;
} plait_aten_node;

typedef struct plait_capture {
    plait_arena *arena;
    plait_sizes *sizes;

    plait_symbol *symbols;
    int32_t symbol_count;
    plait_condition *conditions;
    int32_t condition_count;
    plait_scalar *scalars;
    int32_t scalar_count;

    /* Inputs, weights and state, in any order. The lowered graph has the same ports in the same
     * order; here their `value` is NULL. */
    plait_port *sources;
    int32_t source_count;
    plait_port *outputs;
    int32_t *output_tensors;
    int32_t output_count;

    plait_tensor_type *tensors;
    int32_t tensor_count;
    plait_aten_node *nodes;
    int32_t node_count;

    /* How Python's arguments and results map to the ports. It means nothing to C. */
    const void *signature;
    size_t signature_bytes;
} plait_capture;

enum { PLAIT_MAX_NODES = 1000000, PLAIT_MAX_SYMBOLS = 1024 };

/* Validates and decodes. The capture does not refer to `data`. */
PLAIT_MUST_CHECK plait_status plait_capture_read(plait_arena *arena, const void *data, size_t bytes,
                                                 const plait_capture **capture, plait_error *error);

#endif
