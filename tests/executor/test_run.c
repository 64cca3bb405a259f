/* Loading programs and running their steps. */
#include "tests/executor/maker.h"

#include <stdlib.h>

#include "executor/binding.h"

enum { SLOTS = 6, SLOT_LENGTH = 257, RANDOM_STEPS = 40 };

/* Random steps among the slots, each of which waits only if it must, with their scalar result. */
static void add_random_steps(maker *make, unsigned *seed, uint64_t expected[][SLOT_LENGTH]) {
    for (int32_t slot = 0; slot < SLOTS; slot++)
        add_buffer(make, PLAIT_PLACE_OUTPUT, slot, make->bytes);
    unsigned read = 0, written = 0;
    for (int step = 0; step < RANDOM_STEPS; step++) {
        int32_t from = rand_r(seed) % SLOTS, to = (from + 1 + rand_r(seed) % (SLOTS - 1)) % SLOTS;
        const int64_t works[] = {LITTLE_WORK, LITTLE_WORK, 7000, MUCH_WORK};
        int64_t work = works[rand_r(seed) % 4];
        bool waits = (written >> from & 1) || ((read | written) >> to & 1);
        ADD_STEP(make, KERNEL_MIRROR, work, from, to)->waits = waits;
        read = (waits ? 0 : read) | 1U << from;
        written = (waits ? 0 : written) | 1U << to;
        for (int i = 0; i < SLOT_LENGTH; i++)
            expected[to][i] = 3 * expected[from][SLOT_LENGTH - 1 - i] + 1;
    }
}

static void check_random_program(test_fixture *fixture, plait_executor *executor, unsigned seed) {
    uint64_t slots[SLOTS][SLOT_LENGTH], expected[SLOTS][SLOT_LENGTH];
    void *outputs[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) {
        outputs[slot] = slots[slot];
        for (int i = 0; i < SLOT_LENGTH; i++)
            slots[slot][i] = expected[slot][i] = (uint64_t)rand_r(&seed);
    }
    maker make = maker_start(fixture);
    add_random_steps(&make, &seed, expected);
    plait_executable *executable = load_program(executor, &make);
    plait_run run = {.symbols = (int64_t[]){SLOT_LENGTH}, .outputs = outputs};
    assert_ok(plait_executable_run(executable, &run, &fixture->error), &fixture->error);
    assert_memory_equal(slots, expected, sizeof slots);
    plait_executable_destroy(executable);
}

static void random_programs_match_a_scalar_loop(void **state) {
    enum { PROGRAMS = 20 };
    for (int32_t threads = 1; threads <= 5; threads++) {
        plait_executor *executor = create_executor(threads);
        for (unsigned seed = 0; seed < PROGRAMS; seed++)
            check_random_program(*state, executor, seed);
        assert_int_equal(plait_executor_count(executor).kernels_run, PROGRAMS * RANDOM_STEPS);
        plait_executor_destroy(executor);
    }
}

static void barriers_stand_only_where_threads_must_meet(void **state) {
    test_fixture *fixture = *state;
    const struct {
        int64_t work;
        bool waits, barrier;
    } steps[] = {
        {MUCH_WORK, true, false},  {MUCH_WORK, false, false},  {LITTLE_WORK, false, false},
        {LITTLE_WORK, true, true}, {LITTLE_WORK, true, false}, {LITTLE_WORK, true, false},
        {MUCH_WORK, false, true},  {MUCH_WORK, true, true},    {LITTLE_WORK, true, true},
        {MUCH_WORK, false, false},
    };
    maker make = maker_start(fixture);
    int32_t buffer = add_buffer(&make, PLAIT_PLACE_OUTPUT, 0, make.bytes);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(steps); i++)
        ADD_STEP(&make, KERNEL_MIRROR, steps[i].work, buffer)->waits = steps[i].waits;
    int64_t *values = PLAIT_NEW(fixture->arena, int64_t, make.program->formula_count);
    assert_ok(plait_program_evaluate(make.program, (int64_t[]){1}, values, &fixture->error),
              &fixture->error);
    /* Never called: any address marks a step as a kernel. */
    plait_kernel_function *kernels[] = {(plait_kernel_function *)(void (*)(void))abort};
    plait_binding binding = plait_binding_make(fixture->arena, make.program, make.routine, kernels);
    assert_ok(plait_binding_set_sizes(&binding, values, 4, &fixture->error), &fixture->error);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(steps); i++) {
        assert_int_equal(binding.steps[i].barrier, steps[i].barrier);
        assert_int_equal(binding.steps[i].threads, steps[i].work == MUCH_WORK ? 4 : 1);
    }
}

