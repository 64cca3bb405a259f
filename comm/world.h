/* The MPI job that this process is a rank of. Every function that takes a world is collective,
 * and only the thread that joined may call it. Counts may be zero, or past what an int holds. */
#ifndef PLAIT_COMM_WORLD_H
#define PLAIT_COMM_WORLD_H

#include <stdbool.h>

#include "graph/program.h"
#include "plait/types.h"

typedef struct plait_world {
    int32_t rank;
    int32_t size;
    int32_t local_rank;
    int32_t local_size;  /* ranks on this host */
    int64_t bytes_sent;  /* what this rank has given to collectives with others, and to sends */
    int64_t chunk_bytes; /* the most that one MPI call moves; at least 8, and the same on all */
    struct plait_world_private *private;
} plait_world;

/* A process joins once, and must not fork afterwards. Whatever the launcher's order, the ranks of a
 * host are numbered together, and a host on which a rank `leads` comes first. */
PLAIT_MUST_CHECK plait_status plait_world_join(plait_world *world, bool leads, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_world_leave(plait_world *world, plait_error *error);

/* Has the launcher end every rank, and exit with `status`. Not collective. */
_Noreturn void plait_world_abort(int status);

/* Folds with ADD, MUL, MAX or MIN. The last two pass NaN on, integers wrap around, and 16-bit
 * floats are rounded once. `input` and `output` do not overlap. */
PLAIT_MUST_CHECK plait_status plait_world_all_reduce(plait_world *world, const void *input,
                                                     void *output, int64_t count, plait_dtype dtype,
                                                     plait_function function, plait_error *error);

/* Joins counts[r] elements from each rank r. `input` and `output` do not overlap. */
PLAIT_MUST_CHECK plait_status plait_world_all_gather(plait_world *world, const void *input,
                                                     void *output, const int64_t *counts,
                                                     plait_dtype dtype, plait_error *error);

/* What an executor calls, with the world as its context. Only the ranks that a transfer names take
 * part. Collectives are as above. Sends and receives move only during calls of these functions. */
PLAIT_MUST_CHECK plait_status plait_world_transfer(void *world, const plait_transfer *transfer,
                                                   plait_error *error);
PLAIT_MUST_CHECK plait_status plait_world_advance(void *world, plait_error *error);

PLAIT_MUST_CHECK plait_status plait_world_broadcast(plait_world *world, void *data, int64_t bytes,
                                                    int32_t root, plait_error *error);

#endif
