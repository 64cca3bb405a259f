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
    struct lodger *under, *over; /* its neighbours among those present */
    struct lodger *next_to_leave;
} lodger;

/* Only the gaps are searched, since thousands may be present at once. */
typedef struct house {
    plait_arena *arena;
    lodger floor;
    lodger **roomy; /* those present with a gap over them, from the bottom up */
    int32_t roomy_count;
    lodger **leaving; /* by wave, a list of those for which it is the last */
} house;

static double top_of(const lodger *entry) {
    return entry->offset + entry->bytes;
}

static double gap_over(const lodger *entry) {
    return entry->over ? entry->over->offset - top_of(entry) : INFINITY;
}

/* Takes `count` entries out of the roomy ones, and puts in `added` if it has a gap. */
static void replace_roomy(house *h, int32_t at, int32_t count, lodger *added) {
    int32_t kept = gap_over(added) > 0, later = h->roomy_count - at - count;
    memmove(&h->roomy[at + kept], &h->roomy[at + count], (size_t)later * sizeof(lodger *));
    if (kept)
        h->roomy[at] = added;
    h->roomy_count = at + kept + later;
}

static void evict(house *h, const lodger *leaver) {
    lodger *under = leaver->under;
    int32_t at = 0, gaps = (gap_over(under) > 0) + (gap_over(leaver) > 0);
    while (h->roomy[at]->offset < under->offset)
        at++;
    under->over = leaver->over;
    if (leaver->over)
        leaver->over->under = under;
    replace_roomy(h, at, gaps, under);
}

static void admit(house *h, lodger *added) {
    int32_t at = 0;
    while (gap_over(h->roomy[at]) < added->bytes)
        at++;
    lodger *under = added->under = h->roomy[at], *over = added->over = under->over;
    added->offset = top_of(under);
    under->over = added;
    /* Neighbours are enough: each is already above or below the rest. */
    if (under != &h->floor)
        PLAIT_PUSH(h->arena, added->below, added->below_count, under);
    if (over) {
        PLAIT_PUSH(h->arena, over->below, over->below_count, added);
        over->under = added;
    }
    replace_roomy(h, at, 1, added);
    added->next_to_leave = h->leaving[added->last_wave];
    h->leaving[added->last_wave] = added;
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

    house h = {.arena = arena,
               .floor = {.offset = -1, .bytes = 1},
               .roomy = PLAIT_NEW(arena, lodger *, tasks->storage_count + 1),
               .leaving = PLAIT_NEW(arena, lodger *, tasks->task_count + 1)};
    replace_roomy(&h, 0, 0, &h.floor);
    lodger **sorted = PLAIT_NEW(arena, lodger *, tasks->storage_count);
    *count = 0;
    for (int32_t t = 0; t < tasks->task_count; t++) {
        if (t > 0 && waves[t] != waves[t - 1])
            for (const lodger *at = h.leaving[waves[t - 1]]; at; at = at->next_to_leave)
                evict(&h, at);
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
