/* The graph of primitives: what ATen lowers to, and what every pass reads and writes.
 *
 * Nodes are immutable values with a logical shape and no layout. Only the ports, where a graph
 * meets memory, have strides. A pass builds a new graph from an old one. A graph lives in the arena
 * it was given, and belongs to one thread at a time. */
#ifndef PLAIT_GRAPH_GRAPH_H
#define PLAIT_GRAPH_GRAPH_H

#include "graph/base/dtype.h"
#include "graph/base/table.h"
#include "graph/ir/function.h"
#include "graph/ir/size.h"

/* build.h says what each primitive computes. */
typedef enum plait_op {
    PLAIT_OP_SOURCE,
    PLAIT_OP_CONSTANT,
    PLAIT_OP_SIZE,
    PLAIT_OP_IOTA,
    PLAIT_OP_MAP,
    PLAIT_OP_CAST,
    PLAIT_OP_RESHAPE,
    PLAIT_OP_PERMUTE,
    PLAIT_OP_BROADCAST,
    PLAIT_OP_SLICE,
    PLAIT_OP_WINDOW,
    PLAIT_OP_PAD,
    PLAIT_OP_CONCAT,
    PLAIT_OP_GATHER,
    PLAIT_OP_SCATTER,
    PLAIT_OP_REDUCE,
    PLAIT_OP_SCAN,
    PLAIT_OP_SORT,
    PLAIT_OP_STEP,
    PLAIT_OP_CARRY,
    PLAIT_OP_LOOP,
    PLAIT_OP_HISTORY,
    PLAIT_OP_MATMUL,
    PLAIT_OP_CONV,
    PLAIT_OP_ATTENTION,
    PLAIT_OP_CHECK,
    PLAIT_OP_STORE,
    PLAIT_OP_ALL_REDUCE,
    PLAIT_OP_ALL_GATHER,
    PLAIT_OP_COUNT,
} plait_op;

typedef struct plait_shape {
    int32_t dims;
    plait_size at[PLAIT_MAX_DIMS];
} plait_shape;

/* Where in the user's program a node came from. Any field may be "". It is untrusted text. */
typedef struct plait_origin {
    const char *op;     /* "aten.addmm.default" */
    const char *module; /* "encoder.layer.0.output.dense" */
    const char *line;   /* "model.py:42" */
} plait_origin;

enum { PLAIT_MAX_SPATIAL_DIMS = 3 };

typedef struct plait_conv_geometry {
    int64_t groups;
    int64_t stride[PLAIT_MAX_SPATIAL_DIMS];
    int64_t padding[PLAIT_MAX_SPATIAL_DIMS];
    int64_t dilation[PLAIT_MAX_SPATIAL_DIMS];
} plait_conv_geometry;

/* The parameters of a node. Each primitive uses a few, and the rest stay zero. Nodes are compared
 * byte by byte, so the fields are ordered to leave no padding. */
typedef struct plait_attrs {
    /* source: its port; collective: its place among the effects; step, carry: a number that keeps
     * it apart from others; history: the place of its carry in the loop; matmul: the coding of
     * operand 1 */
    int32_t index;
    int32_t dim;                   /* slice, window, pad, concat, scan */
    plait_function function;       /* map, scatter, reduce, scan, all-reduce */
    uint32_t reduced;              /* reduce: a bit for each dimension */
    int32_t order[PLAIT_MAX_DIMS]; /* permute, gather, scatter */
    /* constant of a type that is not float; cast: keeps the bits; sort: descending; attention:
     * causal; store: loose; collective: its level of the mesh */
    int64_t integer;
    double real;      /* constant of a float type; attention: scale */
    plait_size start; /* size: the value; slice: first element; pad: elements before; step: trips */
    plait_size units; /* all-gather: how many indivisible parts the dimension has */
    int64_t step;     /* slice, window; matmul: the group of its codes */
    int64_t dilation; /* window */
    plait_conv_geometry conv;
    int64_t panel;       /* tiled, once a driver is chosen: the width that operands are packed to */
    const char *message; /* check */
} plait_attrs;

typedef struct plait_node {
    int32_t id; /* its place in the graph's nodes */
    plait_op op;
    plait_dtype dtype;
    plait_shape shape;
    int32_t arg_count;
    const struct plait_node *const *args;
    plait_attrs attrs;
    const plait_origin *origin;
    const struct plait_node *loop; /* the step of the loop whose body it is in, or NULL */
} plait_node;

/* A value of the graph, or NULL once building has failed. */
typedef const plait_node *plait_value;

typedef enum plait_role {
    PLAIT_ROLE_INPUT,    /* given with each call */
    PLAIT_ROLE_WEIGHT,   /* changes rarely, so copies may be made; its sizes are constants */
    PLAIT_ROLE_STATE,    /* belongs to the model, and an output overwrites it after each call */
    PLAIT_ROLE_RESIDENT, /* after scheduling: made from weights by recipe number `whole` */
    PLAIT_ROLE_OUTPUT,
} plait_role;

