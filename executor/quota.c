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

static int64_t group_quota(plait_arena *arena, const char *folder, bool unified) {
    int64_t quota = read_number(arena, folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = unified ? read_number(arena, folder, "cpu.max", 1)
                             : read_number(arena, folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? plait_max(quota / period, 1) : INT32_MAX;
}

/* Every ancestor limits a group. Inside a container, only the last few may be mounted. */
static int64_t lineage_quota(plait_arena *arena, const char *root, char *group, bool unified) {
    int64_t cpus = INT32_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        const char *folder =
            plait_arena_printf(arena, "%s/sys/fs/cgroup%s%s", root, unified ? "" : "/cpu", group);
        cpus = plait_min(cpus, group_quota(arena, folder, unified));
    }
    return cpus;
}

int32_t plait_quota_read(plait_arena *arena, const char *root) {
    FILE *file = fopen(plait_arena_printf(arena, "%s/proc/self/cgroup", root), "re");
    if (!file)
        return INT32_MAX;
    int64_t cpus = INT32_MAX;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        /* "4:cpu,cpuacct:/group" in version 1, and "0::/group" in version 2. */
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group &&
            (!*controllers || strstr(plait_arena_printf(arena, ",%s,", controllers), ",cpu,")))
            cpus = plait_min(cpus, lineage_quota(arena, root, group, !*controllers));
    }
    free(line);
    (void)fclose(file);
    return (int32_t)cpus;
}
