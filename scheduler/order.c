#include "scheduler/passes.h"

static bool writes(const plait_task *task, int32_t storage) {
    for (int32_t i = 0; i < task->written_count; i++)
        if (task->written[i] == storage)
            return true;
    return false;
}

int32_t *plait_find_waves(const plait_tasks *tasks, plait_arena *arena) {
    int32_t *waves = PLAIT_NEW(arena, int32_t, tasks->task_count);
    int32_t *readable_from = PLAIT_NEW(arena, int32_t, tasks->storage_count);
    int32_t wave = 0, loop_end = -1;
    for (int32_t t = 0; t < tasks->task_count; t++) {
        const plait_task *task = &tasks->tasks[t];
        /* A collective is a wave by itself. */
        bool waits = t > 0 && (!task->source || !tasks->tasks[t - 1].source);
        waits |= task->loop_tasks > 0 || t == loop_end;
        loop_end = task->loop_tasks ? t + task->loop_tasks : loop_end;
        /* Tasks that write one storage write different parts of it, unless they update it. */
        for (int32_t i = 0; i < task->storage_count; i++)
            waits |= (!writes(task, task->storages[i]) || task->updates) &&
                     readable_from[task->storages[i]] > wave;
        wave += waits;
        waves[t] = wave;
        for (int32_t i = 0; i < task->written_count; i++)
            readable_from[task->written[i]] = wave + 1;
    }
    return waves;
}
