#include "executor/placement.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "executor/affinity.h"
#include "executor/deal.h"
#include "executor/quota.h"
#include "kernels/isa.h"

uint64_t plait_affinity_fingerprint(void) {
    plait_cpu_mask mask = {0};
    (void)sched_getaffinity(0, sizeof mask, mask);
    return XXH3_64bits(mask, sizeof mask);
}

plait_machine_rank plait_placement_describe(const plait_placement *placement) {
    return (plait_machine_rank){.cpu = placement->cpu,
                                .threads = placement->threads,
                                .memory_bytes = placement->memory_bytes,
                                .is_pinned = !placement->range,
                                .first_node = placement->nodes[0],
                                .last_node = placement->nodes[placement->threads - 1]};
}

static plait_status unreadable(plait_error *error) {
    return plait_fail(error, PLAIT_SYSTEM, "hwloc cannot tell which CPUs this process may use: %s",
                      strerror(errno));
}

static bool read_host(hwloc_topology_t topology, hwloc_cpuset_t mask) {
    return hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) == 0 &&
           hwloc_topology_load(topology) == 0 &&
           hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) == 0 &&
           hwloc_bitmap_intersects(mask, hwloc_topology_get_topology_cpuset(topology));
}

plait_status plait_placement_find(plait_arena *arena, const plait_placement_request *request,
                                  plait_placement *placement, plait_error *error) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return unreadable(error);
    hwloc_cpuset_t mask = hwloc_bitmap_alloc();
    plait_status status = mask && read_host(topology, mask) ? PLAIT_OK : unreadable(error);
    if (status == PLAIT_OK) {
        plait_quota quota = plait_quota_read(arena, "");
        plait_host host = {topology, mask, quota.cpus, sched_getcpu(), quota.memory_bytes};
        *placement = plait_host_deal(arena, &host, request);
        placement->cpu.isa = plait_isa_detect();
    }
    hwloc_bitmap_free(mask);
    hwloc_topology_destroy(topology);
    return status;
}
