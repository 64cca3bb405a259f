/* What a runtime keeps of plans and weights, and for how long: in process, and on three ranks.
 *
 * An argument is the number of calls after which memory and descriptors must still be flat. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launch/tensor.h"
#include "tests/launch/shell.h"

enum { RANKS = 3, WARM_CALLS = 1600, SLACK_BYTES = 256 << 10 };

static int64_t call_count = 4000;
static plait_runtime *runtime;
static const char *ranks;

/* Its weights have the identities from this one up. */
static plait_model *create(test_network *network, uint64_t identity, const char *max_plans) {
    test_fixture *f = network->fixture;
    const plait_setting settings[] = {
        {"ranks", ranks}, {"strategy", "tensor"}, {"max_plans", max_plans}};
    plait_model *model;
    assert_ok(plait_model_create(runtime, network->captured.data, network->captured.bytes, settings,
                                 PLAIT_COUNT_OF(settings), &model, &f->error),
              &f->error);
    for (int32_t i = 0; i < network->weight_count; i++)
        assert_ok(plait_model_set_weight(model, i, &network->weights[i], identity + (uint64_t)i, 1,
                                         &f->error),
                  &f->error);
    return model;
}

static void assert_each_holds(test_fixture *f, const plait_stats *one, int64_t models) {
    plait_stats now = test_stats(f, runtime);
    assert_int_equal(now.rank_count, strtol(ranks, NULL, 10));
    for (int32_t i = 0; i < now.rank_count; i++) {
        assert_true(one->ranks[i].weight_bytes > 0);
        assert_int_equal(now.ranks[i].weight_bytes, models * one->ranks[i].weight_bytes);
    }
}

static void the_least_recently_run_plan_is_evicted_from_every_rank(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false);
    plait_model *models[3];
    for (int32_t i = 0; i < PLAIT_COUNT_OF(models); i++)
        models[i] = create(&network, 10 * (uint64_t)(i + 1), "2");
    test_network_check(&network, models[0], 16);
    plait_stats one = test_stats(f, runtime);
    static const struct {
        int32_t model, compiles;
    } calls[] = {{1, 1}, {0, 1}, {2, 2}, {0, 2}, {1, 3}, {0, 3}, {2, 4}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(calls); i++) {
        test_network_check(&network, models[calls[i].model], 16);
        assert_int_equal(test_stats(f, runtime).compiles - one.compiles, calls[i].compiles);
        assert_each_holds(f, &one, 2);
    }
    for (int32_t i = 0; i < PLAIT_COUNT_OF(models); i++) {
        plait_model_destroy(models[i]);
        assert_each_holds(f, &one, i < 2);
    }
}

/* The packed weight that does not change lies in pages that fault. */
static void only_a_changed_weight_is_read_again(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false), given = network;
    plait_span down = plait_tensor_span(&network.weights[NETWORK_DOWN]);
    void *pages =
        mmap(NULL, down.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    given.weights[NETWORK_DOWN].data = memcpy(pages, down.data, down.bytes);
    plait_model *model = create(&given, 1, "auto");
    test_network_check(&network, model, 16);
    assert_int_equal(mprotect(pages, down.bytes, PROT_NONE), 0);
    *(float *)network.weights[NETWORK_UP].data = 3;
    assert_ok(plait_model_set_weight(model, NETWORK_UP, &network.weights[NETWORK_UP],
                                     1 + NETWORK_UP, 2, &f->error),
              &f->error);
    test_network_check(&network, model, 16);
    plait_model_destroy(model);
    munmap(pages, down.bytes);
}

static void an_output_may_not_overlap_an_input(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false);
    plait_model *model = create(&network, 1, "auto");
    plait_tensor y = test_matrix(f, 2, NETWORK_WIDTH + 2, 0);
    y.shape[1] = NETWORK_WIDTH;
    /* Each id lies in the gap after a row. */
    plait_tensor ids = {(float *)y.data + NETWORK_WIDTH, PLAIT_I64, 1, {2}, {y.strides[0] / 2}};
    plait_tensor wanted = test_ids(f, 2);
    plait_tensor_copy(&ids, &wanted);
    plait_arguments arguments = {&ids, 1, NULL, 0};
    assert_ok(plait_model_run(model, &arguments, &y, &f->error), &f->error);
    plait_tensor expected = test_network_reference(&network, &wanted);
    test_assert_close(&y, &expected);
    y.data = (float *)y.data + 1;
    assert_fails(plait_model_run(model, &arguments, &y, &f->error), &f->error, PLAIT_INVALID,
                 "output 'y', in memory that input 'ids' has too");
    plait_model_destroy(model);
}

