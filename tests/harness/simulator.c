#include "graph/base/integer.h"
#include "kernels/runtime/abi.h"
#include "tests/harness/harness.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
    char *start;
    size_t bytes;
} mapping;

typedef struct simulation {
    plait_arena *arena;
    const test_array *sources;
    const int64_t *symbols;
    int32_t threads;
    mapping *mappings;
    int32_t mapping_count;
} simulation;

/* A send or a receive that has been started. */
typedef struct flight {
    const plait_step *step;
    char *memory;
    char *copy; /* of what was sent, to show that nothing has changed it since */
    int64_t bytes;
    bool has_landed, is_awaited;
} flight;

typedef struct rank {
    const plait_program *program;
    int64_t *values;
    void **residents;
    char **buffers;
    int32_t next_step;
    plait_fault fault;
    flight *flights;
    int32_t flight_count;
} rank;

/* Full of NaN, between pages that fault. It touches the second or, on one thread, the first. */
static char *allocate(simulation *s, int64_t bytes) {
    int64_t page = sysconf(_SC_PAGESIZE), room = plait_round_up(bytes, page);
    mapping added = {.bytes = (size_t)(room + 2 * page)};
    added.start = mmap(NULL, added.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room > 0) /* qemu refuses an empty range. */
        assert_int_equal(mprotect(added.start + page, (size_t)room, PROT_READ | PROT_WRITE), 0);
    memset(added.start + page, 0xff, (size_t)room);
    PLAIT_PUSH(s->arena, s->mappings, s->mapping_count, added);
    return added.start + page + (s->threads == 1 ? 0 : room - bytes);
}

#define EACH_TYPE(X)                                                                               \
    X(PLAIT_BOOL, uint8_t)                                                                         \
    X(PLAIT_I32, int32_t) X(PLAIT_I64, int64_t) X(PLAIT_F32, float) X(PLAIT_F64, double)

static double get(const char *memory, plait_dtype dtype, int64_t at) {
#define GET(name, type) dtype == (name) ? (double)((const type *)memory)[at]:
    return EACH_TYPE(GET) NAN;
}

static void put(char *memory, plait_dtype dtype, int64_t at, double value) {
#define PUT(name, type)                                                                            \
    if (dtype == (name))                                                                           \
        ((type *)memory)[at] = (type)value;
    EACH_TYPE(PUT)
}

void test_move_piece(const int64_t *values, const plait_piece *piece, char *memory,
                     const test_array *whole, const test_array *writes) {
    int64_t shape[PLAIT_MAX_DIMS], index[PLAIT_MAX_DIMS], count = 1;
    for (int32_t d = 0; d < piece->dims; d++)
        count *= shape[d] = values[piece->shape[d]];
    for (int64_t i = 0; i < count; i++) {
        test_unravel(shape, piece->dims, i, index);
        int64_t at = 0;
        for (int32_t d = 0; d < piece->dims; d++) {
            at += index[d] * values[piece->strides[d]];
            index[d] += values[piece->start[d]];
        }
        if (writes) {
            *test_element(whole, index) = get(memory, piece->dtype, at);
            ++*test_element(writes, index);
        } else {
            put(memory, piece->dtype, at, *test_element(whole, index));
        }
    }
}

static void begin(simulation *s, rank *r, const plait_routine *routine) {
    int64_t *offsets = PLAIT_NEW(s->arena, int64_t, routine->buffer_count);
    char *arena = allocate(s, plait_round_up(plait_routine_place(routine, r->values, offsets),
                                             PLAIT_BUFFER_ALIGNMENT));
    r->buffers = PLAIT_NEW(s->arena, char *, routine->buffer_count);
    r->next_step = 0;
    for (int32_t i = 0; i < routine->buffer_count; i++) {
        const plait_buffer *buffer = &routine->buffers[i];
        r->buffers[i] = buffer->place == PLAIT_PLACE_ARENA ? arena + offsets[i]
                        : buffer->place == PLAIT_PLACE_RESIDENT
                            ? r->residents[buffer->index]
                            : allocate(s, r->values[buffer->bytes]);
        if (buffer->place == PLAIT_PLACE_INPUT) {
            const plait_piece *piece = &routine->inputs[buffer->index];
            test_move_piece(r->values, piece, r->buffers[i], &s->sources[piece->port], NULL);
        }
    }
}

static plait_kernel_function *load(const plait_program *program, int32_t kernel) {
    void *object =
        dlopen(program->objects[program->kernels[kernel].object].path, RTLD_NOW | RTLD_NODELETE);
    if (!object)
        fail_msg("%s", dlerror());
    return (plait_kernel_function *)dlsym(object, program->kernels[kernel].symbol);
}