static void sizes_may_change_and_impossible_ones_are_refused(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_two_mirrors(&make, MUCH_WORK);
    plait_executable *executable = load_program(executor, &make);
    const int64_t lengths[] = {0, 1, 7, 7, 400000, 3};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(lengths); i++)
        assert_true(two_mirrors_work(executable, lengths[i]));

    int64_t length = INT64_MAX / 2;
    plait_run run = {.symbols = &length};
    for (int again = 0; again < 2; again++)
        assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_INVALID,
                     "overflow");
    length = -1;
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_INVALID, "negative");
    length = INT64_C(1) << 56;
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_SYSTEM,
                 "out of memory");
    assert_true(two_mirrors_work(executable, 3));
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void a_kernel_is_given_its_driver(void **state) {
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_two_mirrors(&make, MUCH_WORK);
    make.routine->steps[1].kernel = KERNEL_DELEGATE;
    make.routine->steps[1].driver = KERNEL_MIRROR;
    plait_executable *executable = load_program(executor, &make);
    assert_true(two_mirrors_work(executable, 100));
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void objects_are_shared_by_key_until_the_last_user_goes(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(1);
    maker make = maker_start(*state), gone = maker_start(*state);
    add_two_mirrors(&gone, LITTLE_WORK);
    gone.program->objects[0].path = test_path(*state, "gone.so");
    plait_executable *first = load_program(executor, &make),
                     *second = load_program(executor, &gone);
    plait_executable_destroy(first);
    assert_true(two_mirrors_work(second, 10));
    plait_executable_destroy(second);

    make.program->kernels[2].symbol = "absent";
    assert_fails(plait_executable_create(executor, make.program, &first, &error), &error,
                 PLAIT_SYSTEM, "absent");
    assert_fails(plait_executable_create(executor, gone.program, &first, &error), &error,
                 PLAIT_SYSTEM, "gone.so");
    plait_executor_destroy(executor);
}

/* Checks the input, mirrors it, reduces that, and gathers it with the first element again. */
static void add_checked_collectives(maker *make) {
    int32_t in = add_buffer(make, PLAIT_PLACE_INPUT, 0, make->bytes);
    int32_t mirrored = add_buffer(make, PLAIT_PLACE_ARENA, 0, make->bytes);
    int32_t reduced = add_buffer(make, PLAIT_PLACE_ARENA, 0, make->bytes);
    int32_t out = add_buffer(make, PLAIT_PLACE_OUTPUT, 0, make->bytes);
    ADD_STEP(make, KERNEL_CHECK, MUCH_WORK, in);
    ADD_STEP(make, KERNEL_MIRROR, MUCH_WORK, in, mirrored);
    add_collective(make, PLAIT_STEP_ALL_REDUCE, mirrored, reduced, &make->length, 1);
    plait_ref counts[] = {make->length, add_constant(make, 1)};
    add_collective(make, PLAIT_STEP_ALL_GATHER, reduced, out, counts, 2);
}

static void a_failed_check_still_enters_every_collective(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_checked_collectives(&make);
    plait_executable *executable = load_program(executor, &make);
    fake_job job = {0};
    plait_collectives collectives = fake_collectives(&job);
    int64_t in[] = {1, 2, 3, -7}, out[5];
    plait_run run = {.symbols = (int64_t[]){4},
                     .inputs = (void *[]){in},
                     .outputs = (void *[]){out},
                     .collectives = &collectives};
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_CHECK,
                 "an index is negative (the value is -7)");
    assert_int_equal(job.entered, 2);

    in[3] = 4;
    assert_ok(plait_executable_run(executable, &run, &error), &error);
    assert_memory_equal(out, ((int64_t[]){13, 10, 7, 4, 13}), sizeof out);
    assert_int_equal(job.last_gathered, 1);

    job = (fake_job){.answer = PLAIT_RANK};
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_RANK,
                 "link is down");
    assert_int_equal(job.entered, 1);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void a_send_advances_between_kernels_and_outlasts_a_failed_check(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    int32_t in = add_buffer(&make, PLAIT_PLACE_INPUT, 0, make.bytes);
    ADD_STEP(&make, KERNEL_CHECK, MUCH_WORK, in);
    add_collective(&make, PLAIT_STEP_SEND, in, in, &make.length, 1);
    ADD_STEP(&make, KERNEL_CHECK, MUCH_WORK, in);
    add_collective(&make, PLAIT_STEP_AWAIT, in, in, &make.length, 1);
    ADD_STEP(&make, KERNEL_CHECK, MUCH_WORK, in);
    plait_executable *executable = load_program(executor, &make);
    fake_job job = {0};
    plait_collectives collectives = fake_collectives(&job);
    plait_run run = {.symbols = (int64_t[]){2},
                     .inputs = (void *[]){(int64_t[]){1, -7}},
                     .collectives = &collectives};
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_CHECK, "negative");
    assert_int_equal(job.entered, 2);
    assert_int_equal(job.advanced, 1);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void timings_add_up_and_leave_the_result_alone(void **state) {
    enum { LENGTH = 1000, EARLIER_NS = 1000000000 };
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_two_mirrors(&make, MUCH_WORK);
    plait_executable *executable = load_program(executor, &make);
    int64_t in[LENGTH] = {5}, out[LENGTH], step_ns[] = {0, EARLIER_NS};
    plait_run run = {.symbols = (int64_t[]){LENGTH},
                     .inputs = (void *[]){in},
                     .outputs = (void *[]){out},
                     .step_ns = step_ns};
    assert_ok(plait_executable_run(executable, &run, &error), &error);
    assert_true(step_ns[0] > 0 && step_ns[1] > EARLIER_NS);
    assert_true(out[0] == 49 && out[LENGTH - 1] == 4);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(random_programs_match_a_scalar_loop),
        TEST_WITH_FIXTURE(barriers_stand_only_where_threads_must_meet),
        TEST_WITH_FIXTURE(sizes_may_change_and_impossible_ones_are_refused),
        TEST_WITH_FIXTURE(a_kernel_is_given_its_driver),
        TEST_WITH_FIXTURE(objects_are_shared_by_key_until_the_last_user_goes),
        TEST_WITH_FIXTURE(a_failed_check_still_enters_every_collective),
        TEST_WITH_FIXTURE(a_send_advances_between_kernels_and_outlasts_a_failed_check),
        TEST_WITH_FIXTURE(timings_add_up_and_leave_the_result_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
