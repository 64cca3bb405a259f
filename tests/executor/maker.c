#include "tests/executor/maker.h"

#include <stdlib.h>
#include <string.h>

static plait_ref push_formula(maker *make, plait_formula formula) {
    PLAIT_PUSH(make->arena, make->program->formulas, make->program->formula_count, formula);
    return make->program->formula_count - 1;
}

plait_ref add_constant(maker *make, int64_t value) {
    return push_formula(make, (plait_formula){.op = PLAIT_FORMULA_CONSTANT, .value = value});
}

plait_ref add_formula(maker *make, plait_formula_op op, plait_ref left, plait_ref right) {
    return push_formula(make, (plait_formula){.op = op, .left = left, .right = right});
}

maker maker_start(test_fixture *fixture) {
    static const char *const symbols[KERNEL_COUNT] = {"mirror", "twice",   "add",
                                                      "check",  "observe", "delegate"};
    plait_arena *arena = fixture->arena;
    plait_program *program = PLAIT_NEW(arena, plait_program, 1);
    program->symbol_count = 1;
    PLAIT_PUSH(arena, program->objects, program->object_count, {{1, 2}, KERNELS});
    for (int32_t i = 0; i < KERNEL_COUNT; i++)
        PLAIT_PUSH(arena, program->kernels, program->kernel_count, {.symbol = symbols[i]});
    PLAIT_PUSH(arena, program->checks, program->check_count, "another check");
    PLAIT_PUSH(arena, program->checks, program->check_count, "an index is negative");

    maker make = {.arena = arena, .program = program, .routine = &program->main};
    make.length = push_formula(&make, (plait_formula){.op = PLAIT_FORMULA_SYMBOL});
    make.bytes = add_formula(&make, PLAIT_FORMULA_MUL, make.length, add_constant(&make, 8));
    return make;
}

int32_t add_buffer(maker *make, plait_place place, int32_t index, plait_ref bytes) {
    plait_routine *routine = make->routine;
    plait_buffer buffer = {.place = place, .index = index, .bytes = bytes};
    for (int32_t i = 0; place == PLAIT_PLACE_ARENA && i < routine->buffer_count; i++)
        if (routine->buffers[i].place == PLAIT_PLACE_ARENA)
            PLAIT_PUSH(make->arena, buffer.below, buffer.below_count, i);
    PLAIT_PUSH(make->arena, routine->buffers, routine->buffer_count, buffer);
    return routine->buffer_count - 1;
}

plait_step *add_step(maker *make, test_kernel kernel, int64_t work, const int32_t *buffers,
                     int32_t buffer_count) {
    plait_step step = {
        .name = "step",
        .waits = true,
        .buffers = plait_arena_copy(make->arena, buffers, (size_t)buffer_count * sizeof *buffers),
        .buffer_count = buffer_count,
        .kernel = (int32_t)kernel,
        .driver = -1,
        .work = add_constant(make, work),
        .scratch_bytes = add_constant(make, 0),
    };
    PLAIT_PUSH(make->arena, make->routine->steps, make->routine->step_count, step);
    return &make->routine->steps[make->routine->step_count - 1];
}

void add_collective(maker *make, plait_step_kind kind, int32_t from, int32_t to,
                    const plait_ref *counts, int32_t count_count) {
    plait_step *step = ADD_STEP(make, 0, 0, from, to);
    step->kind = kind;
    step->dtype = PLAIT_I64;
    step->function = PLAIT_FN_MAX;
    step->counts = plait_arena_copy(make->arena, counts, (size_t)count_count * sizeof *counts);
    step->count_count = count_count;
}

