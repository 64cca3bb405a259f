/* Loop nests: the form of a kernel between the graph and C.
 *
 * A nest computes a value of the graph, its root, as an expression of loop variables. Views have
 * become index arithmetic, and a reduction is an expression with loops of its own. Nothing here
 * says where a statement goes: each is placed in the outermost loop that binds its variables. It
 * may store what it computes on the way, too. */
#ifndef PLAIT_KERNELS_NEST_H
#define PLAIT_KERNELS_NEST_H

#include "graph/ir/primitive.h"
#include "graph/ir/rewrite.h"
#include "kernels/fuse.h"
#include "kernels/isa.h"

/* A set of a nest's variables, a bit for each. */
typedef uint64_t plait_variables;
enum { PLAIT_MAX_VARIABLES = 64, PLAIT_NO_VARIABLE = -1 };

/* Lanes that lie at most this many elements apart are moved as whole vectors, and shuffled. */
enum { PLAIT_LONGEST_STEP = 4 };

static inline plait_variables plait_variable_bit(int32_t variable) {
    return UINT64_C(1) << variable;
}

/* A position in a value: one size for each of its dimensions. */
typedef struct plait_index {
    plait_size at[PLAIT_MAX_DIMS];
} plait_index;

/* Loop variables, from the outermost in. */
typedef struct plait_loops {
    int32_t count;
    int32_t at[PLAIT_MAX_DIMS];
} plait_loops;

typedef enum plait_expr_kind {
    PLAIT_EXPR_ZERO,
    PLAIT_EXPR_CONSTANT, /* of `node` */
    PLAIT_EXPR_INDEX,    /* `value`, as an int64 */
    PLAIT_EXPR_INSIDE,   /* whether 0 <= value < extent */
    PLAIT_EXPR_LOAD,     /* `node` at `index`, whose address becomes `value` */
    PLAIT_EXPR_TILE,     /* the result of the nest's anchor */
    PLAIT_EXPR_MAP,
    PLAIT_EXPR_CAST,
    PLAIT_EXPR_FOLD,  /* `function` over `loops` */
    PLAIT_EXPR_SCAN,  /* `function` along `value`, which is the one loop outside the row */
    PLAIT_EXPR_STORE, /* its operand, as `node` at `index`, whose address becomes `value` */
} plait_expr_kind;

typedef struct plait_expr {
    plait_expr_kind kind;
    plait_dtype dtype;
    struct plait_nest *nest;
    plait_value node;
    plait_index index;
    /* A chain of INSIDE expressions. Where one is false the index means nothing, and nothing is
     * read. */
    struct plait_expr *guard;
    bool gathered; /* the index depends on data, or is very long, so `node` must be in memory */

    plait_function function;
    struct plait_expr *args[3];
    plait_size value, extent;
    plait_loops loops;
    /* The same element of the row, in an earlier loop, which keeps it for this one; or NULL. */
    struct plait_expr *keeper;
    int32_t row_loop; /* for both of those: the loop along the row */
    bool keeps;

    plait_variables uses; /* filled in by plait_nest_find_uses */
    int32_t name;         /* in C; 0 until it has been written */
} plait_expr;

typedef struct plait_variable {
    plait_size size;
    plait_size extent;
    plait_size limit; /* where it stops short of its extent in the last block of a loop; or NULL */
    plait_expr *fold; /* whose loop it is, or NULL */
    plait_expr *source; /* it is no loop, but the value of this index expression; or NULL */
    /* A vector loop counts vectors, and its `lane` variable counts inside one. */
    int32_t lane;
    bool is_lane;
} plait_variable;

/* Where a value is kept. */
typedef struct plait_memory {
    bool placed;
    bool streams; /* it is too large for the caches, and is stored past them */
    int32_t storage;
    plait_size offset;
    plait_size strides[PLAIT_MAX_DIMS];
} plait_memory;

typedef struct plait_nest_check {
    plait_value node;
    plait_expr *ok, *shown;
} plait_nest_check;

typedef struct plait_nest {
    plait_value root;
    plait_memory *target; /* NULL if the root is a check */
    plait_index index;    /* where in the root the body goes */
    plait_size address;
    plait_expr *body;
    plait_value loop; /* the step of the loop that it runs in, or NULL */
    /* The tiled node whose tiles the nest finishes, or NULL. Its loops are then batch, row, column.
     */
    plait_value anchor;
    plait_nest_check *checks;
    int32_t check_count;
    int32_t number; /* among the nests */

    plait_variable variables[PLAIT_MAX_VARIABLES];
    int32_t variable_count;
    plait_loops loops;
    /* Reductions are computed once for each value of the `row` variables, which are therefore the
     * outer loops. */
    plait_variables row;
    bool has_row;
    /* The innermost loop goes through the rows of a square, and the vector loop is around it. */
    bool has_squares;
    bool unrolls_squares; /* and so keeps each in registers */
    /* The body is folded into what the root already holds, where the chain of `guard` is true.
     * Then `row` has the loops whose trips never meet in memory, and threads share one of them. */
    bool scatters;
    int32_t shared;
    plait_expr *guard;

    plait_expr **exprs; /* users before their operands, mostly */
    int32_t expr_count;
    int32_t repeated_cost; /* of what is computed more than once to save storing it */
} plait_nest;

