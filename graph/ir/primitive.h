/* The table of primitives: one row for each, with its shape, sharding and cost rule. */
#ifndef PLAIT_GRAPH_PRIMITIVE_H
#define PLAIT_GRAPH_PRIMITIVE_H

#include "graph/ir/graph.h"

typedef enum plait_family {
    PLAIT_FAMILY_LEAF,
    PLAIT_FAMILY_ELEMENT, /* each element comes from a few elements of the operands */
    PLAIT_FAMILY_VIEW,    /* each element is one element of operand 0: index arithmetic alone */
    PLAIT_FAMILY_FOLD,    /* needs a loop of its own */
    PLAIT_FAMILY_TILED,   /* has a hand-written loop nest, which reads its operands from memory */
    PLAIT_FAMILY_LOOP,    /* names the memory in which a loop keeps its carries */
    PLAIT_FAMILY_COLLECTIVE,
} plait_family;

/* How a node's dimensions relate, as the letters of an einsum do. A factor is a number from 0 to
 * PLAIT_MAX_FACTORS - 1. Cutting every dimension that has one factor at the same fraction cuts the
 * node into smaller nodes of the same kind. If the result lacks that factor, it is their fold under
 * `combine`. A dimension without a factor cannot be cut. */
enum { PLAIT_NO_FACTOR = -1, PLAIT_MAX_FACTORS = PLAIT_MAX_DIMS + 2 };

typedef int8_t plait_factor_row[PLAIT_MAX_DIMS];

typedef struct plait_factors {
    plait_factor_row result;
    plait_factor_row *args;
    plait_function combine;
    /* An operand that holds positions along the factor that the result lacks, or 0 for none. A
     * part counts them from its own start. */
    int32_t positions;
    /* If not 0, the result's dimension 1 is cut only between this many groups, and a part has its
     * own number of them in place of `attrs.conv.groups`. */
    int64_t groups;
} plait_factors;

typedef struct plait_primitive {
    const char *name;
    plait_family family;
    /* Validates the operands and fills in the type and what it can of the shape. */
    bool (*shape)(plait_graph *graph, plait_node *node);
    /* Names the factors, which all start as PLAIT_NO_FACTOR. May be NULL. */
    void (*factors)(plait_sizes *sizes, const plait_node *node, plait_factors *factors);
    /* Arithmetic operations. NULL means none. */
    plait_size (*cost)(plait_sizes *sizes, const plait_node *node);
    /* A simpler equal value, or NULL to decline. May be NULL. */
    plait_value (*fold)(plait_graph *graph, const plait_node *node);
} plait_primitive;

extern const plait_primitive plait_primitives[PLAIT_OP_COUNT];

static inline plait_family plait_node_family(const plait_node *node) {
    return plait_primitives[node->op].family;
}

plait_factors plait_node_factors(plait_arena *arena, plait_sizes *sizes, const plait_node *node);
plait_size plait_node_cost(plait_sizes *sizes, const plait_node *node);

/* The constant that a fold under `function` starts from. */
plait_attrs plait_fold_identity(plait_function function, plait_dtype dtype);

/* A reshape as runs of dimensions that hold the same elements on both sides: dimensions from..
 * from_end - 1 of the operand become to..to_end - 1. Start with zeros, and call until false. */
typedef struct plait_reshape_run {
    int32_t from, from_end, to, to_end;
} plait_reshape_run;

bool plait_reshape_next_run(plait_sizes *sizes, const plait_shape *from, const plait_shape *to,
                            plait_reshape_run *run);

/* What x is a view of, or x itself. */
static inline plait_value plait_value_behind_views(plait_value x) {
    while (plait_node_family(x) == PLAIT_FAMILY_VIEW)
        x = x->args[0];
    return x;
}

#endif
