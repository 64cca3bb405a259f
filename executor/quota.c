#include "executor/quota.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/base/integer.h"

/* Word number `word` of a short file, as a number. 0 if there is no such number. */
static int64_t read_number(plait_arena *arena, const char *folder, const char *name, int word) {
    FILE *file = fopen(plait_arena_printf(arena, "%s/%s", folder, name), "re");
    if (!file)
        return 0;
    char words[2][32] = {"", ""};
    int found = fscanf(file, "%31s %31s", words[0], words[1]);
    (void)fclose(file);
    return word < found ? strtoll(words[word], NULL, 10) : 0;
}

static int64_t read_cpus(plait_arena *arena, const char *folder, bool unified) {
    int64_t quota = read_number(arena, folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = unified ? read_number(arena, folder, "cpu.max", 1)
                             : read_number(arena, folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? plait_max(quota / period, 1) : 0;
}

static int64_t read_memory(plait_arena *arena, const char *folder, bool unified) {
    return read_number(arena, folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

/* One group's own limit, or 0. */
typedef int64_t limit_reader(plait_arena *arena, const char *folder, bool unified);

/* Every ancestor limits a group. Inside a container, only the last few may be mounted. */
static int64_t lineage_limit(plait_arena *arena, const char *mount, char *group, bool unified,
                             limit_reader *read) {
    int64_t least = INT64_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        int64_t limit = read(arena, plait_arena_printf(arena, "%s%s", mount, group), unified);
        least = limit > 0 ? plait_min(least, limit) : least;
    }
    return least;
}

static int64_t find_limit(plait_arena *arena, const char *root, const char *controller,
                          limit_reader *read) {
    FILE *file = fopen(plait_arena_printf(arena, "%s/proc/self/cgroup", root), "re");
    if (!file)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        /* "4:cpu,cpuacct:/group" in version 1, and "0::/group" in version 2. */
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        bool unified = !*controllers;
        const char *mount =
            plait_arena_printf(arena, "%s/sys/fs/cgroup/%s", root, unified ? "" : controller);
        if (unified || strstr(plait_arena_printf(arena, ",%s,", controllers),
                              plait_arena_printf(arena, ",%s,", controller)))
            least = plait_min(least, lineage_limit(arena, mount, group, unified, read));
    }
    free(line);
    (void)fclose(file);
    return least;
}

plait_quota plait_quota_read(plait_arena *arena, const char *root) {
    return (plait_quota){(int32_t)plait_min(find_limit(arena, root, "cpu", read_cpus), INT32_MAX),
                         find_limit(arena, root, "memory", read_memory)};
}
