/* Writes an arranged nest as C, on the types and functions of kernels/runtime/kernel.h.
 *
 * Buffers are m0, m1, ..., loop variables x0, ... and values v1, ...: no type starts like those.
 * Nothing from the user's model but numbers reaches the text. Buffers and values are named in order
 * of use, and functions through the NAME macro, so equal kernels have equal text. A plain
 * decimal above 16 may become a variable (kernels/family.h), so one that cannot needs a suffix. */
#ifndef PLAIT_KERNELS_EMIT_H
#define PLAIT_KERNELS_EMIT_H

#include "kernels/fuse/nest.h"

plait_task plait_nest_emit(plait_fusion *fusion, plait_nest *nest);

/* The rest is shared by the files of this folder. */

/* The body of a function or of a loop. Its text goes into its parent's when it is closed, after
 * everything that was hoisted there meanwhile. */
typedef struct plait_scope {
    struct plait_scope *parent;
    int32_t depth;
    plait_text text;
    plait_size trips;  /* in the whole kernel */
    int64_t cost;      /* of one trip, in additions */
    const char *lanes; /* how many are in use, as C; NULL outside every vector loop */
} plait_scope;

typedef struct plait_emitter {
    plait_fusion *fusion;
    plait_sizes *sizes;
    plait_nest *nest;
    plait_task task;
    plait_dtype *buffer_types;
    int32_t buffer_count;
    plait_scope *top;
    plait_scope *scopes[PLAIT_MAX_VARIABLES]; /* where each variable is bound */
    plait_variables looked_up;                /* the data-dependent variables that are defined */
    plait_table atoms; /* the names of the quotients, minima and maxima that are defined */
    int32_t value_count;
    bool has_streamed;
    bool uses_special_function;
} plait_emitter;

/* scope.c */
void plait_scope_line(plait_scope *scope, const char *format, ...) PLAIT_PRINTF(2, 3);
plait_scope *plait_scope_open(plait_emitter *e, plait_scope *parent);
/* Opens the body of the loop over `variable`. */
plait_scope *plait_scope_open_loop(plait_emitter *e, plait_scope *parent, int32_t variable);
/* Writes `header { body }` into the parent. */
void plait_scope_close(plait_emitter *e, plait_scope *scope, const char *header);
/* The same for a loop from `first` up to `end`, as C. NULL means the whole loop. */
void plait_scope_close_loop(plait_emitter *e, int32_t variable, const char *first, const char *end);
/* The innermost scope that binds one of the variables. */
plait_scope *plait_scope_find(const plait_emitter *e, plait_variables set);
const char *plait_emit_format(const plait_emitter *e, const char *format, ...) PLAIT_PRINTF(2, 3);
/* May add statements to the scopes that are open. */
const char *plait_emit_size(plait_emitter *e, plait_size size);
/* The number of the kernel's buffer for a storage. */
int32_t plait_emit_buffer(plait_emitter *e, int32_t storage, plait_dtype dtype);
/* The same for one that the kernel writes. */
int32_t plait_emit_written(plait_emitter *e, int32_t storage, plait_dtype dtype);

/* value.c: writes an expression unless it has been, and returns its number: it is v<number>. */
int32_t plait_emit_value(plait_emitter *e, plait_expr *expr);
/* A number as C. */
const char *plait_emit_real(const plait_emitter *e, double real);

/* access.c: what depends on how an index moves with the lanes. The first is for LOAD, INDEX and
 * INSIDE, and returns C for the vector. */
const char *plait_emit_access(plait_emitter *e, plait_scope *scope, plait_expr *expr);
void plait_emit_store(plait_emitter *e, plait_scope *scope, int32_t value, plait_dtype dtype,
                      const plait_memory *memory, plait_size at);
/* Folds the value into the root of a nest that scatters. */
void plait_emit_update(plait_emitter *e, plait_scope *scope, int32_t value);

/* tiled.c: the statements that describe the anchor to its driver, and call it. */
void plait_emit_driver_call(plait_emitter *e);

#endif
