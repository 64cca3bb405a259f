/* The C API from end to end, on the ranks and under the strategy that the arguments name; a third
 * may name the ranks' program. One runtime serves all the tests, as it would a program. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "launch/tensor.h"
#include "scheduler/schedule.h"
#include "tests/launch/network.h"

typedef struct suite {
    plait_runtime *runtime;
    const char *ranks, *strategy;
    bool is_split; /* the strategy forces the work onto several ranks */
    test_fixture *f;
    test_network network;
    plait_model *model;
} suite;

static int set_up(void **state) {
    suite *s = *state;
    if (test_fixture_create((void **)&s->f) != 0)
        return -1;
    s->network = test_network_make(s->f, false);
    s->model = test_network_create(&s->network, s->runtime, s->ranks, s->strategy);
    return 0;
}

static int tear_down(void **state) {
    suite *s = *state;
    plait_model_destroy(s->model);
    return test_fixture_destroy((void **)&s->f);
}

static plait_stats stats_of(const suite *s) {
    return test_stats(s->f, s->runtime);
}

static int64_t held_bytes(const suite *s) {
    plait_stats stats = stats_of(s);
    int64_t bytes = 0;
    for (int32_t i = 0; i < stats.rank_count; i++)
        bytes += stats.ranks[i].weight_bytes;
    return bytes;
}

static void set_weight(suite *s, plait_model *model, int32_t index, uint64_t identity,
                       uint64_t epoch) {
    assert_ok(plait_model_set_weight(model, index, &s->network.weights[index], identity, epoch,
                                     &s->f->error),
              &s->f->error);
}

static void overwrite(const suite *s, int32_t index, uint32_t seed) {
    const plait_tensor *weight = &s->network.weights[index];
    plait_tensor values = test_matrix(s->f, weight->shape[0], weight->shape[1], seed);
    plait_tensor_copy(weight, &values);
}

static void every_size_is_right_with_a_bounded_number_of_plans(void **state) {
    suite *s = *state;
    int64_t compiles = stats_of(s).compiles;
    const int64_t counts[] = {5, 1, 0, 2, 3, 7, 64, 1, 13, 700, 5};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(counts); i++)
        test_network_check(&s->network, s->model, counts[i]);
    assert_in_range(stats_of(s).compiles - compiles, 1, PLAIT_SIZE_CLASSES);
}

static void every_rank_works_and_holds_only_its_part(void **state) {
    suite *s = *state;
    plait_model *unsplit = test_network_create(&s->network, s->runtime, s->ranks, "data");
    test_network_check(&s->network, unsplit, 16);
    int64_t whole_bytes = stats_of(s).ranks[0].weight_bytes;
    plait_model_destroy(unsplit);

    test_network_check(&s->network, s->model, 16);
    plait_stats before = stats_of(s);
    test_network_check(&s->network, s->model, 16);
    plait_stats after = stats_of(s);
    assert_int_equal(after.invalidations, before.invalidations);
    assert_int_equal(after.rank_count, s->is_split ? strtol(s->ranks, NULL, 10) : 1);
    for (int32_t i = 0; i < after.rank_count; i++) {
        assert_true(after.ranks[i].kernels_run > before.ranks[i].kernels_run);
        if (strcmp(s->strategy, "tensor") == 0) {
            assert_in_range(after.ranks[i].weight_bytes, 1, whole_bytes - 1);
            assert_true(after.ranks[i].bytes_sent > before.ranks[i].bytes_sent);
        }
    }
}

static void results_follow_a_changed_weight(void **state) {
    suite *s = *state;
    test_network_check(&s->network, s->model, 16);
    for (int32_t i = 0; i < s->network.weight_count; i++) {
        int64_t invalidations = stats_of(s).invalidations;
        overwrite(s, i, 50 + (uint32_t)i);
        set_weight(s, s->model, i, (uint64_t)i + 1, 2);
        test_network_check(&s->network, s->model, 16);
        assert_in_range(stats_of(s).invalidations - invalidations, s->is_split, 1);
    }
}

static void a_weight_that_only_moved_or_was_rewritten_stays(void **state) {
    suite *s = *state;
    test_network_check(&s->network, s->model, 16);
    int64_t invalidations = stats_of(s).invalidations;
    for (int32_t i = 0; i < s->network.weight_count; i++) {
        plait_span old = plait_tensor_span(&s->network.weights[i]);
        s->network.weights[i].data = plait_arena_copy(s->f->arena, old.data, old.bytes);
        memset((void *)old.data, 0, old.bytes);
        set_weight(s, s->model, i, (uint64_t)i + 1, 1 + (uint64_t)i % 2);
    }
    test_network_check(&s->network, s->model, 16);
    assert_int_equal(stats_of(s).invalidations, invalidations);
}

static void an_unwatched_weight_is_followed_without_a_word(void **state) {
    suite *s = *state;
    for (int32_t i = 0; i < s->network.weight_count; i++)
        set_weight(s, s->model, i, (uint64_t)i + 1, PLAIT_EPOCH_UNWATCHED);
    for (uint32_t round = 0; round < 6; round++) {
        test_network_check(&s->network, s->model, 16);
        overwrite(s, (int32_t)round % s->network.weight_count, 60 + round);
    }
}

