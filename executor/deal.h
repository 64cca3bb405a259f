/* Dealing a host's cores among its ranks. The host is given, so it may be a synthetic one. */
#ifndef PLAIT_EXECUTOR_DEAL_H
#define PLAIT_EXECUTOR_DEAL_H

#include <hwloc.h>

#include "executor/placement.h"

typedef struct plait_host {
    hwloc_topology_t topology;
    hwloc_const_cpuset_t mask; /* holds at least one CPU of the topology */
    int32_t quota_cpus;        /* for all of the host's ranks together */
    int32_t current_cpu;       /* where the calling thread is */
    int64_t quota_bytes;       /* of memory, for all of the host's ranks together */
} plait_host;

/* Fills in everything but the instruction set. */
plait_placement plait_host_deal(plait_arena *arena, const plait_host *host,
                                const plait_placement_request *request);

#endif
