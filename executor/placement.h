/* Which cores a rank's threads get: physical cores inside the cpuset, the calling thread's
 * affinity mask and the CPU quota, dealt among the ranks of a host. Nothing here binds a thread. */
#ifndef PLAIT_EXECUTOR_PLACEMENT_H
#define PLAIT_EXECUTOR_PLACEMENT_H

#include <stdbool.h>

#include "graph/base/arena.h"
#include "graph/machine.h"

/* All zero asks for the placement of a process that has the host to itself. */
typedef struct plait_placement_request {
    int32_t threads;     /* 0 for one on each core that the rank gets */
    int32_t local_rank;  /* among the ranks on this host */
    int32_t local_ranks; /* 0 means 1 */
    /* plait_affinity_fingerprint() of each local rank, or NULL if all have the same mask. Ranks
     * with the same mask divide its cores. */
    const uint64_t *fingerprints;
} plait_placement_request;

typedef struct plait_placement {
    plait_cpu cpu;
    int32_t threads;
    const int32_t *cpus; /* for each thread, the system's number of the CPU that it is pinned to */
    /* For each CPU number below `cpu_limit`, the index of an entry of `cpus` on its core, or -1. */
    const int32_t *seats;
    int32_t cpu_limit;
    int32_t numa_nodes;  /* how many have cores inside the mask */
    bool oversubscribed; /* threads share cores or quota, so waiting ones must yield */
} plait_placement;

/* Equal for threads of one host that have the same affinity mask. */
uint64_t plait_affinity_fingerprint(void);

/* The placement lives in `arena`. */
PLAIT_MUST_CHECK plait_status plait_placement_find(plait_arena *arena,
                                                   const plait_placement_request *request,
                                                   plait_placement *placement, plait_error *error);

#endif