/* A source or an output. After partitioning, a port is a box inside port number `whole` of the
 * captured graph; before, it is that whole port. */
typedef struct plait_port {
    const char *name;
    plait_role role;
    plait_dtype dtype;
    plait_shape shape;
    plait_size strides[PLAIT_MAX_DIMS]; /* in elements */
    int32_t whole;
    plait_size start[PLAIT_MAX_DIMS];
    plait_value value;
    int32_t overwrites; /* output: the source that it replaces once a call succeeds, or -1 */
} plait_port;

/* A relation that must hold between the symbols of a call: `size` >= 0. Kernels rely on it. */
typedef struct plait_condition {
    plait_size size;
    const char *message; /* the relation in words, and the node that needs it */
} plait_condition;

typedef struct plait_graph {
    plait_arena *arena;
    plait_sizes *sizes;
    int32_t symbol_count;

    plait_value *nodes; /* operands before their users; dead ones too */
    int32_t node_count;
    plait_port *sources;
    int32_t source_count;
    plait_port *outputs;
    int32_t output_count;
    plait_value *effects; /* checks and collectives, which run even if nothing uses them */
    int32_t effect_count;
    plait_condition *conditions;
    int32_t condition_count;

    const plait_origin *origin; /* given to the nodes made next; never NULL */
    plait_error error;          /* the first failure; builders return NULL after it */
    plait_table known;          /* equal nodes are made once */
    plait_table operand_lists;
} plait_graph;

plait_graph *plait_graph_create(plait_arena *arena, plait_sizes *sizes, int32_t symbol_count);

/* "message, in op of module at line" */
const char *plait_origin_add(plait_arena *arena, const char *message, const plait_origin *origin);

/* Records the graph's first failure, and returns NULL. The origin is added to the message. */
plait_value plait_graph_fail(plait_graph *graph, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
/* Copies out the graph's failure, if it has one. */
PLAIT_MUST_CHECK plait_status plait_graph_status(const plait_graph *graph, plait_error *error);

/* Requires a <= b, or a == b. What is false fails the graph, and what cannot be decided becomes a
 * condition. `what` names the quantity. Returns whether the graph is still sound. */
bool plait_graph_require_at_most(plait_graph *graph, plait_size a, plait_size b, const char *what);
bool plait_graph_require_equal(plait_graph *graph, plait_size a, plait_size b, const char *what);

/* A whole port. NULL `strides` mean row-major. The name is borrowed. */
plait_port plait_port_make(plait_graph *graph, const char *name, plait_role role, plait_dtype dtype,
                           const plait_shape *shape, const plait_size *strides);

/* From a port's first element to the end of its last; 0 if it has none. */
plait_size plait_port_bytes(plait_sizes *sizes, const plait_port *port);

/* Adds a source. Its `whole` is kept only if it is not negative, as `plait_port_make` leaves it. */
plait_value plait_graph_add_source(plait_graph *graph, plait_port port);
/* Adds an output, which has the type and shape of its port. It is written to memory of its own,
 * even where it is a view of a source or of another output. */
void plait_graph_add_output(plait_graph *graph, plait_port port, plait_value value);

/* Validates a node, folds it if it can, and adds it unless an equal one is there. build.h has a
 * function for each primitive that fills in the prototype. */
plait_value plait_graph_add(plait_graph *graph, const plait_node *prototype);

/* Stable text of the live nodes. */
void plait_graph_print(plait_text *text, const plait_graph *graph);

/* For each node, whether an output or an effect depends on it. */
bool *plait_graph_find_live(const plait_graph *graph, plait_arena *arena);

/* With this limit, no count of a tensor's bytes, padded or packed, can overflow. */
enum { PLAIT_MAX_ELEMENTS_LOG2 = 48 };

/* Whether its sizes, other than 0, multiply to no more than the limit. With NULL `symbols`, each
 * is taken at its lowest. */
bool plait_shape_is_within_limit(const plait_shape *shape, const int64_t *symbols);
bool plait_shape_equal(const plait_shape *a, const plait_shape *b);
plait_size plait_shape_count(plait_sizes *sizes, const plait_shape *shape);
/* That count as a guide to tuning, at the given values of the symbols. */
double plait_shape_estimate(plait_sizes *sizes, const plait_shape *shape, const int64_t *symbols);
/* Strides without gaps. `order` lists dimensions from the outermost in; NULL means row-major. */
void plait_shape_strides(plait_sizes *sizes, const plait_shape *shape, const int32_t *order,
                         plait_size *strides);
/* Lists positions 0 to count - 1 by falling key. Equal keys keep their order. */
void plait_order_descending(const double *keys, int32_t count, int32_t *order);
/* "[s0, 768]" */
const char *plait_shape_string(plait_arena *arena, const plait_shape *shape);

#endif
