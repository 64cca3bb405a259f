/* The `plait` command, by itself and under mpirun, through a shell in the fixture's folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch/npy.h"
#include "tests/launch/shell.h"

static void assert_ranks_ended(const char *out) {
    for (; (out = strstr(out, ": pid ")); out++)
        test_assert_ends(strtol(out + strlen(": pid "), NULL, 10));
}

static void a_model_runs_on_its_own_ranks_and_on_the_launchers(void **state) {
    test_fixture *f = *state;
    plait_tensor expected = prepare(f);
    const char *const starts[] = {"plait run -n ", MPIRUN "-n "};
    for (int ranks = 1; ranks <= 4; ranks++)
        for (int launched = 0; launched < 2; launched++) {
            outcome result = shell(
                f, "rm -rf out; %s%d %s net.plait %sids.npy -o out --strategy %s -v --expect y.npy",
                starts[launched], ranks, launched ? "plait run" : "",
                ranks % 2 ? "" : "ids=", (ranks + launched) % 2 ? "data" : "tensor");
            assert_succeeds(result);
            assert_says(result.out, ": pid ", ranks);
            assert_says(result.out, "ran 0 kernels", 0);
            assert_says(result.out, "output 0: float32 [7, 40] out/0.npy\n", 1);
            assert_says(result.out, "output 0: error ", 1);
            assert_says(result.out, "warm call", 1);
            assert_ranks_ended(result.out);
            plait_tensor y;
            assert_ok(plait_npy_read(test_path(f, "out/0.npy"), &y, &f->error), &f->error);
            test_assert_close(&y, &expected);
            free(y.data);
        }
}

static void each_bad_input_gets_one_line(void **state) {
    test_fixture *f = *state;
    prepare(f);
    plait_tensor ids = test_ids(f, 8);
    write_tensor(f, "square.npy", (plait_tensor){ids.data, PLAIT_I64, 2, {2, 4}, {4, 1}});
    write_tensor(f, "narrow.npy", (plait_tensor){ids.data, PLAIT_I32, 1, {8}, {1}});
    write_tensor(f, "other.npy", test_matrix(f, 7, NETWORK_WIDTH, 1));
    ((int64_t *)ids.data)[7] = -2;
    write_tensor(f, "outside.npy", ids);
    assert_succeeds(shell(f, "head -c 5000 net.plait >cut.plait; head -c 130 ids.npy >cut.npy"));
    const char *const cases[][2] = {
        {"absent.plait ids.npy", "absent.plait"},
        {"cut.plait ids.npy", "cut.plait"},
        {"ids.npy", "not a Plait model"},
        {"net.plait absent.npy", "absent.npy"},
        {"net.plait cut.npy", "cut.npy"},
        {"net.plait", "ids is missing"},
        {"net.plait ids.npy ids.npy", "too many"},
        {"net.plait words=ids.npy", "no input"},
        {"net.plait square.npy", "2 dimensions"},
        {"net.plait narrow.npy", "int32"},
        {"net.plait outside.npy", "rank 1"},
        {"net.plait ids.npy --expect other.npy", "differs"},
        {"net.plait ids.npy --expect ids.npy", "int64 [7]"},
        {"net.plait ids.npy -o ids.npy/out", "ids.npy/out"},
        {"net.plait ids.npy --fast", "unknown option '--fast'"},
        {"net.plait ids.npy --hosts localhost:1", "hosts "},
        {"net.plait ids.npy --compiler absent-cc --cache-dir empty", "absent-cc"},
        {"absent.py", "absent.py"},
    };
    const char *const starts[] = {"plait run -n 2", MPIRUN "-n 2 plait run"};
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++)
        for (int launched = 0; launched < 2; launched++) {
            outcome result = shell(f, "%s --strategy data %s", starts[launched], cases[i][0]);
            assert_one_line(f, result.err, launched, cases[i][1]);
            assert_in_range(result.status, 1, 2);
        }
}

static void a_launcher_that_fails_gets_one_line(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *const cases[][2] = {
        {"PATH=/absent \"$COMMAND\" run -n 2", "cannot run mpirun"},
        {"plait run -n 2 --mpirun 'mpirun --absent-flag'", "--absent-flag"},
        {MPIRUN "-n 2 plait run -n 3", "the launcher started 2"},
    };
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        outcome result = shell(f, "%s net.plait ids.npy", cases[i][0]);
        assert_one_line(f, result.err, strstr(cases[i][0], MPIRUN) != NULL, cases[i][1]);
        assert_int_equal(result.status, 1);
    }
}

/* Open MPI names the transports that it starts, if asked to. */
static void tcp_starts_only_if_the_user_asks_for_it(void **state) {
    test_fixture *f = *state;
    const char *const flags[] = {"", "--mca btl self,tcp"};
    for (int asked = 0; asked < 2; asked++) {
        outcome result = shell(
            f, MPIRUN "-n 2 %s --mca btl_tcp_if_include lo --mca btl_base_verbose 10 plait topo",
            flags[asked]);
        assert_int_equal(result.status, 0);
        assert_says(result.err, "initializing btl component tcp", asked ? 2 : 0);
    }
}