static void run_kernel(simulation *s, rank *r, const plait_step *step, int64_t trip) {
    void **buffers = PLAIT_NEW(s->arena, void *, step->buffer_count);
    for (int32_t i = 0; i < step->buffer_count; i++)
        buffers[i] = r->buffers[step->buffers[i]];
    plait_call call = {.buffers = buffers,
                       .symbols = step->symbols ? &r->values[step->symbols] : s->symbols,
                       .fault = &r->fault,
                       .threads = s->threads,
                       .trip = trip,
                       .numbers = r->program->kernels[step->kernel].numbers};
    call.scratch =
        allocate(s, plait_round_up(r->values[step->scratch_bytes], PLAIT_BUFFER_ALIGNMENT));
    call.driver = step->driver < 0 ? NULL : (void (*)(void))load(r->program, step->driver);
    for (call.thread = s->threads - 1; call.thread >= 0; call.thread--)
        load(r->program, step->kernel)(&call);
}

/* A wave runs backwards, which must not matter. */
static void run_wave(simulation *s, rank *r, const plait_routine *routine, int64_t trip) {
    int32_t first = r->next_step++;
    while (r->next_step < routine->step_count && !routine->steps[r->next_step].waits)
        r->next_step++;
    for (int32_t i = r->next_step - 1; i >= first; i--)
        run_kernel(s, r, &routine->steps[i], trip);
}

/* Runs up to the next transfer, and returns it. */
static const plait_step *advance(simulation *s, rank *r, const plait_routine *routine) {
    while (r->next_step < routine->step_count) {
        int32_t first = r->next_step;
        const plait_step *step = &routine->steps[first];
        if (step->kind != PLAIT_STEP_KERNEL)
            return step;
        if (!step->loop_steps) {
            run_wave(s, r, routine, 0);
            continue;
        }
        for (int64_t trip = 0; trip < r->values[step->trips]; trip++)
            for (r->next_step = first; r->next_step < first + step->loop_steps;)
                run_wave(s, r, routine, trip);
        r->next_step = first + step->loop_steps;
    }
    return NULL;
}

static void exchange(const rank *ranks, const plait_step **steps, int32_t to) {
    const plait_step *step = steps[to];
    char *result = ranks[to].buffers[step->buffers[1]];
    bool gathers = step->kind == PLAIT_STEP_ALL_GATHER;
    for (int64_t member = 0, joined = 0; member < step->group.count; member++) {
        int64_t from = step->group.first + member * step->group.stride;
        int64_t count = ranks[to].values[step->counts[gathers ? member : 0]];
        assert_int_equal(count, ranks[from].values[steps[from]->counts[gathers ? member : 0]]);
        for (int64_t i = 0; i < count; i++) {
            double value = get(ranks[from].buffers[steps[from]->buffers[0]], step->dtype, i);
            if (!gathers && member > 0)
                value = test_apply(step->function, get(result, step->dtype, i), value);
            put(result, step->dtype, gathers ? joined++ : i, value);
        }
    }
}

/* A collective takes place once all of its group have come to it. */
static bool try_collective(rank *ranks, const plait_step **steps, const plait_step *step) {
    plait_group group = step->group;
    int32_t end = group.first + group.count * group.stride;
    for (int32_t r = group.first; r < end; r += group.stride) {
        if (!steps[r] || memcmp(&steps[r]->group, &group, sizeof group) != 0)
            return false;
        assert_int_equal(steps[r]->kind, step->kind);
    }
    for (int32_t r = group.first; r < end; r += group.stride)
        exchange(ranks, steps, r);
    for (int32_t r = group.first; r < end; r += group.stride)
        ranks[r].next_step++;
    return true;
}

static void start_flight(simulation *s, rank *r, const plait_step *step) {
    flight added = {.step = step, .memory = r->buffers[step->buffers[0]]};
    added.bytes = r->values[step->counts[0]] * plait_dtypes[step->dtype].bytes;
    assert_true(added.bytes <= r->values[r->program->main.buffers[step->buffers[0]].bytes]);
    if (step->kind == PLAIT_STEP_RECEIVE)
        memset(added.memory, 0xff, (size_t)added.bytes);
    added.copy = plait_arena_copy(s->arena, added.memory, (size_t)added.bytes);
    PLAIT_PUSH(s->arena, r->flights, r->flight_count, added);
}

static flight *find_first_flight(const rank *r, plait_step_kind kind, int32_t peer) {
    for (flight *next = r->flights; next < r->flights + r->flight_count; next++)
        if (!next->has_landed && next->step->kind == kind && next->step->group.first == peer)
            return next;
    return NULL;
}

