#include "executor/affinity.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "graph/base/integer.h"

enum {
    /* Each part is a mapping of its own, and a process may have only so many. */
    LEAST_SPREAD_PAGES = 64,
    MOST_NODES = 1024, /* that Linux can be built for */
    WORD_BITS = sizeof(long) * CHAR_BIT,
};

static void confine(pthread_t thread, const int32_t *cpus, int32_t count) {
    plait_cpu_mask mask = {0};
    for (int32_t i = 0; i < count; i++)
        CPU_SET_S((size_t)cpus[i], sizeof mask, mask);
    (void)pthread_setaffinity_np(thread, sizeof mask, mask);
}

void plait_thread_pin(pthread_t thread, int32_t cpu) {
    confine(thread, &cpu, 1);
}

void plait_thread_seat(pthread_t thread, const plait_placement *placement, int32_t seat) {
    plait_thread_pin(thread, placement->cpus[seat]);
    if (placement->range)
        confine(thread, placement->range, placement->range_count);
}

int32_t plait_thread_find_seat(const plait_placement *placement) {
    int cpu = sched_getcpu();
    return cpu >= 0 && cpu < placement->cpu_limit ? placement->seats[cpu] : -1;
}

void plait_thread_return(const plait_placement *placement, int32_t seat) {
    if (!placement->spans_nodes)
        return;
    int32_t found = plait_thread_find_seat(placement), cpu = placement->cpus[seat];
    if (found >= 0 && placement->nodes[found] == placement->nodes[seat])
        return;
    plait_cpu_mask own;
    if (sched_getaffinity(0, sizeof own, own) != 0 || !CPU_ISSET_S((size_t)cpu, sizeof own, own))
        return;
    plait_thread_pin(pthread_self(), cpu);
    (void)sched_setaffinity(0, sizeof own, own);
}

/* A full node gives way to the others. */
static void prefer_node(char *pages, int64_t bytes, int32_t node) {
    unsigned long mask[MOST_NODES / WORD_BITS] = {0};
    if (node < 0 || node >= MOST_NODES)
        return;
    mask[node / WORD_BITS] = 1UL << node % WORD_BITS;
    (void)syscall(SYS_mbind, pages, bytes, (long)MPOL_PREFERRED, mask, MOST_NODES + 1L, 0L);
}

void plait_memory_spread(const plait_placement *placement, void *block, int64_t bytes) {
    if (!placement->spans_nodes || bytes / getpagesize() < LEAST_SPREAD_PAGES)
        return;
    int32_t threads = placement->threads;
    int64_t start = 0;
    for (int32_t next = 1; next <= threads; next++) {
        if (next < threads && placement->nodes[next] == placement->nodes[next - 1])
            continue;
        int64_t end = plait_round_up(bytes * next / threads, getpagesize());
        prefer_node((char *)block + start, end - start, placement->nodes[next - 1]);
        start = end;
    }
}