static void models_share_copies_until_the_last_is_destroyed(void **state) {
    suite *s = *state;
    test_network_check(&s->network, s->model, 16);
    int64_t bytes = held_bytes(s);
    plait_model *other = test_network_create(&s->network, s->runtime, s->ranks, s->strategy);
    test_network_check(&s->network, other, 16);
    assert_int_equal(held_bytes(s), bytes);

    /* Only the other model runs while the weight is away from its first value. */
    overwrite(s, NETWORK_UP, 70);
    set_weight(s, other, NETWORK_UP, NETWORK_UP + 1, 2);
    test_network_check(&s->network, other, 16);
    overwrite(s, NETWORK_UP, 2);
    set_weight(s, s->model, NETWORK_UP, NETWORK_UP + 1, 3);
    test_network_check(&s->network, s->model, 16);

    plait_model_destroy(s->model);
    s->model = NULL;
    assert_int_equal(held_bytes(s), bytes);
    plait_model_destroy(other);
    assert_int_equal(held_bytes(s), 0);
}

static void a_forgotten_weight_is_freed_and_must_be_set_again(void **state) {
    suite *s = *state;
    test_network_check(&s->network, s->model, 16);
    int64_t bytes = held_bytes(s);
    plait_tensor first = s->network.weights[NETWORK_UP];
    s->network.weights[NETWORK_UP] = test_matrix(s->f, NETWORK_WIDTH, NETWORK_HIDDEN, 80);
    set_weight(s, s->model, NETWORK_UP, 99, 1);
    test_network_check(&s->network, s->model, 16);
    assert_true(held_bytes(s) > bytes || !s->is_split);

    plait_runtime_forget_weight(s->runtime, 99);
    assert_int_equal(held_bytes(s), bytes);
    plait_tensor ids = test_ids(s->f, 16);
    plait_tensor y;
    assert_fails(test_network_run(&s->network, s->model, &ids, &y), &s->f->error, PLAIT_INVALID,
                 "up is not set");
    s->network.weights[NETWORK_UP] = first;
    set_weight(s, s->model, NETWORK_UP, NETWORK_UP + 1, 1);
    test_network_check(&s->network, s->model, 16);
}

static plait_tensor column_major(const suite *s, const plait_tensor *matrix) {
    plait_tensor copy = test_matrix(s->f, matrix->shape[0], matrix->shape[1], 0);
    copy.strides[0] = 1;
    copy.strides[1] = matrix->shape[0];
    plait_tensor_copy(&copy, matrix);
    return copy;
}

static void tensors_may_have_any_strides(void **state) {
    suite *s = *state;
    for (int32_t i = 0; i < s->network.weight_count; i++) {
        s->network.weights[i] = column_major(s, &s->network.weights[i]);
        set_weight(s, s->model, i, 20 + (uint64_t)i, 1);
    }
    plait_tensor ids = test_ids(s->f, 18);
    ids = (plait_tensor){(int64_t *)ids.data + 17, PLAIT_I64, 1, {9}, {-2}};
    plait_tensor expected = test_network_reference(&s->network, &ids);
    plait_tensor y = test_matrix(s->f, 9, NETWORK_WIDTH, 0);
    y = column_major(s, &y);
    assert_ok(plait_model_run(s->model, &(plait_arguments){&ids, 1, NULL, 0}, &y, &s->f->error),
              &s->f->error);
    test_assert_close(&y, &expected);
}

static void a_file_carries_its_weights(void **state) {
    suite *s = *state;
    s->network.weights[NETWORK_DOWN] = column_major(s, &s->network.weights[NETWORK_DOWN]);
    const plait_setting settings[] = {{"ranks", s->ranks}, {"strategy", s->strategy}};
    plait_model *loaded;
    assert_ok(plait_model_load(s->runtime, test_network_save(&s->network), settings, 2, &loaded,
                               &s->f->error),
              &s->f->error);
    const plait_model_info *info = plait_model_describe(loaded);
    assert_true(info->input_count == 1 && info->weight_count == 3 && info->output_count == 1);
    assert_string_equal(info->inputs[0].name, "ids");
    assert_true(info->outputs[0].shape[0] == -1 && info->outputs[0].shape[1] == NETWORK_WIDTH);
    assert_memory_equal(info->signature, "<bytes>", info->signature_bytes);
    test_network_check(&s->network, loaded, 16);
    plait_model_destroy(loaded);
}