/* Data moves as late as it may: when one side waits for it, and the other has started. */
static bool try_await(rank *ranks, int32_t own, const plait_step *step) {
    flight *awaited = ranks[own].flights;
    while (awaited->is_awaited || awaited->step->buffers[0] != step->buffers[0])
        assert_true(++awaited < ranks[own].flights + ranks[own].flight_count);
    bool sends = awaited->step->kind == PLAIT_STEP_SEND;
    int32_t from = sends ? own : step->group.first, to = sends ? step->group.first : own;
    while (!awaited->has_landed) {
        flight *sent = find_first_flight(&ranks[from], PLAIT_STEP_SEND, to);
        flight *received = find_first_flight(&ranks[to], PLAIT_STEP_RECEIVE, from);
        if (!sent || !received)
            return false;
        assert_int_equal(sent->bytes, received->bytes);
        assert_memory_equal(sent->memory, sent->copy, sent->bytes);
        assert_memory_equal(received->memory, received->copy, sent->bytes);
        memcpy(received->memory, sent->memory, (size_t)sent->bytes);
        sent->has_landed = received->has_landed = true;
    }
    return awaited->is_awaited = true;
}

static bool try_transfer(simulation *s, rank *ranks, const plait_step **steps, int32_t own) {
    const plait_step *step = steps[own];
    if (step->kind == PLAIT_STEP_ALL_REDUCE || step->kind == PLAIT_STEP_ALL_GATHER)
        return try_collective(ranks, steps, step);
    if (step->kind != PLAIT_STEP_AWAIT)
        start_flight(s, &ranks[own], step);
    else if (!try_await(ranks, own, step))
        return false;
    ranks[own].next_step++;
    return true;
}

/* Fails if a rank is left waiting, or leaves a transfer under way. */
static void run_ranks(simulation *s, rank *ranks, int32_t count) {
    const plait_step **steps = PLAIT_NEW(s->arena, const plait_step *, count);
    for (bool has_moved = true; has_moved;) {
        for (int32_t r = 0; r < count; r++)
            steps[r] = advance(s, &ranks[r], &ranks[r].program->main);
        has_moved = false;
        for (int32_t r = 0; r < count && !has_moved; r++)
            has_moved = steps[r] && try_transfer(s, ranks, steps, r);
    }
    for (int32_t r = 0; r < count; r++) {
        assert_null(steps[r]);
        for (int32_t i = 0; i < ranks[r].flight_count; i++)
            assert_true(ranks[r].flights[i].is_awaited);
    }
}

static void start_rank(simulation *s, rank *r, const plait_program *program) {
    plait_error error;
    r->program = program;
    r->values = PLAIT_NEW(s->arena, int64_t, program->formula_count);
    assert_ok(plait_program_evaluate(program, s->symbols, r->values, &error), &error);
    r->residents = PLAIT_NEW(s->arena, void *, program->recipe_count);
    for (int32_t i = 0; i < program->recipe_count; i++) {
        const plait_routine *recipe = &program->recipes[i].routine;
        begin(s, r, recipe);
        assert_null(advance(s, r, recipe));
        for (int32_t b = 0; b < recipe->buffer_count; b++)
            if (recipe->buffers[b].place == PLAIT_PLACE_OUTPUT)
                r->residents[i] = r->buffers[b];
    }
    begin(s, r, &program->main);
}

static test_array *collect(const simulation *s, const plait_graph *graph, const rank *ranks,
                           int32_t rank_count) {
    test_array *outputs = PLAIT_NEW(s->arena, test_array, graph->output_count);
    for (int32_t o = 0; o < graph->output_count; o++) {
        outputs[o] = test_array_make(s->arena, &graph->outputs[o].shape, s->symbols);
        test_array writes = test_array_make(s->arena, &graph->outputs[o].shape, s->symbols);
        for (const rank *r = ranks; r < ranks + rank_count; r++) {
            const plait_routine *main = &r->program->main;
            for (int32_t b = 0; b < main->buffer_count; b++)
                if (main->buffers[b].place == PLAIT_PLACE_OUTPUT &&
                    main->outputs[main->buffers[b].index].port == o)
                    test_move_piece(r->values, &main->outputs[main->buffers[b].index],
                                    r->buffers[b], &outputs[o], &writes);
        }
        for (int64_t i = 0; i < writes.count; i++)
            assert_true(writes.at[i] == 1);
    }
    return outputs;
}

test_array *test_simulate(const plait_plan *plan, const plait_graph *graph,
                          const test_array *sources, const int64_t *symbols, int32_t threads,
                          plait_arena *arena, const char **failed) {
    simulation s = {.arena = arena, .sources = sources, .symbols = symbols, .threads = threads};
    int32_t count = plan->program_count;
    rank *ranks = PLAIT_NEW(arena, rank, count);
    for (int32_t r = 0; r < count; r++)
        start_rank(&s, &ranks[r], &plan->programs[r]);
    run_ranks(&s, ranks, count);
    *failed = NULL;
    for (const rank *r = ranks; r < ranks + count; r++)
        if (r->fault.raised)
            *failed = plait_arena_printf(arena, "%s: %lld", r->program->checks[r->fault.check],
                                         (long long)r->fault.value);
    test_array *outputs = collect(&s, graph, ranks, count);
    for (int32_t i = 0; i < s.mapping_count; i++)
        munmap(s.mappings[i].start, s.mappings[i].bytes);
    return outputs;
}
