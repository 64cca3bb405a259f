#include "executor/deal.h"

#include "graph/base/integer.h"

typedef struct core {
    hwloc_obj_t object;
    int32_t *cpus; /* those inside the mask */
    int32_t cpu_count;
} core;

/* Consecutive cores. */
typedef struct range {
    int32_t first, count;
} range;

typedef struct inventory {
    core *cores;
    int32_t core_count;
    range *nodes;
    int32_t node_count;
} inventory;

static core make_core(plait_arena *arena, hwloc_obj_t object, hwloc_const_cpuset_t mask) {
    core made = {.object = object};
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(object->cpuset, cpu))
        if (hwloc_bitmap_isset(mask, (unsigned)cpu))
            PLAIT_PUSH(arena, made.cpus, made.cpu_count, cpu);
    return made;
}

static inventory take_inventory(plait_arena *arena, const plait_host *host) {
    int depth = hwloc_get_type_or_below_depth(host->topology, HWLOC_OBJ_CORE);
    unsigned most = hwloc_get_nbobjs_by_depth(host->topology, depth);
    inventory all = {.cores = PLAIT_NEW(arena, core, most), .nodes = PLAIT_NEW(arena, range, most)};
    hwloc_const_nodeset_t last_nodes = NULL;
    for (unsigned i = 0; i < most; i++) {
        hwloc_obj_t object = hwloc_get_obj_by_depth(host->topology, depth, i);
        if (!hwloc_bitmap_intersects(object->cpuset, host->mask))
            continue;
        if (!last_nodes || !hwloc_bitmap_isequal(object->nodeset, last_nodes))
            all.nodes[all.node_count++].first = all.core_count;
        last_nodes = object->nodeset;
        all.nodes[all.node_count - 1].count++;
        all.cores[all.core_count++] = make_core(arena, object, host->mask);
    }
    return all;
}

/* Part number `part` of `parts` nearly equal ones. None is empty, so too many of them overlap. */
static range share(range whole, int64_t part, int64_t parts) {
    int64_t first = whole.count * part / parts;
    int64_t end = whole.count * (part + 1) / parts;
    return (range){whole.first + (int32_t)first, (int32_t)plait_max(end - first, 1)};
}

/* Every node gets a rank, and each further rank goes where it finds the most cores. */
static int32_t *count_ranks_by_node(plait_arena *arena, const inventory *all, int32_t ranks) {
    int32_t *counts = PLAIT_NEW(arena, int32_t, all->node_count);
    for (int32_t rank = 0; rank < ranks; rank++) {
        int32_t best = rank < all->node_count ? rank : 0;
        for (int32_t node = 1; rank >= all->node_count && node < all->node_count; node++)
            if ((int64_t)all->nodes[node].count * (counts[best] + 1) >
                (int64_t)all->nodes[best].count * (counts[node] + 1))
                best = node;
        counts[best]++;
    }
    return counts;
}

/* A rank gets whole nodes or a part of one, never parts of two. */
static range choose_cores(plait_arena *arena, const inventory *all, int32_t rank, int32_t ranks) {
    if (ranks <= all->node_count) {
        range nodes = share((range){0, all->node_count}, rank, ranks);
        range first = all->nodes[nodes.first], last = all->nodes[nodes.first + nodes.count - 1];
        return (range){first.first, last.first + last.count - first.first};
    }
    const int32_t *counts = count_ranks_by_node(arena, all, ranks);
    int32_t node = 0;
    while (rank >= counts[node])
        rank -= counts[node++];
    return share(all->nodes[node], rank, counts[node]);
}

/* How many of the first `ranks` local ranks have the same mask as this one. */
static int32_t count_sharers(const plait_placement_request *request, int32_t ranks) {
    const uint64_t *masks = request->fingerprints;
    int32_t count = 0;
    for (int32_t i = 0; i < ranks; i++)
        count += !masks || masks[i] == masks[request->local_rank];
    return count;
}

static int32_t find_core(const core *cores, int32_t count, int32_t cpu) {
    for (int32_t i = 0; i < count; i++)
        if (hwloc_bitmap_isset(cores[i].object->cpuset, (unsigned)cpu))
            return i;
    return 0;
}

/* One CPU from each core, beginning with core `start`; then a second from each, and so on. */
static int32_t *list_cpus(plait_arena *arena, const core *cores, int32_t count, int32_t start,
                          int32_t *cpu_count) {
    int32_t *cpus = NULL;
    *cpu_count = 0;
    for (int32_t sibling = 0, before = -1; before < *cpu_count; sibling++) {
        before = *cpu_count;
        for (int32_t i = 0; i < count; i++) {
            const core *next = &cores[(start + i) % count];
            if (sibling < next->cpu_count)
                PLAIT_PUSH(arena, cpus, *cpu_count, next->cpus[sibling]);
        }
    }
    return cpus;
}

