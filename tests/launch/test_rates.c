/* The calibration, placement, and the commands that show them. No test depends on a rate. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "executor/quota.h"
#include "launch/command/cluster.h"
#include "launch/rates/settle.h"
#include "tests/launch/shell.h"

#define MEASURING "PLAIT_CALIBRATE=on "
#define OWN_CACHE "--cache-dir cache "

static void noise_does_not_part_equal_ranks_but_a_slow_host_stays_slow(void **state) {
    (void)state;
    const double flops[] = {100, 104, 31, 92, 95, 97, 50, 52, 51, 98};
    plait_machine_rank ranks[PLAIT_COUNT_OF(flops)];
    for (int32_t r = 0; r < PLAIT_COUNT_OF(ranks); r++)
        ranks[r] = (plait_machine_rank){
            .threads = 1, .host = r / 3, .flops_per_s = flops[r], .memory_bytes_per_s = 20 + r % 2};
    ranks[9].threads = 2;
    ranks[9].flops_per_s = 80;
    plait_ranks_settle(ranks, PLAIT_COUNT_OF(ranks));
    for (int32_t r = 0; r < 9; r++) {
        assert_true(ranks[r].flops_per_s == plait_rate_round(r < 6 ? 92 : 51));
        assert_true(ranks[r].memory_bytes_per_s == ranks[0].memory_bytes_per_s);
    }
    assert_in_range(ranks[9].flops_per_s, 78, 82);
}

static void rates_are_measured_once_and_again_if_their_file_is_damaged(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *explain = MEASURING "plait explain net.plait ids.npy --strategy data " OWN_CACHE;
    assert_succeeds(shell(f, "%s && test ! -e cache/rates", explain));

    outcome first = shell(f, "%s -n 2 && ls -i cache/rates/*", explain);
    assert_succeeds(first);
    assert_says(first.out, "cache/rates/", 1);
    assert_string_equal(shell(f, "%s -n 2 && ls -i cache/rates/*", explain).out, first.out);

    outcome damaged =
        shell(f, "file=$(ls cache/rates/*) && echo spoilt >$file && " MEASURING
                 "plait run -v -n 2 net.plait ids.npy --strategy data --expect y.npy " OWN_CACHE
                 "&& ! grep spoilt $file");
    assert_succeeds(damaged);
    /* The calibration's own traffic is not the user's. */
    assert_says(damaged.out, "sent 0 bytes", 2);
}

static void a_description_of_these_ranks_plans_for_more(void **state) {
    test_fixture *f = *state;
    prepare(f);
    assert_succeeds(shell(f, "plait topo -n 2 --describe >here.txt"));
    const char *const keys[] = {"\nranks_per_host = 2\n", "\ngflop_per_s = ", "\ncall_us = ",
                                "\nmemory_gbyte_per_s = ", "\nshared_latency_us = "};
    for (int i = 0; i < PLAIT_COUNT_OF(keys); i++)
        assert_says(read_text(f, "here.txt"), keys[i], 1);
    /* It needs neither a launcher, a compiler nor the weights. */
    outcome result =
        shell(f, "sed /^hosts/d here.txt >more.txt && head -c -9 net.plait >cut.plait &&"
                 "plait explain cut.plait ids.npy --cluster more.txt -n 256 "
                 "--strategy tensor --mpirun absent --compiler absent");
    assert_succeeds(result);
    assert_says(result.out, "predicted for more.txt, and not run:\nplan: tensor", 1);
    result = shell(f, "plait explain net.plait --cluster here.txt --strategy tensor --time-rank 1");
    assert_succeeds(result);
    assert_says(result.out, "rank 1 alone, on this host: ", 1);
}

static plait_status read_cluster(test_fixture *f, const char *text, int32_t rank_count,
                                 plait_machine *machine) {
    write_text(f, "cluster.txt", text);
    return plait_cluster_read(f->arena, test_path(f, "cluster.txt"), rank_count, machine,
                              &f->error);
}

static void a_cluster_is_read_as_editors_save_it(void **state) {
    test_fixture *f = *state;
    plait_machine machine;
    assert_ok(
        read_cluster(f,
                     "\xEF\xBB\xBFHosts=3\r\n\r\n# A rack\r\n\tranks_per_host : 2 # sockets\r\n"
                     "threads = 16\r\nmemory_gib = 1.5\r\nnetwork_gbit_per_s = 8",
                     0, &machine),
        &f->error);
    assert_int_equal(machine.rank_count, 6);
    const plait_machine_rank *last = &machine.ranks[5];
    assert_true(last->host == 2 && last->threads == 16 && last->memory_bytes == 3 << 29);
    assert_true(last->flops_per_s > 0 && machine.within_host.latency_s > 0);
    assert_true(machine.between_hosts.bytes_per_s == 1e9);
    assert_true(machine.call_between_hosts.bytes_per_s == 1e9);
}

static void a_bad_cluster_names_its_line(void **state) {
    test_fixture *f = *state;
    const char *const cases[][2] = {
        {"", "must give ranks_per_host"},
        {"threads = 1\nthreads = 2", "line 2: threads is given twice"},
        {"\ncores = 4", "line 2: unknown key 'cores'; the keys are hosts, "},
        {"threads 4", "line 1: 'threads 4' is not of the form"},
        {"threads = 0", "from 1 to 65536, not '0'"},
        {"gflop_per_s = 1,5", "no comma or unit, not '1,5'"},
        {"memory_gib = nan", "not 'nan'"},
        {"isa = vax", "not 'vax'"},
        {"hosts = 1\nranks_per_host = 2\nthreads = 1", "it has 2 ranks, and 4 are asked for"}};
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++)
        assert_fails(read_cluster(f, cases[i][0], 4, &(plait_machine){0}), &f->error, PLAIT_INVALID,
                     cases[i][1]);
}