/* Under the data strategy only the last rank meets the bad id. */
static void a_failed_check_commits_nothing_and_leaves_the_job_usable(void **state) {
    suite *s = *state;
    test_network network = test_network_make(s->f, true);
    plait_model *model = test_network_create(&network, s->runtime, s->ranks, s->strategy);
    plait_tensor inputs[] = {test_ids(s->f, 9), test_matrix(s->f, 9, NETWORK_WIDTH, 5)};
    plait_tensor total = test_matrix(s->f, 9, NETWORK_WIDTH, 5);
    plait_tensor y = test_network_reference(&network, &inputs[0]);
    plait_arguments arguments = {inputs, 2, NULL, 0};
    plait_tensor outputs[2];
    assert_ok(plait_model_shape_outputs(model, &arguments, outputs, &s->f->error), &s->f->error);
    assert_true(outputs[0].strides[0] == 1 && outputs[0].strides[1] == 9);
    float count = 0;
    outputs[0].data = test_matrix(s->f, 9, NETWORK_WIDTH, 0).data;
    outputs[1].data = &count;
    int64_t *last_id = (int64_t *)inputs[0].data + 8;
    for (int calls = 1; calls <= 2; calls++) {
        *last_id += NETWORK_WORDS;
        assert_fails(plait_model_run(model, &arguments, outputs, &s->f->error), &s->f->error,
                     PLAIT_CHECK, s->is_split ? "rank " : "");
        test_assert_close(&inputs[1], &total);
        int64_t pid = stats_of(s).ranks[0].pid;

        *last_id -= NETWORK_WORDS;
        assert_ok(plait_model_run(model, &arguments, outputs, &s->f->error), &s->f->error);
        for (int i = 0; i < 9 * NETWORK_WIDTH; i++)
            ((float *)total.data)[i] += ((float *)y.data)[i];
        test_assert_close(&outputs[0], &y);
        test_assert_close(&inputs[1], &total);
        assert_true(count == (float)calls);
        assert_int_equal(stats_of(s).ranks[0].pid, pid);
    }
    plait_model_destroy(model);
}

static void wrong_arguments_are_refused(void **state) {
    suite *s = *state;
    plait_error *error = &s->f->error;
    plait_tensor ids = test_ids(s->f, 4);
    plait_tensor y = test_matrix(s->f, 5, NETWORK_WIDTH, 0);
    plait_arguments arguments = {&ids, 1, NULL, 0};
    assert_fails(plait_model_run(s->model, &arguments, &y, error), error, PLAIT_INVALID, "size 5");
    ids.data = NULL;
    assert_fails(plait_model_run(s->model, &arguments, &y, error), error, PLAIT_INVALID, "NULL");
    ids.dtype = PLAIT_I32;
    assert_fails(plait_model_run(s->model, &arguments, &y, error), error, PLAIT_INVALID, "int32");
    assert_fails(plait_model_set_weight(s->model, 0, &y, 1, 1, error), error, PLAIT_INVALID,
                 "table");
    assert_fails(plait_model_set_weight(s->model, 3, &y, 1, 1, error), error, PLAIT_INVALID,
                 "3 weights");
    test_network_check(&s->network, s->model, 5);
}

typedef struct caller {
    plait_model *model;
    plait_tensor ids, y;
    plait_status status;
    plait_error error;
} caller;

static void *call_often(void *argument) {
    caller *c = argument;
    for (int i = 0; i < 20 && c->status == PLAIT_OK; i++)
        c->status =
            plait_model_run(c->model, &(plait_arguments){&c->ids, 1, NULL, 0}, &c->y, &c->error);
    return NULL;
}

static void threads_may_call_at_once(void **state) {
    suite *s = *state;
    enum { THREADS = 3 };
    caller callers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        int64_t count = 1 + 15 * i;
        callers[i] = (caller){.model = s->model,
                              .ids = test_ids(s->f, count),
                              .y = test_matrix(s->f, count, NETWORK_WIDTH, 0)};
        assert_int_equal(pthread_create(&threads[i], NULL, call_often, &callers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_ok(callers[i].status, &callers[i].error);
        plait_tensor expected = test_network_reference(&s->network, &callers[i].ids);
        test_assert_close(&callers[i].y, &expected);
    }
}

#define TEST(name) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, &s)

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    suite s = {.runtime = plait_runtime_create(argc > 3 ? argv[3] : PLAIT_COMMAND),
               .ranks = argv[1],
               .strategy = argv[2],
               .is_split = strcmp(argv[2], "auto") != 0};
    const struct CMUnitTest tests[] = {
        TEST(every_size_is_right_with_a_bounded_number_of_plans),
        TEST(every_rank_works_and_holds_only_its_part),
        TEST(results_follow_a_changed_weight),
        TEST(a_weight_that_only_moved_or_was_rewritten_stays),
        TEST(an_unwatched_weight_is_followed_without_a_word),
        TEST(models_share_copies_until_the_last_is_destroyed),
        TEST(a_forgotten_weight_is_freed_and_must_be_set_again),
        TEST(tensors_may_have_any_strides),
        TEST(a_file_carries_its_weights),
        TEST(a_failed_check_commits_nothing_and_leaves_the_job_usable),
        TEST(wrong_arguments_are_refused),
        TEST(threads_may_call_at_once),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    plait_runtime_destroy(s.runtime);
    return failed;
}
