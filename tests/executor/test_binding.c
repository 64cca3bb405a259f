/* What an executor asks of the system on synthetic topologies. The system refuses all of it. */
#include "tests/executor/maker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/affinity.h"
#include "executor/residents.h"
#include "graph/base/text.h"

#define TWO_SOCKETS "pack:2 [numa] core:2 pu:1"
#define FOUR_SOCKETS "pack:4 [numa] core:1 pu:1"
#define SUB_NUMA "pack:2 group:2 [numa] core:2 pu:1"
#define SMT "pack:2 [numa] core:2 pu:2"

enum { PAGES = 120 };

static plait_text requests;
static int current_cpu;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker fixes these names. */
int __wrap_pthread_setaffinity_np(pthread_t thread, size_t bytes, const cpu_set_t *mask);
int __wrap_sched_getcpu(void);
long __wrap_syscall(long number, void *a, long b, long c, long *d, long e, long f);
long __real_syscall(long number, ...);

int __wrap_pthread_setaffinity_np(pthread_t thread, size_t bytes, const cpu_set_t *mask) {
    plait_text_printf(&requests, "%s", pthread_equal(thread, pthread_self()) ? "self" : "cpu");
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET_S(cpu, bytes, mask))
            plait_text_printf(&requests, " %zu", cpu);
    plait_text_printf(&requests, "; ");
    return EPERM;
}

int __wrap_sched_getcpu(void) {
    return current_cpu;
}

long __wrap_syscall(long number, void *a, long b, long c, long *d, long e, long f) {
    if (number != SYS_mbind)
        return __real_syscall(number, a, b, c, d, e, f);
    assert_int_equal((uintptr_t)a % (uintptr_t)getpagesize(), 0);
    plait_text_printf(&requests, "%ld pages on %d; ", b / getpagesize(), __builtin_ctzl(*d));
    errno = EPERM;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static plait_executor *start(test_fixture *fixture, const char *topology,
                             plait_placement_request request, int cpu) {
    setenv("HWLOC_SYNTHETIC", topology, 1);
    requests = (plait_text){.arena = fixture->arena};
    current_cpu = cpu;
    plait_executor *executor = NULL;
    assert_ok(plait_executor_create(&request, request.local_ranks > 1, &executor, &fixture->error),
              &fixture->error);
    return executor;
}

/* All that is asked for in starting a rank, running a program and making room for a weight. */
static const char *list_requests(test_fixture *fixture, const char *topology, int32_t threads,
                                 int32_t rank, int32_t ranks) {
    plait_executor *executor =
        start(fixture, topology, (plait_placement_request){threads, rank, ranks, NULL}, -1);
    const plait_placement *placement = plait_executor_placement(executor);
    current_cpu = placement->cpus[0];
    maker make = maker_start(fixture);
    add_two_mirrors(&make, MUCH_WORK);
    plait_executable *executable = load_program(executor, &make);
    assert_true(two_mirrors_work(executable, 1000));
    plait_residents store = {.placement = placement};
    assert_non_null(plait_residents_begin(&store, &(plait_recipe){0}, NULL,
                                          (int64_t)PAGES * getpagesize(), fixture));
    plait_residents_leave(&store, fixture);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
    return plait_text_string(&requests);
}

static void a_rank_on_one_node_is_pinned_and_leaves_memory_to_the_first_touch(void **state) {
    assert_string_equal(list_requests(*state, TWO_SOCKETS, 2, 1, 2), "self 2; cpu 3; ");
    assert_string_equal(list_requests(*state, FOUR_SOCKETS, 1, 2, 4), "self 2; ");
    assert_string_equal(list_requests(*state, SUB_NUMA, 2, 3, 4), "self 6; cpu 7; ");
    assert_string_equal(list_requests(*state, SMT, 2, 1, 2), "self 4; cpu 6; ");
}

static void a_rank_that_spans_nodes_puts_each_threads_weights_on_its_node(void **state) {
    assert_string_equal(list_requests(*state, TWO_SOCKETS, 4, 0, 1),
                        "cpu 1; cpu 2; cpu 3; 60 pages on 0; 60 pages on 1; ");
    assert_string_equal(
        list_requests(*state, FOUR_SOCKETS, 4, 0, 1),
        "cpu 1; cpu 2; cpu 3; 30 pages on 0; 30 pages on 1; 30 pages on 2; 30 pages on 3; ");
    assert_string_equal(list_requests(*state, SUB_NUMA, 4, 1, 2),
                        "self 4; cpu 5; cpu 6; cpu 7; 60 pages on 2; 60 pages on 3; ");
    assert_string_equal(list_requests(*state, SMT, 4, 0, 1),
                        "cpu 2; cpu 4; cpu 6; 60 pages on 0; 60 pages on 1; ");
}

static void threads_that_leave_cores_idle_do_not_stay_pinned(void **state) {
    assert_string_equal(list_requests(*state, TWO_SOCKETS, 2, 0, 1), "cpu 1; cpu 0 1 2 3; ");
    assert_string_equal(list_requests(*state, SMT, 1, 1, 2), "self 4; self 4 5 6 7; ");
}

static void a_caller_that_strays_to_another_node_is_moved_back(void **state) {
    cpu_set_t own;
    assert_int_equal(sched_getaffinity(0, sizeof own, &own), 0);
    if (!CPU_ISSET(0, &own))
        skip();
    plait_executor *executor = start(*state, TWO_SOCKETS, (plait_placement_request){4, 0, 1, 0}, 1);
    plait_thread_return(plait_executor_placement(executor), 0);
    assert_string_equal(plait_text_string(&requests), "");
    current_cpu = 2;
    plait_thread_return(plait_executor_placement(executor), 0);
    assert_string_equal(plait_text_string(&requests), "self 0; ");
    plait_executor_destroy(executor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_rank_on_one_node_is_pinned_and_leaves_memory_to_the_first_touch),
        TEST_WITH_FIXTURE(a_rank_that_spans_nodes_puts_each_threads_weights_on_its_node),
        TEST_WITH_FIXTURE(threads_that_leave_cores_idle_do_not_stay_pinned),
        TEST_WITH_FIXTURE(a_caller_that_strays_to_another_node_is_moved_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