int32_t add_recipe(maker *make, uint64_t key, test_kernel kernel, const int32_t *ports,
                   int32_t port_count) {
    plait_program *program = make->program;
    plait_recipe recipe = {.key = {key, 0}};
    plait_routine *routine = make->routine = &recipe.routine;
    plait_ref bytes = add_constant(make, WEIGHT_LENGTH * sizeof(int64_t));
    int32_t *buffers = PLAIT_NEW(make->arena, int32_t, port_count + 1);
    for (int32_t i = 0; i < port_count; i++) {
        PLAIT_PUSH(make->arena, routine->inputs, routine->input_count,
                   {.port = ports[i], .bytes = bytes});
        buffers[i] = add_buffer(make, PLAIT_PLACE_INPUT, i, bytes);
    }
    PLAIT_PUSH(make->arena, routine->outputs, routine->output_count, {.bytes = bytes});
    buffers[port_count] = add_buffer(make, PLAIT_PLACE_OUTPUT, 0, bytes);
    add_step(make, kernel, MUCH_WORK, buffers, port_count + 1);
    PLAIT_PUSH(make->arena, program->recipes, program->recipe_count, recipe);
    make->routine = &program->main;
    return add_buffer(make, PLAIT_PLACE_RESIDENT, program->recipe_count - 1, bytes);
}

void add_two_mirrors(maker *make, int64_t work) {
    int32_t between = add_buffer(make, PLAIT_PLACE_ARENA, 0, make->bytes);
    int32_t in = add_buffer(make, PLAIT_PLACE_INPUT, 0, make->bytes);
    int32_t out = add_buffer(make, PLAIT_PLACE_OUTPUT, 0, make->bytes);
    ADD_STEP(make, KERNEL_MIRROR, work, in, between);
    ADD_STEP(make, KERNEL_MIRROR, work, between, out);
}

bool two_mirrors_work(plait_executable *executable, int64_t length) {
    /* Not by a function whose calls test_allocation.c counts. */
    int64_t *in = reallocarray(NULL, 2 * (size_t)length + 1, sizeof *in);
    int64_t *out = in + length;
    for (int64_t i = 0; i < length; i++)
        in[i] = i + length;
    plait_run run = {.symbols = &length, .inputs = (void *[]){in}, .outputs = (void *[]){out}};
    plait_error error;
    bool right = plait_executable_run(executable, &run, &error) == PLAIT_OK;
    for (int64_t i = 0; right && i < length; i++)
        right = out[i] == 9 * in[i] + 4;
    free(in);
    return right;
}

plait_executor *create_executor(int32_t threads) {
    plait_placement_request request = {.threads = threads};
    plait_executor *executor = NULL;
    plait_error error;
    assert_ok(plait_executor_create(&request, false, &executor, &error), &error);
    return executor;
}

plait_executable *load_program(plait_executor *executor, const maker *make) {
    plait_executable *executable = NULL;
    plait_error error;
    assert_ok(plait_executable_create(executor, make->program, &executable, &error), &error);
    return executable;
}

static plait_status fake_transfer(void *context, const plait_transfer *transfer,
                                  plait_error *error) {
    fake_job *job = context;
    const int64_t *counts = transfer->counts;
    assert_int_equal(transfer->dtype, PLAIT_I64);
    assert_int_equal(transfer->function, PLAIT_FN_MAX);
    if (transfer->kind == PLAIT_STEP_ALL_REDUCE || transfer->kind == PLAIT_STEP_ALL_GATHER)
        memcpy(transfer->buffers[1], transfer->buffers[0], (size_t)counts[0] * sizeof(int64_t));
    if (transfer->kind == PLAIT_STEP_ALL_GATHER) {
        memcpy((int64_t *)transfer->buffers[1] + counts[0], transfer->buffers[0],
               (size_t)counts[1] * sizeof(int64_t));
        job->last_gathered = counts[1];
    }
    job->entered++;
    return job->answer == PLAIT_OK ? PLAIT_OK : plait_fail(error, job->answer, "the link is down");
}

static plait_status fake_advance(void *context, plait_error *error) {
    (void)error;
    ((fake_job *)context)->advanced++;
    return PLAIT_OK;
}

plait_collectives fake_collectives(fake_job *job) {
    return (plait_collectives){job, fake_transfer, fake_advance};
}
