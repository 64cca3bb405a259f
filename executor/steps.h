/* Going through the steps of a bound routine. */
#ifndef PLAIT_EXECUTOR_STEPS_H
#define PLAIT_EXECUTOR_STEPS_H

#include "executor/binding.h"
#include "executor/executor.h"
#include "executor/pool.h"

typedef struct plait_steps {
    const plait_program *program;
    const plait_binding *binding; /* with its sizes and places set */
    const int64_t *symbols;
    char *scratch; /* thread 0's; each further thread's is `scratch_stride_bytes` on */
    int64_t scratch_stride_bytes;
    const plait_collectives *collectives;
    int64_t *step_ns;           /* as in plait_run */
    const atomic_bool *halt;    /* likewise */
    const plait_rounds *rounds; /* may be NULL */
    bool collectives_only;      /* for a rank that cannot compute, and must not hang the others */
} plait_steps;

PLAIT_MUST_CHECK plait_status plait_steps_run(const plait_steps *steps, plait_pool *pool,
                                              plait_error *error);

#endif