/* The state of fusing one graph. Arrays are by node id. */
typedef struct plait_fusion {
    plait_arena *arena;
    const plait_graph *graph;
    plait_sizes *sizes;
    const plait_cpu *cpu;
    const plait_isa *isa;
    const int64_t *symbols;
    plait_size trip; /* a symbol after the graph's own, which counts the trips of a loop */
    const plait_users *users;
    plait_value *anchors; /* the tiled node whose epilogue a node is in, itself included; or NULL */
    bool *ends_epilogue;
    plait_memory *memories;
    plait_nest **nests; /* the last to run comes first */
    int32_t nest_count;
    bool may_update_in_place; /* a scatter may be given its own data to write */
    plait_tasks tasks;
} plait_fusion;

/* epilogue.c: gives each tiled node the elementwise work that follows it. */
void plait_fusion_find_epilogues(plait_fusion *fusion);
/* group.c: decides which values are stored, and makes a nest for each. */
void plait_fusion_make_nests(plait_fusion *fusion);
/* arrange.c: lays out the root, and orders, merges and vectorizes the loops. Returns false if the
 * nest need not run, since its root is already in memory. */
bool plait_nest_arrange(plait_fusion *fusion, plait_nest *nest);
/* keep.c: lets a costly value that two loops along a row need be computed by the first alone. */
void plait_nest_find_keeper(plait_fusion *fusion, plait_nest *nest);

/* memory.c */
void plait_memory_place_port(plait_fusion *fusion, plait_memory *memory, const plait_port *port);
/* Where an output only rearranges a value that must be stored, gives that value the output's
 * memory, if its dimensions have strides there. */
bool plait_memory_place_behind_views(plait_fusion *fusion, const plait_port *port);
/* A new temporary. NULL `order` means row-major. */
void plait_memory_place(plait_fusion *fusion, plait_memory *memory, plait_value value,
                        const int32_t *order);
/* A temporary with a row for each trip of the carry's loop, and one more. */
void plait_memory_place_carry(plait_fusion *fusion, plait_memory *memory, plait_value carry);
plait_size plait_memory_address(plait_sizes *sizes, const plait_memory *memory,
                                const plait_index *index, int32_t dims);

/* view.c: the position in a view's operand, and the reverse for a reshape or a permute. */
plait_index plait_view_source(plait_sizes *sizes, plait_value view, const plait_index *index);
plait_index plait_view_result(plait_sizes *sizes, plait_value view, const plait_index *index);
/* Splits a row-major position into `count` coordinates. */
void plait_index_split(plait_sizes *sizes, plait_size position, const plait_size *extents,
                       int32_t count, plait_size *coordinates);

/* affine.c: the element of an int64 value as index arithmetic, or NULL if it is more than that. */
plait_size plait_value_as_size(const plait_fusion *fusion, plait_value node,
                               const plait_index *index);
/* The same for a leaf that is not a source. */
plait_size plait_leaf_size(const plait_fusion *fusion, plait_value leaf, const plait_index *index);

/* nest.c */
plait_expr *plait_nest_add_expr(plait_fusion *fusion, plait_nest *nest, plait_expr expr);
int32_t plait_nest_add_variable(plait_fusion *fusion, plait_nest *nest, plait_size extent);
/* Adds a loop over `extent`, unless that is 1, and returns the position in it. */
plait_size plait_nest_add_loop(plait_fusion *fusion, plait_nest *nest, plait_loops *loops,
                               plait_size extent);
plait_variables plait_loops_variables(const plait_loops *loops);
plait_variables plait_index_variables(const plait_index *index, int32_t dims);
/* How many values the variables take together, at the sizes that are tuned for. */
double plait_nest_count(const plait_fusion *fusion, const plait_nest *nest, plait_variables set);
void plait_nest_substitute(plait_fusion *fusion, plait_nest *nest, const plait_size *leaves,
                           const plait_size *values, int32_t count);
/* The loop variables of a size. One that depends on data counts as those that its source uses. */
plait_variables plait_nest_size_uses(const plait_nest *nest, plait_size size);
void plait_nest_find_uses(plait_nest *nest);
/* The lane variable in a set, or PLAIT_NO_VARIABLE. There is never more than one. */
int32_t plait_nest_lane(const plait_nest *nest, plait_variables set);

#endif
