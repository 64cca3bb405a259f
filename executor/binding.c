#include "executor/binding.h"

#include "graph/base/integer.h"

enum {
    /* Work, in cycles, that repays one more thread its barrier and its cache misses. */
    WORK_FOR_A_THREAD = 3000,
    /* Shared work that repays the hand-off to the pool. */
    WORK_FOR_THE_POOL = 30000,
    /* And the wait for a worker that is asleep, which is about 25 µs. */
    WORK_FOR_WAKING = 150000,
};

/* Far past any memory, yet safe to multiply by a number of threads. */
static const int64_t most_scratch_bytes = INT64_C(1) << 44;

plait_binding plait_binding_make(plait_arena *arena, const plait_program *program,
                                 const plait_routine *routine,
                                 plait_kernel_function *const *kernels) {
    plait_binding binding = {
        .routine = routine,
        .steps = PLAIT_NEW(arena, plait_bound_step, routine->step_count),
        .offsets = PLAIT_NEW(arena, int64_t, routine->buffer_count),
    };
    for (int32_t i = 0; i < routine->step_count; i++) {
        const plait_step *step = &routine->steps[i];
        plait_bound_step *bound = &binding.steps[i];
        bound->buffers = PLAIT_NEW(arena, void *, step->buffer_count);
        if (step->kind != PLAIT_STEP_KERNEL) {
            bound->counts = PLAIT_NEW(arena, int64_t, step->count_count);
            continue;
        }
        bound->kernel = kernels[step->kernel];
        bound->numbers = program->kernels[step->kernel].numbers;
        bound->driver = step->driver < 0 ? NULL : (void (*)(void))kernels[step->driver];
        binding.kernel_steps++;
    }
    return binding;
}

static void deal_threads(plait_binding *binding, const int64_t *values, int32_t threads) {
    const plait_routine *routine = binding->routine;
    int64_t shared_work = 0;
    for (int32_t i = 0, first = 0; i < routine->step_count; i++) {
        plait_bound_step *bound = &binding->steps[i];
        if (routine->steps[i].loop_steps) {
            first = i;
            bound->trips = values[routine->steps[i].trips];
        }
        int64_t trips =
            i < first + routine->steps[first].loop_steps ? binding->steps[first].trips : 1;
        int64_t work = bound->kernel ? values[routine->steps[i].work] : 0;
        bound->threads = (int32_t)plait_max(plait_min(work / WORK_FOR_A_THREAD, threads), 1);
        if (bound->threads > 1)
            shared_work += plait_min(work, WORK_FOR_WAKING) * plait_min(trips, WORK_FOR_WAKING);
    }
    binding->uses_pool = shared_work >= WORK_FOR_THE_POOL;
    binding->repays_waking = shared_work >= WORK_FOR_WAKING;
    for (int32_t i = 0; !binding->uses_pool && i < routine->step_count; i++)
        binding->steps[i].threads = 1;
}

/* Thread 0 needs no barrier to see its own work. The wait that it skips is then owed by the next
 * step that other threads join, even if that step does not wait itself. Threads also meet around
 * each loop, whose first step then follows only its last. */
static void place_barriers(plait_binding *binding) {
    bool others_busy = false, owed = false;
    for (int32_t i = 0; i < binding->routine->step_count; i++) {
        plait_bound_step *bound = &binding->steps[i];
        bool shared = bound->threads > 1;
        for (int32_t j = 0; j < binding->routine->steps[i].loop_steps; j++) {
            others_busy = (j > 0 && others_busy) || bound[j].threads > 1;
            owed = true;
        }
        owed |= i > 0 && binding->routine->steps[i].waits;
        bound->barrier = owed && (others_busy || shared);
        if (bound->barrier)
            others_busy = owed = false;
        others_busy |= shared;
    }
}

static void measure_memory(plait_binding *binding, const int64_t *values) {
    const plait_routine *routine = binding->routine;
    binding->arena_bytes = plait_routine_place(routine, values, binding->offsets);
    binding->scratch_bytes = binding->largest_resident_bytes = 0;
    for (int32_t i = 0; i < routine->step_count; i++)
        if (binding->steps[i].kernel)
            binding->scratch_bytes =
                plait_max(binding->scratch_bytes, values[routine->steps[i].scratch_bytes]);
    for (int32_t i = 0; i < routine->buffer_count; i++)
        if (routine->buffers[i].place == PLAIT_PLACE_RESIDENT)
            binding->largest_resident_bytes =
                plait_max(binding->largest_resident_bytes, values[routine->buffers[i].bytes]);
}

plait_status plait_binding_set_sizes(plait_binding *binding, const int64_t *values, int32_t threads,
                                     plait_error *error) {
    measure_memory(binding, values);
    if (binding->arena_bytes < 0 || binding->scratch_bytes > most_scratch_bytes)
        return plait_fail(error, PLAIT_INVALID,
                          "these input sizes make a tensor's size negative or far too large");
    for (int32_t i = 0; i < binding->routine->step_count; i++) {
        const plait_step *step = &binding->routine->steps[i];
        binding->steps[i].symbols = step->symbols ? &values[step->symbols] : NULL;
        for (int32_t j = 0; step->kind != PLAIT_STEP_KERNEL && j < step->count_count; j++)
            binding->steps[i].counts[j] = values[step->counts[j]];
    }
    deal_threads(binding, values, threads);
    place_barriers(binding);
    return PLAIT_OK;
}

static void *locate(const plait_binding *binding, const plait_places *places, int32_t number) {
    const plait_buffer *buffer = &binding->routine->buffers[number];
    switch (buffer->place) {
    case PLAIT_PLACE_INPUT:
        return places->inputs[buffer->index];
    case PLAIT_PLACE_OUTPUT:
        return places->outputs[buffer->index];
    case PLAIT_PLACE_RESIDENT:
        return places->residents[buffer->index];
    case PLAIT_PLACE_ARENA:
        break;
    }
    return places->arena + binding->offsets[number];
}

void plait_binding_set_places(plait_binding *binding, const plait_places *places) {
    for (int32_t i = 0; i < binding->routine->step_count; i++) {
        const plait_step *step = &binding->routine->steps[i];
        void **addresses = binding->steps[i].buffers;
        for (int32_t j = 0; j < step->buffer_count; j++) {
            /* Most are unchanged, and a write would take them out of the workers' caches. */
            void *address = locate(binding, places, step->buffers[j]);
            if (addresses[j] != address)
                addresses[j] = address;
        }
    }
}