static void a_benchmark_covers_each_count_on_one_job(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *const starts[] = {"plait bench -n 3 --rounds 2", MPIRUN "-n 3 plait bench"};
    for (int i = 0; i < PLAIT_COUNT_OF(starts); i++) {
        outcome result = shell(f,
                               "cp net.plait 'a&\"b' && %s 'a&\"b' ids.npy --seconds 0 -o out "
                               "--strategies data,tensor",
                               starts[i]);
        assert_succeeds(result);
        assert_says(result.out, " scaling: ", 2);
        assert_says(result.out, "  tensor  ", 4);
        const char *json = read_text(f, "out/bench.json"), *svg = read_text(f, "out/bench.svg");
        assert_says(json, "\"model\": \"a&\\u0022b\"", 1);
        assert_says(json, "\"gain\": ", 9);
        assert_says(json, "\"ranks_used\": 2", 4);
        assert_says(svg, "<circle", 8);
        assert_says(svg, "a&#38;\"b", 1);
        assert_says(svg, "nan", 0);
    }
}

static void a_bad_benchmark_gets_one_line(void **state) {
    test_fixture *f = *state;
    prepare(f);
    const char *const cases[][2] = {{"ids.npy --counts 2", "from 1 to 1, not '2'"},
                                    {"ids.npy --strategies auto,best", "not 'best'"},
                                    {"ids.npy --scaling both", "strong or weak"},
                                    {"ids.npy --seconds soon", "not 'soon'"},
                                    {"ids.npy --memory-limit 1K", "memory_limit"},
                                    {"y.npy", "int64"}};
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        outcome result = shell(f, "plait bench net.plait %s", cases[i][0]);
        assert_int_equal(result.status, 1);
        assert_one_line(f, result.err, false, cases[i][1]);
    }
}

#define LARGE_HOST "HWLOC_THISSYSTEM=1 HWLOC_SYNTHETIC='pack:2 [numa] core:256 pu:1' "

static void a_binding_that_leaves_most_cores_idle_gets_a_hint(void **state) {
    test_fixture *f = *state;
    outcome bound = shell(f, BINDING_MPIRUN "-n 2 --bind-to core env " LARGE_HOST "plait topo");
    if (bound.status != 0 || !strstr(bound.out, "rank 1") ||
        plait_quota_read(f->arena, "").cpus < INT32_MAX)
        skip();
    assert_one_line(f, bound.err, true, " cores; to use all, start them with mpirun --map-by slot");
    assert_succeeds(shell(f, MPIRUN "-n 2 env " LARGE_HOST "plait topo"));
}

static void auto_starts_a_rank_on_each_node(void **state) {
    test_fixture *f = *state;
    if (plait_quota_read(f->arena, "").cpus < 4)
        skip();
    outcome result = shell(f, "HWLOC_SYNTHETIC='pack:2 [numa] core:2 pu:2' plait topo -n auto");
    assert_succeeds(result);
    assert_says(result.out, ": pid ", 2);
    assert_says(result.out, "cpus 0,2; node 0, ", 1);
    assert_says(result.out, "cpus 4,6; node 1, ", 1);
}

static void running_ranks_are_bound_as_they_report(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false);
    plait_runtime *runtime = plait_runtime_create(PLAIT_COMMAND);
    plait_model *model = test_network_create(&network, runtime, "2", "data");
    test_network_check(&network, model, 8);
    plait_stats *stats;
    assert_ok(plait_runtime_stats(runtime, &stats, &f->error), &f->error);
    assert_int_equal(stats->rank_count, 2);
    cpu_set_t own, masks[2], common;
    assert_int_equal(sched_getaffinity(0, sizeof own, &own), 0);
    for (int32_t r = 0; r < 2; r++) {
        assert_int_equal(sched_getaffinity((pid_t)stats->ranks[r].pid, sizeof own, &masks[r]), 0);
        assert_true(CPU_ISSET((size_t)stats->ranks[r].cpus[0], &masks[r]));
        assert_true(CPU_ISSET((size_t)stats->ranks[r].cpus[0], &own));
    }
    CPU_AND(&common, &masks[0], &masks[1]);
    assert_int_equal(CPU_COUNT(&common), stats->ranks[0].cpus[0] == stats->ranks[1].cpus[0]);
    plait_free(stats);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_does_not_part_equal_ranks_but_a_slow_host_stays_slow),
        TEST_WITH_FIXTURE(rates_are_measured_once_and_again_if_their_file_is_damaged),
        TEST_WITH_FIXTURE(a_description_of_these_ranks_plans_for_more),
        TEST_WITH_FIXTURE(a_cluster_is_read_as_editors_save_it),
        TEST_WITH_FIXTURE(a_bad_cluster_names_its_line),
        TEST_WITH_FIXTURE(a_benchmark_covers_each_count_on_one_job),
        TEST_WITH_FIXTURE(a_bad_benchmark_gets_one_line),
        TEST_WITH_FIXTURE(a_binding_that_leaves_most_cores_idle_gets_a_hint),
        TEST_WITH_FIXTURE(running_ranks_are_bound_as_they_report),
        TEST_WITH_FIXTURE(auto_starts_a_rank_on_each_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