/* The scripts are for the shell, which stands in for Python. */
static void a_script_runs_once_and_gives_its_status(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "read line; echo \"$line|$1|$2|$PLAIT_THREADS\"; exit 7\n");
    for (int ranks = 1; ranks <= 3; ranks += 2) {
        outcome result =
            shell(f, "echo in | " MPIRUN "-n %d plait run --threads 1 --python sh job.py -n 'a b'",
                  ranks);
        assert_string_equal(result.out, "in|-n|a b|1\n");
        assert_int_equal(result.status, 7);
    }
}

static void a_script_has_the_launchers_ranks_and_its_children_do_not(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "env | grep ^OMPI_; plait topo >child; exec plait topo\n");
    outcome result = shell(f, MPIRUN "-n 3 plait run --python sh job.py");
    assert_succeeds(result);
    assert_says(result.out, "\n", 3);
    assert_says(result.out, ": pid ", 3);
    assert_says(read_text(f, "child"), ": pid ", 1);
}

static void a_killed_script_ends_the_launchers_job(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "kill -KILL $$\n");
    assert_int_equal(shell(f, MPIRUN "-n 2 plait run --python sh job.py").status, 128 + 9);
}

static void a_script_ends_with_its_launcher(void **state) {
    test_fixture *f = *state;
    write_text(f, "job.py", "echo $$ >pid; exec sleep 600\n");
    shell(f, MPIRUN "-n 2 plait run --python sh job.py & "
                    "until test -s pid; do sleep 0.05; done; kill $!; wait");
    test_assert_ends(strtol(read_text(f, "pid"), NULL, 10));
}

static void the_other_commands_answer_on_stdout(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *const cases[][2] = {{"--version", "plait " PLAIT_VERSION "\n"},
                                    {"--help", "--memory-limit"},
                                    {"run --help", "Examples:"},
                                    {"topo -n 2", "rank 1: pid "},
                                    {"run net.plait ids.npy", " ...\n"},
                                    {"explain net.plait -n 2 --strategy tensor", "tensor"},
                                    {"explain net.plait ids.npy -n 2 --strategy data", "data"}};
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        outcome result = shell(f, "plait %s", cases[i][0]);
        assert_succeeds(result);
        assert_non_null(strstr(result.out, cases[i][1]));
    }
    assert_int_equal(shell(f, "plait walk").status, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_model_runs_on_its_own_ranks_and_on_the_launchers),
        TEST_WITH_FIXTURE(each_bad_input_gets_one_line),
        TEST_WITH_FIXTURE(a_launcher_that_fails_gets_one_line),
        TEST_WITH_FIXTURE(tcp_starts_only_if_the_user_asks_for_it),
        TEST_WITH_FIXTURE(a_script_runs_once_and_gives_its_status),
        TEST_WITH_FIXTURE(a_script_has_the_launchers_ranks_and_its_children_do_not),
        TEST_WITH_FIXTURE(a_killed_script_ends_the_launchers_job),
        TEST_WITH_FIXTURE(a_script_ends_with_its_launcher),
        TEST_WITH_FIXTURE(the_other_commands_answer_on_stdout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
