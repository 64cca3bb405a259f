/* Every mishap at every moment, with the ranks of saboteur.c. With the argument "hosts", and under
 * tests/hosts.sh, the rank that suffers is on another host. A second argument is a pattern for the
 * tests to run. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/launch/shell.h"

enum { COUNT = 16 };
enum { HERE = 1, THERE = 2 };

typedef struct mishap {
    const char *plan; /* as saboteur.c reads it */
    int where;
    plait_status status;
    const char *words; /* after "rank 1 on HOST" */
    bool keeps_ranks;
} mishap;

#define SILENT " has been silent for 1.5 s"
static const mishap mishaps[] = {
    {"start killed 1", HERE | THERE, PLAIT_RANK, " died", false},
    {"loading killed 1", HERE | THERE, PLAIT_RANK, " died", false},
    {"collective killed 1", HERE | THERE, PLAIT_RANK, " died", false},
    {"start stopped 1", HERE, PLAIT_RANK, SILENT, false},
    {"loading stopped 1", HERE, PLAIT_RANK, SILENT, false},
    {"collective stopped 1", HERE, PLAIT_RANK, SILENT, false},
    {"start cut 1", THERE, PLAIT_RANK, SILENT, false},
    {"loading cut 1", THERE, PLAIT_RANK, SILENT, false},
    {"collective cut 1", THERE, PLAIT_RANK, SILENT, false},
    {"start starved 1", HERE, PLAIT_RANK, "", false},
    {"loading starved 1", HERE | THERE, PLAIT_RANK, "", false},
    {"collective starved 1", HERE | THERE, PLAIT_RANK, "", false},
    {"collective slow 1", THERE, PLAIT_OK, NULL, true},
    {"collective interrupted 1", HERE | THERE, PLAIT_INTERRUPTED, NULL, true},
    {"collective deaf 1", HERE, PLAIT_INTERRUPTED, NULL, false},
};

/* For the signal handler. */
static plait_runtime *runtime;

static void interrupt(int number) {
    (void)number;
    plait_runtime_interrupt(runtime); /* NOLINT(bugprone-signal-handler): it sets a flag. */
}

static const char *victims_host(test_fixture *f) {
    char *host = PLAIT_NEW(f->arena, char, 256);
    gethostname(host, 255);
    return getenv("PLAIT_HOSTS") ? "node1" : host;
}

static void a_call_fails_as_it_should_and_the_next_is_right(void **state) {
    const mishap *row = *state;
    test_fixture *f;
    assert_int_equal(test_fixture_create((void **)&f), 0);
    test_watch_jobs(f);
    setenv("MISHAP", row->plan, 1);
    setenv("CONTROLLER", plait_arena_printf(f->arena, "%d", getpid()), 1);
    /* A death must be noticed as such, and long before the time is out. */
    bool waits = row->status == PLAIT_OK || (row->words && strcmp(row->words, SILENT) == 0);
    setenv("PLAIT_TIMEOUT", waits ? "1.5" : "600", 1);
    runtime = plait_runtime_create(SABOTEUR);
    test_network network = test_network_make(f, false);
    /* Whole weights are too large to come from memory that a starved rank already has. */
    bool is_loading = strstr(row->plan, "loading");
    plait_model *model = test_network_create(&network, runtime, getenv("PLAIT_HOSTS") ? "2" : "3",
                                             is_loading ? "data" : "tensor");
    plait_tensor ids = test_ids(f, COUNT);
    plait_tensor y;
    const char *words =
        row->words ? plait_arena_printf(f->arena, "rank 1 on %s%s", victims_host(f), row->words)
                   : "";
    assert_fails(test_network_run(&network, model, &ids, &y), &f->error, row->status, words);
    plait_stats before = test_stats(f, runtime);
    assert_int_equal(before.rank_count > 0, row->keeps_ranks);

    setenv("MISHAP", "none", 1);
    if (strstr(row->plan, "cut"))
        assert_int_equal(system("on node1 ip link set eth0 up"), 0); /* NOLINT(cert-env33-c) */
    test_network_check(&network, model, COUNT);
    if (row->keeps_ranks)
        assert_int_equal(test_stats(f, runtime).ranks[1].pid, before.ranks[1].pid);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
    test_assert_no_job_files(f);
    assert_int_equal(test_fixture_destroy((void **)&f), 0);
}

static void the_error_is_printed_before_the_launcher_ends_the_job(void **state) {
    test_fixture *f = *state;
    prepare(f);
    bool is_there = getenv("PLAIT_HOSTS");
    const char *const cases[][3] = {{"killed 1", "600", "rank 1 on %s died"},
                                    {"killed 0", "600", "rank 0 on %s died"},
                                    {"stopped 0", "1.5", "rank 0 on %s" SILENT}};
    for (int i = 0; i < (is_there ? 1 : PLAIT_COUNT_OF(cases)); i++) {
        /* Open MPI 5 prints zeros among its notices. */
        outcome result =
            shell(f,
                  "env -u PLAIT_HOSTS MISHAP='collective %s' " MPIRUN "-x MISHAP -n 2 %s " SABOTEUR
                  " run net.plait ids.npy --strategy tensor --timeout %s 2>said; "
                  "status=$?; tr -d '\\0' <said; exit $status",
                  cases[i][0], is_there ? "--host node0,node1" : "", cases[i][1]);
        assert_says(result.out, plait_arena_printf(f->arena, cases[i][2], victims_host(f)), 1);
        assert_int_not_equal(result.status, 0);
    }
}

static void a_launchers_job_ends_with_its_script_though_a_rank_never_starts(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "exit 7\n");
    outcome result =
        shell(f, "MISHAP='start stopped 1' " MPIRUN "-n 2 " SABOTEUR " run --python sh job.py");
    assert_int_equal(result.status, 7);
}

int main(int argc, char **argv) {
    int where = argc > 1 && strcmp(argv[1], "hosts") == 0 ? THERE : HERE;
    if (where == THERE)
        setenv("PLAIT_HOSTS", "node0,node1", 1);
    setenv("PLAIT_MPIRUN", "mpirun -x MISHAP -x CONTROLLER", 1);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt}, NULL);
    struct CMUnitTest tests[PLAIT_COUNT_OF(mishaps) + 2] = {
        TEST_WITH_FIXTURE(the_error_is_printed_before_the_launcher_ends_the_job),
        TEST_WITH_FIXTURE(a_launchers_job_ends_with_its_script_though_a_rank_never_starts)};
    size_t count = where == HERE ? 2 : 1;
    for (int i = 0; i < PLAIT_COUNT_OF(mishaps); i++)
        if (mishaps[i].where & where)
            tests[count++] = (struct CMUnitTest){mishaps[i].plan,
                                                 a_call_fails_as_it_should_and_the_next_is_right,
                                                 .initial_state = (void *)&mishaps[i]};
    return _cmocka_run_group_tests("mishaps", tests, count, NULL, NULL);
}
