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
    const int32_t *cpus;  /* for each thread, the system's number of its CPU */
    const int32_t *nodes; /* and of that CPU's NUMA node */
    /* If the rank has cores to spare, all of its CPUs; otherwise none. Its threads are then free to
     * move among these, since other processes would be dealt the very same `cpus`. */
    const int32_t *range;
    int32_t range_count;
    bool spans_nodes; /* its threads are pinned, and to more than one node */
    /* For each CPU number below `cpu_limit`, the index of an entry of `cpus` on its core, or -1. */
    const int32_t *seats;
    int32_t cpu_limit;
    int32_t numa_nodes;   /* how many have cores inside the mask */
    int32_t host_cores;   /* how many the cpuset and the quota allow, whatever the mask */
    int64_t memory_bytes; /* the rank's share of what the host's nodes and control groups allow */
    bool oversubscribed;  /* threads share cores or quota, so waiting ones must yield */
} plait_placement;

/* Equal for threads of one host that have the same affinity mask. */
uint64_t plait_affinity_fingerprint(void);

/* What the planner is told, without rates. */
plait_machine_rank plait_placement_describe(const plait_placement *placement);

/* The placement lives in `arena`. */
PLAIT_MUST_CHECK plait_status plait_placement_find(plait_arena *arena,
                                                   const plait_placement_request *request,
                                                   plait_placement *placement, plait_error *error);

#endif