static void a_plan_outlives_its_cache(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false);
    setenv("PLAIT_CACHE_DIR", test_path(f, "cache"), 1);
    plait_model *model = create(&network, 1, "auto");
    unsetenv("PLAIT_CACHE_DIR");
    char *summary;
    assert_ok(plait_model_explain(model, NULL, &summary, &f->error), &f->error);
    plait_free(summary);
    assert_succeeds(shell(f, "truncate -s 3000 cache/*/*.so"));
    test_network_check(&network, model, 5);
    plait_model_destroy(model);
}

typedef struct usage {
    int64_t pid, bytes, descriptors;
} usage;

static usage measure(test_fixture *f, int64_t pid) {
    usage found = {.pid = pid};
    char line[256];
    FILE *status =
        fopen(plait_arena_printf(f->arena, "/proc/%lld/smaps_rollup", (long long)pid), "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "Anonymous:", 10) == 0)
            found.bytes = 1024 * strtoll(line + 10, NULL, 10);
    assert_true(status && fclose(status) == 0 && found.bytes > 0);
    struct dirent **names;
    found.descriptors =
        scandir(plait_arena_printf(f->arena, "/proc/%lld/fd", (long long)pid), &names, NULL, NULL);
    for (int64_t i = 0; i < found.descriptors; i++)
        free(names[i]);
    free(names);
    return found;
}

/* Mostly steady calls, among new sizes, new weights, failures, and models that come and go. */
static void call_often(test_network *network, plait_model *model, plait_tensor *ids,
                       plait_tensor *y, int64_t count) {
    plait_error *error = &network->fixture->error;
    for (int64_t call = 0; call < count; call++) {
        ids->shape[0] = y->shape[0] = 1 + call / 4 % 5;
        *(int64_t *)ids->data = call % 50 == 7 ? NETWORK_WORDS : 1;
        if (call % 100 == 0) {
            *(float *)network->weights[NETWORK_UP].data = (float)(call / 100 % 3);
            assert_ok(plait_model_set_weight(model, NETWORK_UP, &network->weights[NETWORK_UP],
                                             1 + NETWORK_UP, 2 + (uint64_t)call, error),
                      error);
        }
        plait_model *used =
            call % 1000 == 500 ? create(network, 10 + (uint64_t)call, "auto") : model;
        assert_fails(plait_model_run(used, &(plait_arguments){ids, 1, NULL, 0}, y, error), error,
                     call % 50 == 7 ? PLAIT_CHECK : PLAIT_OK, "");
        if (used != model)
            plait_model_destroy(used);
    }
}

static void many_calls_leave_memory_and_descriptors_flat(void **state) {
    test_fixture *f = *state;
#ifdef PLAIT_SANITIZE
    skip(); /* freed memory is held back */
#endif
    test_network network = test_network_make(f, false);
    plait_model *model = create(&network, 1, "auto");
    plait_tensor ids = test_ids(f, 5), y = test_matrix(f, 5, NETWORK_WIDTH, 0);
    call_often(&network, model, &ids, &y, WARM_CALLS);
    plait_stats stats = test_stats(f, runtime);
    usage before[1 + RANKS] = {measure(f, getpid())};
    for (int32_t i = 0; i < stats.rank_count; i++)
        before[1 + i] = measure(f, stats.ranks[i].pid);
    call_often(&network, model, &ids, &y, call_count);
    for (int32_t i = 0; i <= stats.rank_count; i++) {
        usage after = measure(f, before[i].pid);
        print_message("process %d grew by %lld bytes\n", i,
                      (long long)(after.bytes - before[i].bytes));
        assert_true(after.bytes - before[i].bytes <= SLACK_BYTES);
        assert_int_equal(after.descriptors, before[i].descriptors);
    }
    plait_tensor expected = test_network_reference(&network, &ids);
    test_assert_close(&y, &expected);
    plait_model_destroy(model);
}

int main(int argc, char **argv) {
    if (argc == 2)
        call_count = strtoll(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(the_least_recently_run_plan_is_evicted_from_every_rank),
        TEST_WITH_FIXTURE(only_a_changed_weight_is_read_again),
        TEST_WITH_FIXTURE(an_output_may_not_overlap_an_input),
        TEST_WITH_FIXTURE(a_plan_outlives_its_cache),
        TEST_WITH_FIXTURE(many_calls_leave_memory_and_descriptors_flat),
    };
    runtime = plait_runtime_create(PLAIT_COMMAND);
    ranks = "1";
    int failed = cmocka_run_group_tests_name("in process", tests, NULL, NULL);
    ranks = "3";
    failed += cmocka_run_group_tests_name("on ranks", tests, NULL, NULL);
    plait_runtime_destroy(runtime);
    return failed;
}
