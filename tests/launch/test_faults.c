/* Ranks that are stale or dead, and controllers that die. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "graph/program_codec.h"
#include "launch/controller/model.h"
#include "launch/job/job.h"
#include "tests/launch/network.h"

enum { RANKS = 3, COUNT = 16 };

typedef struct scene {
    test_fixture *f;
    test_network network;
    plait_runtime *runtime;
    plait_model *model;
} scene;

static scene begin(test_fixture *f) {
    test_watch_jobs(f);
    scene s = {f, test_network_make(f, false), plait_runtime_create(PLAIT_COMMAND), NULL};
    s.model = test_network_create(&s.network, s.runtime, "3", "tensor");
    return s;
}

static const plait_rank_stats *run_rightly(const scene *s) {
    test_network_check(&s->network, s->model, COUNT);
    return test_stats(s->f, s->runtime).ranks;
}

static plait_status run(const scene *s) {
    plait_tensor ids = test_ids(s->f, COUNT);
    plait_tensor y;
    return test_network_run(&s->network, s->model, &ids, &y);
}

static void assert_gone(const plait_rank_stats *ranks) {
    for (int i = 0; i < RANKS; i++)
        test_assert_ends(ranks[i].pid);
}

/* The runtime goes first, as it may when an interpreter shuts down. */
static void end(const scene *s) {
    const plait_rank_stats *ranks = run_rightly(s);
    plait_runtime_destroy(s->runtime);
    assert_gone(ranks);
    assert_fails(run(s), &s->f->error, PLAIT_INVALID, "destroyed");
    plait_model_destroy(s->model);
    test_assert_no_job_files(s->f);
}

static void ranks_refuse_an_epoch_that_was_invalidated(void **state) {
    scene s = begin(*state);
    int64_t pid = run_rightly(&s)[0].pid;
    plait_deployment *deployment = s.model->current;
    assert_ok(deployment->site->ops->invalidate(deployment, &s.f->error), &s.f->error);
    assert_fails(run(&s), &s.f->error, PLAIT_RANK, "refused to run");
    assert_int_equal(run_rightly(&s)[0].pid, pid);
    end(&s);
}

/* With one thread each, ranks win on many ids and lose on one. */
static void a_switch_of_plans_is_an_invalidation(void **state) {
    enum { MANY = 30000 };
    scene s = begin(*state);
    plait_model_destroy(s.model);
    setenv("PLAIT_THREADS", "1", 1);
    s.model = test_network_create(&s.network, s.runtime, "3", "auto");
    unsetenv("PLAIT_THREADS");
    plait_tensor ids = test_ids(s.f, MANY);
    plait_tensor y;
    for (int round = 0; round < 2; round++) {
        ids.shape[0] = MANY;
        assert_ok(test_network_run(&s.network, s.model, &ids, &y), &s.f->error);
        assert_int_equal(test_stats(s.f, s.runtime).rank_count, RANKS);
        y.shape[0] = ids.shape[0] = COUNT;
        plait_tensor expected = test_network_reference(&s.network, &ids);
        test_assert_close(&y, &expected);

        test_network_check(&s.network, s.model, 1);
        plait_stats stats = test_stats(s.f, s.runtime);
        assert_true(stats.rank_count == 1 && stats.ranks[0].pid == getpid());
        assert_int_equal(stats.compiles, 2);
        assert_int_equal(stats.invalidations, 1 + 2 * round);
    }
    plait_model_destroy(s.model);
    plait_runtime_destroy(s.runtime);
    test_assert_no_job_files(s.f);
}

static void one_stale_rank_stops_the_run_and_not_the_job(void **state) {
    test_fixture *f = *state;
    plait_job *job;
    plait_job_request request = {RANKS, 1,   PLAIT_COMMAND, (const char *[]){"mpirun", NULL},
                                 30000, NULL};
    assert_ok(plait_job_create(&request, &job, &f->error), &f->error);
    assert_fails(plait_job_run(job, 1, 5, &f->error), &f->error, PLAIT_RANK, "rank 0");
    plait_span program = plait_program_encode(f->arena, &(plait_program){0});
    plait_message install = {PLAIT_MESSAGE_INSTALL, .plan = 1, .blobs = &program, .blob_count = 1};
    assert_ok(plait_job_tell(job, &install, &f->error), &f->error);
    assert_fails(plait_job_tell(job, &install, &f->error), &f->error, PLAIT_RANK, "no sense");

    plait_message weights[RANKS];
    for (int i = 0; i < RANKS; i++)
        weights[i] = (plait_message){PLAIT_MESSAGE_WEIGHTS, .plan = 1, .epoch = i == 1 ? 4 : 5};
    const plait_message *answers;
    assert_ok(plait_job_ask(job, weights, &answers, &f->error), &f->error);
    assert_fails(plait_job_run(job, 1, 5, &f->error), &f->error, PLAIT_RANK, "rank 1");
    assert_ok(plait_job_tell(job, &weights[0], &f->error), &f->error);
    assert_ok(plait_job_run(job, 1, 5, &f->error), &f->error);
    plait_job_destroy(job);
}

static const char *obituary(const scene *s, int rank) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return plait_arena_printf(s->f->arena, "rank %d on %s died", rank, host);
}

