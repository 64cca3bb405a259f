/* The quotas of this process's control groups, which hwloc does not report. */
#ifndef PLAIT_EXECUTOR_QUOTA_H
#define PLAIT_EXECUTOR_QUOTA_H

#include "graph/base/arena.h"

/* Where there is no limit, a field has the largest value of its type. */
typedef struct plait_quota {
    int32_t cpus; /* how many threads can run all the time without being throttled; at least 1 */
    int64_t memory_bytes;
} plait_quota;

/* `root` goes before /proc and /sys, and is "" except in tests. */
plait_quota plait_quota_read(plait_arena *arena, const char *root);

#endif
