/* A routine made ready to run: what each step calls, on how many threads, behind which barriers,
 * and on which memory. */
#ifndef PLAIT_EXECUTOR_BINDING_H
#define PLAIT_EXECUTOR_BINDING_H

#include "graph/program.h"
#include "kernels/runtime/abi.h"

typedef struct plait_bound_step {
    plait_kernel_function *kernel; /* NULL for a collective */
    void (*driver)(void);
    const int64_t *numbers;
    const int64_t *symbols; /* NULL for those of the call */
    void **buffers;
    int64_t *counts; /* of a collective */
    int64_t trips;   /* of the loop that it starts */
    int32_t threads;
    bool barrier; /* before the step */
} plait_bound_step;

typedef struct plait_binding {
    const plait_routine *routine;
    plait_bound_step *steps;
    int32_t kernel_steps;

    /* Set with the sizes. */
    int64_t *offsets; /* of each buffer in the arena */
    int64_t arena_bytes;
    int64_t scratch_bytes;          /* for each thread */
    int64_t largest_resident_bytes; /* among those that the routine reads */
    bool uses_pool;
    bool repays_waking; /* of workers that have gone to sleep */
} plait_binding;

/* Where a routine's buffers are. */
typedef struct plait_places {
    void *const *inputs;
    void *const *outputs;
    void *const *residents;
    char *arena;
} plait_places;

/* The binding lives in `arena`, and borrows the program. The routine and `kernels` are its own. */
plait_binding plait_binding_make(plait_arena *arena, const plait_program *program,
                                 const plait_routine *routine,
                                 plait_kernel_function *const *kernels);

/* `values` are those of the program's formulas, and are borrowed. */
PLAIT_MUST_CHECK plait_status plait_binding_set_sizes(plait_binding *binding, const int64_t *values,
                                                      int32_t threads, plait_error *error);

/* After the sizes are set. */
void plait_binding_set_places(plait_binding *binding, const plait_places *places);

#endif
