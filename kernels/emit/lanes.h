/* How an index moves from lane to lane, which decides how a vector is loaded or stored. */
#ifndef PLAIT_KERNELS_LANES_H
#define PLAIT_KERNELS_LANES_H

#include "kernels/emit/emit.h"

/* Conditions are C in which each test is followed by &&. */

/* Where `holds` does, the index is start + step * lane. `start` is NULL if there is no such rule.
 */
typedef struct plait_lane_run {
    plait_size start;
    int64_t step;
    const char *holds;
} plait_lane_run;

/* A quotient is taken to be the same in all lanes, on the condition that it is at both ends. */
plait_lane_run plait_emit_run(plait_emitter *e, plait_size size);

/* A chain of guards. */
typedef struct plait_guarding {
    const char *all; /* for one lane */
    plait_variables variables;
    /* If `is_run`, and where `holds` does, they leave no lanes unless `uniform`, and then these. */
    bool is_run, narrowed;
    const char *holds, *uniform, *first, *end;
} plait_guarding;

/* The guards from `guard` up to `stop`. */
plait_guarding plait_emit_guards(plait_emitter *e, const plait_scope *scope,
                                 const plait_expr *guard, const plait_expr *stop);

/* Defines the data-dependent variables of `set`. Returns C for those that differ between lanes,
 * which belongs inside the loop over the lanes. */
const char *plait_emit_look_up(plait_emitter *e, plait_variables set);

/* fetch.c: may ask for memory that an access to a run from `start` on will need later. `load` is
 * NULL for a store. */
void plait_emit_fetch(plait_emitter *e, plait_scope *scope, const plait_expr *load, int32_t buffer,
                      plait_size start);

#endif
