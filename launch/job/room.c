#include "launch/job/room.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "graph/base/integer.h"

enum {
    SEGMENT_MIB = 4, /* each rank has one */
    LAUNCHER_SEGMENTS = 2,
    /* Segments are sparse, and a job's ranks may be on other hosts: more is not demanded. */
    MOST_SEGMENTS = 16,
};

static const char *const variables[] = {"OMPI_MCA_btl_vader_backing_directory",
                                        "OMPI_MCA_btl_sm_backing_directory",
                                        "OMPI_MCA_osc_sm_backing_directory"};

static int64_t free_mib(const char *folder) {
    struct statvfs about;
    if (statvfs(folder, &about) != 0 || about.f_blocks == 0)
        return INT64_MAX; /* it has no limit, or will be reported by whoever uses it */
    return (int64_t)(about.f_bavail * about.f_frsize >> 20);
}

plait_status plait_room_check(const char *folder, int32_t rank_count, plait_error *error) {
    int64_t needed = SEGMENT_MIB * plait_min(rank_count + LAUNCHER_SEGMENTS, MOST_SEGMENTS);
    if (free_mib(folder) >= needed)
        return PLAIT_OK;
    return plait_fail(error, PLAIT_SYSTEM,
                      "%s has %" PRId64 " MiB free, and the ranks need %" PRId64
                      ": set TMPDIR to a folder with more room",
                      folder, free_mib(folder), needed);
}

plait_status plait_room_choose(const char *folder, plait_error *error) {
    const char *neighbours = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    int64_t count = neighbours ? strtol(neighbours, NULL, 10) : 1;
    bool is_chosen = folder || getenv(variables[0]) || getenv(variables[1]);
    if (!is_chosen && count > 1 && free_mib("/dev/shm") < SEGMENT_MIB * (count + 1)) {
        folder = getenv("PMIX_SERVER_TMPDIR");
        if (folder && plait_room_check(folder, (int32_t)count, error) != PLAIT_OK)
            return plait_error_wrap(error, "/dev/shm is too small");
    }
    for (size_t i = 0; folder && i < sizeof variables / sizeof *variables; i++)
        setenv(variables[i], folder, 0);
    return PLAIT_OK;
}
