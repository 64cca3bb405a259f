/* Jobs on the three hosts that tests/hosts.sh has made. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/job/job.h"
#include "tests/launch/shell.h"

#define RUN " run net.plait ids.npy -v --expect y.npy"

static void assert_works(outcome result) {
    if (result.status != 0)
        fail_msg("the job failed: %s", result.err);
    assert_says(result.out, "output 0: error ", 1);
    assert_says(result.out, "ran 0 kernels", 0);
}

/* The namespaces hold nothing but this test, so whatever else is found was left by a job. */
static void assert_nothing_is_left(test_fixture *f) {
    outcome result = shell(
        f,
        "for i in $(seq 600); do left=$(pgrep -l -r DRST 'plait|saboteur|orte|prte|mpirun' "
        "| grep -v \"^%d \"; for host in node0 node1; do on $host ss -Htxl; done; "
        "on node1 find /tmp /dev/shm -xdev ! -type d); test -z \"$left\" && break; sleep 0.05; "
        "done; printf %%s \"$left\"",
        getpid());
    assert_string_equal(result.out, "");
}

static void the_other_hosts_have_no_compiler_and_none_of_the_files(void **state) {
    test_fixture *f = *state;
    assert_int_equal(shell(f, "on node0 cc --version && on node0 test -d $FOLDER").status, 0);
    assert_int_not_equal(shell(f, "on node1 cc --version || on node1 test -d $FOLDER").status, 0);
}

static void ranks_are_numbered_host_by_host_from_this_one(void **state) {
    test_fixture *f = *state;
    plait_job *job;
    const char *const launcher[] = {"mpirun", "--host", "node2:1,node0:2,node1:2", NULL};
    plait_job_request request = {5, 1, PLAIT_COMMAND, launcher, 30000, NULL};
    assert_ok(plait_job_create(&request, &job, &f->error), &f->error);
    const plait_machine_rank *ranks = plait_job_executors(job);
    assert_string_equal(plait_job_report(job, 0).host, "node0");
    assert_true(ranks[0].host == 0 && ranks[4].host == 2);
    for (int rank = 1; rank < 5; rank++) {
        bool moves = strcmp(plait_job_report(job, rank).host, plait_job_report(job, rank - 1).host);
        assert_int_equal(ranks[rank].host, ranks[rank - 1].host + moves);
        assert_true(ranks[rank].memory_bytes > 0);
    }
    plait_job_destroy(job);
    assert_nothing_is_left(f);
}

static void a_launcher_may_deal_its_ranks_in_any_order(void **state) {
    test_fixture *f = *state;
    prepare(f);
    outcome result = shell(f, "mpirun --map-by node --bind-to none --host node0:2,node1:2 "
                              "$COMMAND" RUN " --strategy tensor");
    assert_works(result);
    const char *second = strstr(result.out, "rank 1: pid ");
    assert_true(strstr(second, " on node0") < strstr(second, " on node1"));
    assert_says(result.out, " on node1", 2);
}

static void a_script_that_leaves_the_ranks_idle_gives_its_status(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "exit $1\n");
    for (int status = 0; status <= 7; status += 7)
        assert_int_equal(
            shell(f, MPIRUN "--host node0,node1 $COMMAND run --python sh job.py %d", status).status,
            status);
}

/* Rank 1 runs `other` in place of the command. Open MPI 5.0.7 crashes on its own way to say so. */
static outcome run_with(test_fixture *f, const char *host, const char *other,
                        const char *arguments) {
    return shell(f,
                 MPIRUN "--host node0,%s sh -c 'test $OMPI_COMM_WORLD_RANK = 0 || exec %s; "
                        "exec " PLAIT_COMMAND " %s'",
                 host, other, arguments);
}

/* Under the emulator, any instruction that the CPU lacks would end the rank. */
static void ranks_may_have_different_instruction_sets(void **state) {
#ifdef __x86_64__
    test_fixture *f = *state;
    prepare(f);
    /* The TCP transport of Open MPI 5 does not work under the emulator. */
    const char *host = shell(f, "mpirun --version | grep -q ' 4\\.'").status ? "node0" : "node1";
    outcome result =
        run_with(f, host, "qemu-x86_64 -cpu Nehalem " PLAIT_COMMAND, RUN " --strategy tensor");
    assert_works(result);
    assert_non_null(strstr(result.out, "sse2"));
    assert_true(!__builtin_cpu_supports("avx2") || strstr(result.out, "avx"));
#else
    (void)state;
    skip();
#endif
}