static void list_seats(plait_arena *arena, const plait_host *host, const core *cores,
                       int32_t core_count, plait_placement *placement) {
    placement->cpu_limit =
        hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(host->topology)) + 1;
    int32_t *seats = PLAIT_NEW(arena, int32_t, placement->cpu_limit);
    for (int32_t cpu = 0; cpu < placement->cpu_limit; cpu++)
        seats[cpu] = -1;
    for (int32_t seat = 0; seat < placement->threads; seat++) {
        const core *taken = &cores[find_core(cores, core_count, placement->cpus[seat])];
        for (int32_t i = 0; i < taken->cpu_count; i++)
            if (seats[taken->cpus[i]] < 0 || taken->cpus[i] == placement->cpus[seat])
                seats[taken->cpus[i]] = seat;
    }
    placement->seats = seats;
}

/* A core's part of its cache of this type. */
static int64_t cache_bytes(hwloc_topology_t topology, hwloc_obj_t core_object,
                           hwloc_obj_type_t type) {
    hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(topology, type, core_object);
    if (!cache)
        return 0;
    unsigned sharers =
        hwloc_get_nbobjs_inside_cpuset_by_depth(topology, cache->cpuset, core_object->depth);
    return (int64_t)cache->attr->cache.size / plait_max(sharers, 1);
}

static void describe_memory(plait_arena *arena, const plait_host *host, int32_t local_ranks,
                            plait_placement *placement) {
    int32_t *nodes = PLAIT_NEW(arena, int32_t, placement->threads);
    for (int32_t i = 0; i < placement->threads; i++) {
        hwloc_obj_t cpu = hwloc_get_pu_obj_by_os_index(host->topology, placement->cpus[i]);
        nodes[i] = hwloc_bitmap_first(cpu->nodeset);
        placement->spans_nodes |= nodes[i] != nodes[0] && !placement->range;
    }
    placement->nodes = nodes;
    int64_t bytes = (int64_t)hwloc_get_root_obj(host->topology)->total_memory;
    placement->memory_bytes = plait_min(bytes, host->quota_bytes) / local_ranks;
}

plait_placement plait_host_deal(plait_arena *arena, const plait_host *host,
                                const plait_placement_request *request) {
    inventory all = take_inventory(arena, host);
    int32_t local_ranks = (int32_t)plait_max(request->local_ranks, 1);
    int32_t sharers = count_sharers(request, local_ranks);
    range mine = choose_cores(arena, &all, count_sharers(request, request->local_rank), sharers);
    const core *cores = &all.cores[mine.first];

    int32_t quota = host->quota_cpus / local_ranks;
    int32_t threads =
        request->threads ? request->threads : (int32_t)plait_min(mine.count, plait_max(quota, 1));
    bool roams = threads < mine.count;
    /* A lone process starts where the system has put it. */
    int32_t start = roams && local_ranks == 1 ? find_core(cores, mine.count, host->current_cpu) : 0;
    int32_t usable_count;
    const int32_t *usable = list_cpus(arena, cores, mine.count, start, &usable_count);
    int32_t *cpus = PLAIT_NEW(arena, int32_t, threads);
    for (int32_t i = 0; i < threads; i++)
        cpus[i] = i < usable_count ? usable[i] : cpus[i - usable_count];

    plait_placement placement = {
        .cpu.l1_bytes = cache_bytes(host->topology, cores->object, HWLOC_OBJ_L1CACHE),
        .cpu.l2_bytes = cache_bytes(host->topology, cores->object, HWLOC_OBJ_L2CACHE),
        .cpu.l3_bytes = cache_bytes(host->topology, cores->object, HWLOC_OBJ_L3CACHE) *
                        plait_min(threads, usable_count),
        .threads = threads,
        .cpus = cpus,
        .range = roams ? usable : NULL,
        .range_count = roams ? usable_count : 0,
        .numa_nodes = all.node_count,
        .host_cores = (int32_t)plait_min(
            hwloc_get_nbobjs_by_depth(host->topology, cores->object->depth), host->quota_cpus),
        .oversubscribed = sharers > all.core_count || threads > plait_min(usable_count, quota),
    };
    list_seats(arena, host, cores, mine.count, &placement);
    describe_memory(arena, host, local_ranks, &placement);
    return placement;
}
