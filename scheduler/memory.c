/* The memory plan. Each temporary takes the lowest gap that is free when it is first written, which
 * also tends to be memory that is still in cache. Only the order that results is kept, so the plan
 * is right for any sizes. */
#include "scheduler/passes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct lodger {
    int32_t storage;
    int32_t first_task, last_wave;
    bool used, placed;
    double offset, bytes;
    struct lodger **below;
    int32_t below_count;
    int32_t position;
} lodger;

typedef struct house {
    plait_arena *arena;
    lodger **present; /* from the bottom up */
    int32_t present_count;
} house;

static void evict(house *h, int32_t wave) {
    int32_t kept = 0;
    for (int32_t i = 0; i < h->present_count; i++)
        if (h->present[i]->last_wave >= wave)
            h->present[kept++] = h->present[i];
    h->present_count = kept;
}

static void admit(house *h, lodger *added) {
    int32_t at = 0;
    for (; at < h->present_count && added->offset + added->bytes > h->present[at]->offset; at++)
        added->offset = h->present[at]->offset + h->present[at]->bytes;
    /* Neighbours are enough: each is already above or below the rest. */
    if (at > 0)
        PLAIT_PUSH(h->arena, added->below, added->below_count, h->present[at - 1]);
    if (at < h->present_count)
        PLAIT_PUSH(h->arena, h->present[at]->below, h->present[at]->below_count, added);
    memmove(&h->present[at + 1], &h->present[at],
            (size_t)(h->present_count++ - at) * sizeof(lodger *));
    h->present[at] = added;
    added->placed = true;
}

static int compare_offsets(const void *left, const void *right) {
    const lodger *a = *(lodger *const *)left, *b = *(lodger *const *)right;
    return a->offset < b->offset ? -1 : a->offset > b->offset ? 1 : a->storage - b->storage;
}

/* What a loop takes from before it must last through every trip. */
static void find_lifetimes(const plait_tasks *tasks, const int32_t *waves, lodger *lodgers) {
    for (int32_t t = 0, loop_start = 0, loop_end = 0; t < tasks->task_count; t++) {
        const plait_task *task = &tasks->tasks[t];
        if (task->loop_tasks) {
            loop_start = t;
            loop_end = t + task->loop_tasks;
        }
        for (int32_t i = 0; i < task->storage_count; i++) {
            lodger *entry = &lodgers[task->storages[i]];
            entry->first_task = entry->used ? entry->first_task : t;
            entry->used = true;
            entry->last_wave =
                waves[t < loop_end && entry->first_task < loop_start ? loop_end - 1 : t];
        }
    }
}

plait_stacking *plait_stack_temporaries(const plait_tasks *tasks, const int32_t *waves,
                                        const int64_t *symbols, plait_arena *arena,
                                        int32_t *count) {
    lodger *lodgers = PLAIT_NEW(arena, lodger, tasks->storage_count);
    find_lifetimes(tasks, waves, lodgers);

    house h = {arena, PLAIT_NEW(arena, lodger *, tasks->storage_count), 0};
    lodger **sorted = PLAIT_NEW(arena, lodger *, tasks->storage_count);
    *count = 0;
    for (int32_t t = 0; t < tasks->task_count; t++) {
        evict(&h, waves[t]);
        for (int32_t i = 0; i < tasks->tasks[t].storage_count; i++) {
            int32_t storage = tasks->tasks[t].storages[i];
            lodger *added = &lodgers[storage];
            if (tasks->storages[storage].port || added->placed)
                continue;
            added->storage = storage;
            /* Held to a range in which sums of offsets are exact, and so keep their order. */
            added->bytes =
                fmin(fmax(1, plait_size_estimate(tasks->storages[storage].bytes, symbols)), 0x1p36);
            admit(&h, added);
            sorted[(*count)++] = added;
        }
    }

    qsort(sorted, (size_t)*count, sizeof(lodger *), compare_offsets);
    plait_stacking *stack = PLAIT_NEW(arena, plait_stacking, *count);
    for (int32_t i = 0; i < *count; i++) {
        lodger *entry = sorted[i];
        entry->position = i;
        stack[i] = (plait_stacking){entry->storage, PLAIT_NEW(arena, int32_t, entry->below_count),
                                    entry->below_count};
        for (int32_t j = 0; j < entry->below_count; j++)
            stack[i].below[j] = entry->below[j]->position;
    }
    return stack;
}
