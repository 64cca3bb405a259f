/* The CPU quota of this process's control groups, which hwloc does not report. */
#ifndef PLAIT_EXECUTOR_QUOTA_H
#define PLAIT_EXECUTOR_QUOTA_H

#include "graph/base/arena.h"

/* How many threads can run all the time without being throttled: at least 1, and INT32_MAX if
 * there is no quota. `root` goes before /proc and /sys, and is "" except in tests. */
int32_t plait_quota_read(plait_arena *arena, const char *root);

#endif
