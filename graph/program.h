/* What one rank runs, as plain data: the scheduler writes it and the executor reads it.
 *
 * A program is immutable, and lives in the arena of whoever made or decoded it. */
#ifndef PLAIT_GRAPH_PROGRAM_H
#define PLAIT_GRAPH_PROGRAM_H

#include "graph/base/arena.h"
#include "graph/ir/function.h"

/* The number of a formula, and so of the value that it has once the symbols are bound. */
typedef int32_t plait_ref;

typedef enum plait_formula_op {
    PLAIT_FORMULA_CONSTANT, /* `value` */
    PLAIT_FORMULA_SYMBOL,   /* symbol number `value` */
    PLAIT_FORMULA_ADD,
    PLAIT_FORMULA_MUL,
    PLAIT_FORMULA_DIV, /* rounded down */
    PLAIT_FORMULA_MIN,
    PLAIT_FORMULA_MAX,
} plait_formula_op;

typedef struct plait_formula {
    plait_formula_op op;
    plait_ref left, right; /* earlier formulas */
    int64_t value;
} plait_formula;

/* A box inside a source or an output of the captured graph, and the layout in which kernels read
 * or write it. The strides of a dimension of size 1 mean nothing. In a plan that runs in process,
 * every piece is a whole port with that port's own strides, so nothing need be copied. Otherwise
 * a piece has no gaps. */
typedef struct plait_piece {
    int32_t port;
    plait_dtype dtype;
    int32_t dims;
    plait_ref start[PLAIT_MAX_DIMS];
    plait_ref shape[PLAIT_MAX_DIMS];
    plait_ref strides[PLAIT_MAX_DIMS]; /* in elements */
    plait_ref bytes;                   /* from its first element to the end of its last */
} plait_piece;

typedef enum plait_place {
    PLAIT_PLACE_INPUT,    /* the routine's input number `index` */
    PLAIT_PLACE_OUTPUT,   /* the routine's output number `index` */
    PLAIT_PLACE_RESIDENT, /* the result of the program's recipe number `index` */
    PLAIT_PLACE_ARENA,
} plait_place;

enum { PLAIT_BUFFER_ALIGNMENT = 64 };

/* An arena buffer starts at the first aligned offset past the ends of all those `below` it, which
 * come earlier in the routine's list. */
typedef struct plait_buffer {
    plait_place place;
    int32_t index;
    plait_ref bytes;
    int32_t *below;
    int32_t below_count;
} plait_buffer;

typedef enum plait_step_kind {
    PLAIT_STEP_KERNEL,
    /* Both collectives read buffers[0] and write buffers[1], which do not overlap. */
    PLAIT_STEP_ALL_REDUCE, /* folds counts[0] elements with ADD, MUL, MAX or MIN */
    PLAIT_STEP_ALL_GATHER, /* joins counts[m] elements from each member m of the group */
    /* These two only start to move counts[0] elements of buffers[0], to or from the group's first
     * rank. What one rank sends another arrives in order. */
    PLAIT_STEP_SEND,
    PLAIT_STEP_RECEIVE,
    PLAIT_STEP_AWAIT, /* ends the one that was started on buffers[0], with the same count */
} plait_step_kind;

/* The ranks first, first + stride, and so on. A count of 0 stands for every rank. */
typedef struct plait_group {
    int32_t first, stride, count;
} plait_group;

/* A step that is not a kernel, with its sizes and memory. Counts may be zero. */
typedef struct plait_transfer {
    plait_step_kind kind;
    plait_group group;
    void *const *buffers;
    const int64_t *counts;
    plait_dtype dtype;
    plait_function function;
} plait_transfer;

typedef struct plait_step {
    plait_step_kind kind;
    const char *name; /* for people: "matmul encoder.layer.0.output.dense" */
    bool waits;       /* all earlier steps must have finished, on every thread */
    int32_t *buffers;
    int32_t buffer_count;

    int32_t kernel;
    int32_t driver;          /* a kernel whose address the first is given, or -1 */
    plait_ref work;          /* rough time on one core, in cycles; small steps get one thread */
    plait_ref scratch_bytes; /* for each thread */
    /* Unless this is 0, the kernel's symbols are the values of the formulas from this one on. They
     * add the place and size of a share, so that one kernel serves many shares. */
    plait_ref symbols;
    /* The first step of a loop has the number of steps that are repeated, and how often. They are
     * all kernels, and both the first of them and the step after the last wait. */
    int32_t loop_steps;
    plait_ref trips;

    plait_dtype dtype;
    plait_function function;
    plait_ref *counts;
    int32_t count_count;
    plait_group group;
} plait_step;

typedef struct plait_routine {
    plait_piece *inputs;
    int32_t input_count;
    plait_piece *outputs;
    int32_t output_count;
    plait_buffer *buffers;
    int32_t buffer_count;
    plait_step *steps;
    int32_t step_count;
} plait_routine;

typedef struct plait_hash {
    uint64_t low, high;
} plait_hash;

/* How one resident is made from weights: a packed matrix, a folded batch norm, a rank's own copy.
 * It uses no symbol of a call, collective or other resident. Its inputs are pieces of weights, and
 * its one output is the resident (whose `port` means nothing). Two recipes with the same key, given
 * the same weights in the same order, make the same bytes, even in different programs. */
typedef struct plait_recipe {
    plait_hash key;
    plait_routine routine;
} plait_recipe;

/* A shared object. */
typedef struct plait_object {
    plait_hash key;   /* equal keys mean interchangeable objects */
    const char *path; /* on the host that holds this copy of the program */
} plait_object;

typedef struct plait_kernel {
    int32_t object;
    const char *symbol;
    int64_t *numbers; /* that tell it from other kernels with the same symbol */
    int32_t number_count;
} plait_kernel;

typedef struct plait_program {
    int32_t symbol_count;
    plait_formula *formulas;
    int32_t formula_count;
    plait_object *objects;
    int32_t object_count;
    plait_kernel *kernels;
    int32_t kernel_count;
    /* What to say when a check fails, by the number that the kernel reports. */
    const char **checks;
    int32_t check_count;
    plait_recipe *recipes;
    int32_t recipe_count;
    /* Its inputs are pieces of inputs and state; in process, also weights that are read in place.
     */
    plait_routine main;
} plait_program;

/* Gives each formula its value. Fails on overflow or a division by zero. */
PLAIT_MUST_CHECK plait_status plait_program_evaluate(const plait_program *program,
                                                     const int64_t *symbols, int64_t *values,
                                                     plait_error *error);

/* Gives each arena buffer its offset, and returns the size of the arena, or -1 on overflow.
 * `offsets` has room for every buffer of the routine. */
int64_t plait_routine_place(const plait_routine *routine, const int64_t *values, int64_t *offsets);

#endif
