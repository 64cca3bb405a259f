/* The real threads of the pool. */
#include "tests/executor/maker.h"

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executor/affinity.h"

enum { SCRATCH_BYTES = 5000 };

static void observe(test_fixture *fixture, plait_executor *executor, int64_t work, sighting *seen) {
    maker make = maker_start(fixture);
    int32_t out = add_buffer(&make, PLAIT_PLACE_OUTPUT, 0, make.bytes);
    plait_step *step = ADD_STEP(&make, KERNEL_OBSERVE, work, out);
    step->scratch_bytes = add_constant(&make, SCRATCH_BYTES);
    plait_executable *executable = load_program(executor, &make);
    plait_run run = {.symbols = (int64_t[]){1}, .outputs = (void *[]){seen}};
    assert_ok(plait_executable_run(executable, &run, &fixture->error), &fixture->error);
    plait_executable_destroy(executable);
}

static size_t count_threads(void) {
    glob_t found;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static cpu_set_t own_affinity(void) {
    cpu_set_t mask;
    assert_int_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    return mask;
}

static void assert_pinned(const cpu_set_t *mask, int32_t cpu) {
    assert_true(CPU_COUNT(mask) == 1 && CPU_ISSET((size_t)cpu, mask));
}

static void little_work_never_starts_the_pool(void **state) {
    plait_executor *executor = create_executor(3);
    size_t before = count_threads();
    sighting seen[3] = {0};
    observe(*state, executor, LITTLE_WORK, seen);
    assert_true(seen[0].threads == 1 && seen[0].system_id == gettid() && seen[1].threads == 0);
    assert_int_equal(count_threads(), before);
    plait_executor_destroy(executor);
}

static void workers_persist_and_have_their_own_scratch(void **state) {
    plait_executor *executor = create_executor(3);
    cpu_set_t before = own_affinity();
    sighting first[3], second[3];
    observe(*state, executor, MUCH_WORK, first);
    observe(*state, executor, MUCH_WORK, second);
    assert_int_equal(first[0].system_id, gettid());
    assert_true(CPU_EQUAL(&first[0].affinity, &before));
    for (int i = 1; i < 3; i++) {
        assert_int_equal(first[i].threads, 3);
        assert_int_equal(first[i].system_id, second[i].system_id);
        assert_int_not_equal(first[i].system_id, first[i - 1].system_id);
        bool has_spare_cores = plait_executor_placement(executor)->range;
        assert_int_equal(CPU_COUNT(&first[i].affinity), has_spare_cores ? CPU_COUNT(&before) : 1);
        assert_int_equal((uintptr_t)first[i].scratch % PLAIT_BUFFER_ALIGNMENT, 0);
        assert_true(first[i].scratch >= first[i - 1].scratch + SCRATCH_BYTES);
    }
    plait_executor_destroy(executor);
}

static void a_worker_leaves_the_core_that_the_caller_is_on(void **state) {
    plait_executor *executor = create_executor(0);
    const plait_placement *placement = plait_executor_placement(executor);
    if (placement->threads < 2 || placement->range || placement->nodes[0] != placement->nodes[1]) {
        plait_executor_destroy(executor);
        skip();
    }
    cpu_set_t before = own_affinity();
    for (int turn = 1; turn <= 4; turn++) {
        sighting *seen = PLAIT_NEW(((test_fixture *)*state)->arena, sighting, placement->threads);
        plait_thread_pin(pthread_self(), placement->cpus[turn % 2]);
        observe(*state, executor, MUCH_WORK, seen);
        assert_pinned(&seen[1].affinity, placement->cpus[1 - turn % 2]);
    }
    sched_setaffinity(0, sizeof before, &before);
    plait_executor_destroy(executor);
}

static void a_rank_pins_its_caller(void **state) {
    test_fixture *fixture = *state;
    cpu_set_t before = own_affinity();
    uint64_t fingerprint = plait_affinity_fingerprint();
    plait_placement_request request = {
        .threads = CPU_COUNT(&before), .local_rank = 1, .local_ranks = 2};
    plait_executor *executor = NULL;
    assert_ok(plait_executor_create(&request, true, &executor, &fixture->error), &fixture->error);
    cpu_set_t after = own_affinity();
    int32_t cpu = plait_executor_placement(executor)->cpus[0];
    assert_pinned(&after, cpu);
    assert_int_equal(plait_affinity_fingerprint() == fingerprint, CPU_COUNT(&before) == 1);

    plait_placement narrowed;
    request = (plait_placement_request){0};
    assert_ok(plait_placement_find(fixture->arena, &request, &narrowed, &fixture->error),
              &fixture->error);
    assert_true(narrowed.threads == 1 && narrowed.cpus[0] == cpu);
    sched_setaffinity(0, sizeof before, &before);
    plait_executor_destroy(executor);
}

static bool is_asleep(test_fixture *fixture, int32_t system_id) {
    FILE *file =
        fopen(plait_arena_printf(fixture->arena, "/proc/self/task/%d/stat", system_id), "r");
    assert_non_null(file);
    char code = 0;
    assert_int_equal(fscanf(file, "%*s %*s %c", &code), 1);
    (void)fclose(file);
    return code == 'S';
}

static void await_sleep(test_fixture *fixture, int32_t system_id) {
    for (int polls = 0; !is_asleep(fixture, system_id); polls++) {
        assert_true(polls < 10000);
        usleep(1000);
    }
}

static void idle_workers_sleep_and_wake_again(void **state) {
    plait_executor *executor = create_executor(2);
    for (int turn = 0; turn < 3; turn++) {
        sighting seen[2] = {0};
        observe(*state, executor, MUCH_WORK, seen);
        await_sleep(*state, seen[1].system_id);
    }
    plait_executor_destroy(executor);
}

static void a_lone_brief_call_wakes_nobody_and_keeps_its_shares(void **state) {
    enum { BRIEF_WORK = 50000 };
    plait_executor *executor = create_executor(2);
    sighting first[2] = {0}, second[2] = {0};
    observe(*state, executor, BRIEF_WORK, first);
    assert_int_not_equal(first[1].system_id, gettid());
    await_sleep(*state, first[1].system_id);
    observe(*state, executor, BRIEF_WORK, second);
    for (int i = 0; i < 2; i++)
        assert_true(second[i].threads == 2 && second[i].system_id == gettid());
    plait_executor_destroy(executor);
}

typedef struct caller {
    pthread_t handle;
    plait_executable *executable;
    int64_t length;
    atomic_bool stop;
    atomic_int calls;
    int wrong;
} caller;

static void *keep_calling(void *argument) {
    caller *self = argument;
    for (; !self->stop; self->calls++) {
        self->wrong += !two_mirrors_work(self->executable, self->length);
        sched_yield();
    }
    return NULL;
}

static void start_caller(caller *started, plait_executable *executable, int64_t length) {
    *started = (caller){.executable = executable, .length = length};
    assert_int_equal(pthread_create(&started->handle, NULL, keep_calling, started), 0);
}

static void await_calls(const caller *running, int calls) {
    while (running->calls < calls)
        usleep(1000);
}

static void stop_caller(caller *running) {
    running->stop = true;
    pthread_join(running->handle, NULL);
    assert_int_equal(running->wrong, 0);
}

static void several_threads_may_call_at_once(void **state) {
    enum { CALLERS = 4 };
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_two_mirrors(&make, MUCH_WORK);
    plait_executable *executables[] = {load_program(executor, &make),
                                       load_program(executor, &make)};
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        start_caller(&callers[i], executables[i % 2], 1000 + 3000 * i);
    for (int i = 0; i < CALLERS; i++)
        await_calls(&callers[i], 50);
    for (int i = 0; i < CALLERS; i++)
        stop_caller(&callers[i]);
    plait_executable_destroy(executables[0]);
    plait_executable_destroy(executables[1]);
    plait_executor_destroy(executor);
}

typedef struct forker {
    plait_executor *executor;
    plait_executable *executable;
    int child_status;
} forker;

/* A collective that forks, which it does while the executor is locked and its workers are busy. */
static plait_status fork_and_wait(void *context, const plait_transfer *transfer,
                                  plait_error *error) {
    (void)transfer, (void)error;
    forker *parent = context;
    pid_t child = fork();
    if (child == 0) {
        bool right = two_mirrors_work(parent->executable, 1000);
        plait_executable_destroy(parent->executable);
        plait_executor_destroy(parent->executor);
        _exit(right ? 0 : 1);
    }
    waitpid(child, &parent->child_status, 0);
    return PLAIT_OK;
}

static void a_child_forked_during_a_call_can_run(void **state) {
#ifdef __SANITIZE_THREAD__
    skip(); /* It cannot follow threads that start after such a fork. */
#endif
    test_fixture *fixture = *state;
    plait_executor *executor = create_executor(2);
    maker plain = maker_start(fixture), forking = maker_start(fixture);
    add_two_mirrors(&plain, MUCH_WORK);
    int32_t buffer = add_buffer(&forking, PLAIT_PLACE_ARENA, 0, forking.bytes);
    ADD_STEP(&forking, KERNEL_CHECK, MUCH_WORK, buffer);
    add_collective(&forking, PLAIT_STEP_ALL_REDUCE, buffer, buffer, &forking.length, 1);
    forker parent = {executor, load_program(executor, &plain), -1};
    plait_executable *executable = load_program(executor, &forking);
    plait_collectives collectives = {.context = &parent, .transfer = fork_and_wait};
    plait_run run = {.symbols = (int64_t[]){0}, .collectives = &collectives};
    assert_ok(plait_executable_run(executable, &run, &fixture->error), &fixture->error);
    assert_int_equal(parent.child_status, 0);
    assert_true(two_mirrors_work(parent.executable, 1000));
    plait_executable_destroy(executable);
    plait_executable_destroy(parent.executable);
    plait_executor_destroy(executor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(little_work_never_starts_the_pool),
        TEST_WITH_FIXTURE(workers_persist_and_have_their_own_scratch),
        TEST_WITH_FIXTURE(a_worker_leaves_the_core_that_the_caller_is_on),
        TEST_WITH_FIXTURE(a_rank_pins_its_caller),
        TEST_WITH_FIXTURE(idle_workers_sleep_and_wake_again),
        TEST_WITH_FIXTURE(a_lone_brief_call_wakes_nobody_and_keeps_its_shares),
        TEST_WITH_FIXTURE(several_threads_may_call_at_once),
        TEST_WITH_FIXTURE(a_child_forked_during_a_call_can_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