static void a_rank_of_another_version_is_named(void **state) {
    test_fixture *f = *state;
    assert_succeeds(shell(f, "LC_ALL=C sed \"s/" PLAIT_VERSION " for /$(echo " PLAIT_VERSION
                             " | tr 0-9 9) for /\" $COMMAND >/run/other; chmod +x /run/other"));
    outcome result = run_with(f, "node1", "/run/other", "topo");
    assert_says(result.err, "rank 1 on node1 is Plait 9.9.9 for ", 1);
    assert_says(result.err, "but the controller is Plait " PLAIT_VERSION, 1);
}

static void hosts_that_cannot_be_used_get_one_line(void **state) {
    test_fixture *f = *state;
    const char *const cases[][2] = {
        {"node1,node2", "no rank is on the controller's host, node0"},
        {"node0,node9", "no host node9"},
        {"node0:2,node1:x", "any count must be"},
    };
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++)
        assert_one_line(f, shell(f, "plait topo --hosts %s", cases[i][0]).err, false, cases[i][1]);
}

static void a_controller_that_is_killed_or_interrupted_leaves_nothing(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *const signals[] = {"KILL", "INT"};
    const int statuses[] = {128 + 9, 128 + 2};
    for (int i = 0; i < PLAIT_COUNT_OF(signals); i++) {
        /* The rank sends SIGINT to this shell once the call is under way. */
        write_text(f, "job.sh",
                   "trap 'kill -$1 $!' INT\n"
                   "MISHAP='collective deaf 1' CONTROLLER=$$ env --default-signal " SABOTEUR RUN
                   " --strategy tensor --hosts node0,node1 "
                   "--mpirun 'mpirun -x MISHAP -x CONTROLLER' &\nwait; wait $!\n");
        assert_int_equal(shell(f, "env --default-signal sh job.sh %s", signals[i]).status,
                         statuses[i]);
        assert_nothing_is_left(f);
    }
}

/* While a call is under way, this looks in every command line, environment, log and file. */
static void keys_are_fresh_and_show_nowhere(void **state) {
    test_fixture *f = *state;
    prepare(f);
    write_text(f, "job.sh",
               "search() {\n"
               "  cat /run/keys >>keys; rm /run/keys\n"
               "  logs=$(find /proc/[0-9]*/fd -lname '*plait-log*' 2>/dev/null)\n"
               "  test -n \"$logs\" || echo no log\n"
               "  { cat $logs /proc/[0-9]*/cmdline /proc/[0-9]*/environ\n"
               "    find $TMPDIR -type f -exec cat {} +\n"
               "    on node1 'find /tmp /dev/shm -xdev -type f -exec cat {} +'\n"
               "  } 2>/dev/null | grep -acFf keys\n"
               "  kill $!\n"
               "}\n"
               "trap search INT\n"
               "KEYS=/run/keys MISHAP='collective deaf 1' CONTROLLER=$$ " SABOTEUR RUN
               " --strategy tensor --hosts node0,node1 "
               "--mpirun 'mpirun -x KEYS -x MISHAP -x CONTROLLER' >out 2>&1 &\n"
               "wait; wait $!; grep -cFf keys out\n");
    for (int job = 0; job < 2; job++)
        assert_string_equal(shell(f, "env --default-signal sh job.sh").out, "0\n0\n");
    assert_string_equal(shell(f, "sort -u keys | wc -l").out, "8\n");
}

/* The socket takes only a part of the outputs at once, and MPI keeps the rest for later. */
static void results_arrive_through_a_full_socket(void **state) {
    test_fixture *f = *state;
    prepare(f);
    write_tensor(f, "many.npy", test_ids(f, 1200));
    assert_succeeds(
        shell(f, "on node1 tc qdisc add dev eth0 root tbf rate 200mbit burst 16kb latency 50ms"));
    outcome result = shell(f, "timeout 100 $COMMAND run net.plait many.npy --hosts node0,node1 -v "
                              "--strategy data --mpirun 'mpirun --mca btl_tcp_sndbuf 16384'");
    assert_succeeds(shell(f, "on node1 tc qdisc delete dev eth0 root"));
    assert_succeeds(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(results_arrive_through_a_full_socket),
        TEST_WITH_FIXTURE(the_other_hosts_have_no_compiler_and_none_of_the_files),
        TEST_WITH_FIXTURE(ranks_are_numbered_host_by_host_from_this_one),
        TEST_WITH_FIXTURE(a_controller_that_is_killed_or_interrupted_leaves_nothing),
        TEST_WITH_FIXTURE(keys_are_fresh_and_show_nowhere),
        TEST_WITH_FIXTURE(a_launcher_may_deal_its_ranks_in_any_order),
        TEST_WITH_FIXTURE(a_script_that_leaves_the_ranks_idle_gives_its_status),
        TEST_WITH_FIXTURE(ranks_may_have_different_instruction_sets),
        TEST_WITH_FIXTURE(a_rank_of_another_version_is_named),
        TEST_WITH_FIXTURE(hosts_that_cannot_be_used_get_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