static void the_first_rank_to_die_is_named_after_all_have(void **state) {
    scene s = begin(*state);
    const plait_rank_stats *ranks = run_rightly(&s);
    kill((pid_t)ranks[2].pid, SIGKILL);
    for (int i = 0; i < RANKS; i++)
        test_assert_ends(ranks[i].pid);
    assert_fails(run(&s), &s.f->error, PLAIT_RANK, obituary(&s, 2));
    end(&s);
}

static void a_dead_rank_is_found_while_weights_change(void **state) {
    scene s = begin(*state);
    const plait_rank_stats *ranks = run_rightly(&s);
    kill((pid_t)ranks[1].pid, SIGKILL);
    test_assert_ends(ranks[1].pid);
    plait_tensor *up = &s.network.weights[NETWORK_UP];
    *up = test_matrix(s.f, NETWORK_WIDTH, NETWORK_HIDDEN, 9);
    assert_ok(plait_model_set_weight(s.model, NETWORK_UP, up, 9, 1, &s.f->error), &s.f->error);
    assert_fails(run(&s), &s.f->error, PLAIT_RANK, obituary(&s, 1));
    end(&s);
}

static int64_t cpu_time_ns(int64_t pid) {
    clockid_t clock;
    struct timespec used = {0};
    assert_true(clock_getcpuclockid((pid_t)pid, &clock) == 0 && clock_gettime(clock, &used) == 0);
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

static void idle_ranks_use_under_a_hundredth_of_a_core(void **state) {
    enum { IDLE_MS = 500 };
    scene s = begin(*state);
    const plait_rank_stats *ranks = run_rightly(&s);
    int64_t before_ns[RANKS];
    for (int i = 0; i < RANKS; i++)
        before_ns[i] = cpu_time_ns(ranks[i].pid);
    poll(NULL, 0, IDLE_MS);
    for (int i = 0; i < RANKS; i++)
        assert_in_range(cpu_time_ns(ranks[i].pid) - before_ns[i], 0, IDLE_MS * 1000000 / 100);
    end(&s);
}

static void a_forked_child_leaves_its_parents_ranks_alone(void **state) {
    scene s = begin(*state);
    int64_t pid = run_rightly(&s)[0].pid;
    pid_t child = fork();
    if (child == 0) {
        plait_model_destroy(s.model);
        plait_runtime_destroy(s.runtime);
        _exit(0);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    assert_int_equal(run_rightly(&s)[0].pid, pid);
    end(&s);
}

/* Leaves a child that holds all of its descriptors until `hold` closes. */
static void control_until_killed(const scene *s, int report, int hold) {
    if (run(s) != PLAIT_OK)
        _exit(1);
    char byte;
    if (fork() == 0)
        _exit((int)read(hold, &byte, 1));
    if (write(report, test_stats(s->f, s->runtime).ranks, RANKS * sizeof(plait_rank_stats)) > 0)
        while (run(s) == PLAIT_OK) {
        }
    _exit(1);
}

static void a_killed_controller_leaves_nothing_behind(void **state) {
    scene s = begin(*state);
    int report[2] = {-1, -1};
    int hold[2] = {-1, -1};
    assert_true(pipe(report) == 0 && pipe(hold) == 0);
    pid_t controller = fork();
    if (controller == 0) {
        close(hold[1]);
        control_until_killed(&s, report[1], hold[0]);
    }
    close(report[1]);
    plait_rank_stats ranks[RANKS];
    assert_int_equal(read(report[0], ranks, sizeof ranks), sizeof ranks);
    kill(controller, SIGKILL);
    waitpid(controller, NULL, 0);
    for (int i = 0; i < RANKS; i++)
        test_assert_ends(ranks[i].pid);
    test_assert_no_job_files(s.f);
    close(hold[1]);
    plait_model_destroy(s.model);
    plait_runtime_destroy(s.runtime);
}

static void a_missing_plait_command_is_named(void **state) {
    scene s = begin(*state);
    plait_model_destroy(s.model);
    plait_runtime_destroy(s.runtime);
    s.runtime = plait_runtime_create(test_path(s.f, "absent"));
    s.model = test_network_create(&s.network, s.runtime, "2", "data");
    assert_fails(run(&s), &s.f->error, PLAIT_SYSTEM, "absent: No such file");
    plait_model_destroy(s.model);
    plait_runtime_destroy(s.runtime);
    test_assert_no_job_files(s.f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_killed_controller_leaves_nothing_behind),
        TEST_WITH_FIXTURE(ranks_refuse_an_epoch_that_was_invalidated),
        TEST_WITH_FIXTURE(a_switch_of_plans_is_an_invalidation),
        TEST_WITH_FIXTURE(one_stale_rank_stops_the_run_and_not_the_job),
        TEST_WITH_FIXTURE(the_first_rank_to_die_is_named_after_all_have),
        TEST_WITH_FIXTURE(a_dead_rank_is_found_while_weights_change),
        TEST_WITH_FIXTURE(idle_ranks_use_under_a_hundredth_of_a_core),
        TEST_WITH_FIXTURE(a_forked_child_leaves_its_parents_ranks_alone),
        TEST_WITH_FIXTURE(a_missing_plait_command_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
