#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "executor/affinity.h"
#include "executor/state.h"
#include "graph/base/integer.h"

/* Keeps one thread's prefetches out of the next one's scratch. */
enum { SCRATCH_UNIT_BYTES = 4096 };

static plait_status start(plait_executor *executor, const plait_placement_request *request,
                          plait_error *error) {
    PLAIT_TRY(plait_placement_find(executor->arena, request, &executor->placement, error));
    executor->residents.placement = &executor->placement;
    executor->lock = plait_pages_map_unforked(sizeof(pthread_mutex_t));
    executor->pool = plait_pool_create(executor->arena, &executor->placement);
    if (!executor->lock || !executor->pool)
        return plait_fail(error, PLAIT_SYSTEM, "cannot map memory for the thread pool: %s",
                          strerror(errno));
    pthread_mutex_init(executor->lock, NULL);
    return PLAIT_OK;
}

plait_status plait_executor_create(const plait_placement_request *request, bool pin_caller,
                                   plait_executor **executor, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_executor *made = PLAIT_NEW(arena, plait_executor, 1);
    made->arena = arena;
    plait_status status = start(made, request, error);
    if (status != PLAIT_OK) {
        plait_executor_destroy(made);
        return status;
    }
    if (pin_caller)
        plait_thread_seat(pthread_self(), &made->placement, 0);
    *executor = made;
    return PLAIT_OK;
}

void plait_executor_destroy(plait_executor *executor) {
    if (!executor)
        return;
    plait_pool_destroy(executor->pool);
    plait_pages_unmap(executor->lock, sizeof(pthread_mutex_t));
    plait_arena_destroy(executor->arena);
}

void plait_executor_prefer(plait_executor *executor, const plait_openmp *openmp) {
    plait_pool_prefer(executor->pool, openmp);
}

const plait_placement *plait_executor_placement(const plait_executor *executor) {
    return &executor->placement;
}

plait_executor_counters plait_executor_count(plait_executor *executor) {
    pthread_mutex_lock(executor->lock);
    plait_executor_counters counters = {
        .kernels_run = executor->kernels_run,
        .residents_made = executor->residents_made,
        .resident_bytes = executor->residents.bytes,
        .arena_bytes = executor->workspace_bytes,
    };
    pthread_mutex_unlock(executor->lock);
    return counters;
}

void plait_executor_forget(plait_executor *executor, uint64_t identity) {
    pthread_mutex_lock(executor->lock);
    plait_residents_forget(&executor->residents, identity);
    pthread_mutex_unlock(executor->lock);
}

void plait_workspace_release(plait_executor *executor) {
    char *workspace = executor->workspace;
    size_t bytes = (size_t)executor->workspace_bytes;
    executor->workspace_bytes = 0;
    executor->workspace = NULL;
    plait_pages_unmap(workspace, bytes);
}

plait_status plait_workspace_reserve(plait_executor *executor, int64_t arena_bytes,
                                     plait_steps *steps, plait_error *error) {
    int64_t scratch_offset = plait_round_up(plait_max(arena_bytes, 1), SCRATCH_UNIT_BYTES);
    int64_t stride = plait_round_up(steps->binding->scratch_bytes, SCRATCH_UNIT_BYTES);
    int64_t bytes = scratch_offset + stride * executor->placement.threads;
    if (bytes > executor->workspace_bytes) {
        plait_workspace_release(executor);
        /* Room to spare costs nothing until it is touched, and saves a growing sequence from
         * faulting in a new arena on every call. */
        int64_t roomy = plait_pages_round(bytes + bytes / 4);
        executor->workspace = plait_pages_map((size_t)roomy);
        if (!executor->workspace)
            return plait_fail(error, PLAIT_SYSTEM,
                              "out of memory: this call needs %" PRId64 " bytes for activations",
                              bytes);
        executor->workspace_bytes = roomy;
    }
    steps->scratch = executor->workspace + scratch_offset;
    steps->scratch_stride_bytes = stride;
    return PLAIT_OK;
}
