/* The passes that schedule.c runs, in its order. Each builds in the arena that it is given. A pass
 * that gives a graph reports failure through that graph. */
#ifndef PLAIT_SCHEDULER_PASSES_H
#define PLAIT_SCHEDULER_PASSES_H

#include "kernels/fuse.h"
#include "scheduler/frame.h"

/* unflatten.c: a linear layer keeps the leading dimensions of its input. */
plait_graph *plait_unflatten(const plait_graph *graph, plait_arena *arena);

/* slices.c: a value that is only ever sliced is computed slice by slice. One matmul for queries,
 * keys and values becomes three, each of which can then be split by heads. */
plait_graph *plait_part_slices(const plait_graph *graph, plait_arena *arena);

/* partition.c: what one rank computes, with the collectives that it takes part in. The values that
 * it has from the stage before, and those that it leaves for the next, are ports whose `whole` is
 * counted from PLAIT_FIRST_PASSAGE. */
enum { PLAIT_FIRST_PASSAGE = 1 << 30 };

typedef struct plait_passages {
    plait_size *bytes;
    int32_t count;
} plait_passages;

typedef struct plait_partitioned {
    plait_graph *graph;
    plait_passages received, sent;
} plait_partitioned;

plait_partitioned plait_partition(const plait_frame *frame, plait_arena *arena);

/* Whether the rank writes any of an output. Of ranks that have the same part, the first does. */
bool plait_partition_writes(const plait_frame *frame, plait_value output);

/* hoist.c: takes out what depends only on weights. */
typedef struct plait_hoisted {
    plait_graph *main;     /* its resident sources are the results of the recipes */
    plait_graph **recipes; /* each has one output, in row-major order */
    int32_t recipe_count;
} plait_hoisted;

/* Unless `weights_at_hand`, even a weight that is used as it is gets a recipe, which copies it.
 * Recipes may use the symbols that are fixed. */
plait_hoisted plait_hoist(const plait_graph *graph, const bool *is_fixed, bool weights_at_hand,
                          plait_arena *arena);

/* assemble.c: fuses, orders and places each of those graphs, and adds their kernels to `library`.
 * The program is built in the library's arena, and lacks its objects and kernels. */
typedef struct plait_target {
    const plait_cpu *cpu;
    const plait_frame *frame;
    plait_library *library;
} plait_target;

/* A program over the symbols of a frame. A collective has its level in place of its first rank. */
typedef struct plait_template {
    plait_program program;
    bool *recipes_have_symbols;
    plait_passages received, sent;
} plait_template;

PLAIT_MUST_CHECK plait_status plait_assemble(const plait_hoisted *graphs,
                                             const plait_target *target, plait_arena *arena,
                                             plait_template *made, plait_error *error);

/* link.c: one rank's program, from the template for any frame like its own. */
PLAIT_MUST_CHECK plait_status plait_link_program(const plait_template *from,
                                                 const plait_frame *frame, int32_t rank,
                                                 plait_arena *arena, plait_program *program,
                                                 plait_error *error);

/* order.c: for each task, the number of its wave. The tasks of a wave do not depend on each other,
 * so threads meet only between waves. */
int32_t *plait_find_waves(const plait_tasks *tasks, plait_arena *arena);

/* memory.c: which temporaries lie above which, so that none overlap while both are in use. */
typedef struct plait_stacking {
    int32_t storage;
    int32_t *below; /* earlier entries of the list */
    int32_t below_count;
} plait_stacking;

/* Lists the temporaries from the bottom up, tightly for the given symbols. */
plait_stacking *plait_stack_temporaries(const plait_tasks *tasks, const int32_t *waves,
                                        const int64_t *symbols, plait_arena *arena, int32_t *count);

#endif
