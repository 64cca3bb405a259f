/* Which mesh the search takes, and what its plan asks of each rank. Large graphs are only planned.
 */
#include "graph/program_codec.h"
#include "tests/scheduler/layers.h"

#include <stdlib.h>
#include <string.h>

static plait_plan *plan_transformer(test_case *c, int64_t batch, int64_t length, int64_t width,
                                    int32_t blocks) {
    plait_value x = INPUT(c, batch, length, width);
    for (int32_t i = 0; i < blocks; i++)
        x = transformer_block(c, x);
    test_output(c, x);
    c->skips_compiler = true;
    return test_plan(c);
}

static void auto_finds_the_two_allreduce_block_for_one_token(void **state) {
    test_case c = start(state, 4, PLAIT_STRATEGY_AUTO);
    plait_plan *plan = plan_transformer(&c, 1, 1, 1024, 3);
    assert_string_equal(plan->forecast.name, "tensor split");
    for (int32_t r = 0; r < 4; r++) {
        assert_int_equal(count_steps(&plan->programs[r], PLAIT_STEP_ALL_REDUCE), 6);
        assert_int_equal(plan->usages[r].transfers, 6);
    }
    assert_true(plan->forecast.compute_seconds < plan->forecast.seconds);
    assert_true(plan->alternative_count > 2);
    for (int32_t i = 0; i < plan->alternative_count; i++)
        assert_true(plan->alternatives[i].seconds > plan->forecast.seconds);
    plait_plan_destroy(plan);
}

static void one_long_sequence_is_split_along_its_length(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_AUTO);
    c.symbols[1] = 4096;
    test_output(&c, perceptron(&c, INPUT(&c, 1, S1, 128), 8));
    plait_plan *plan = test_plan(&c);
    assert_string_equal(plan->forecast.name, "sequence split");
    assert_int_equal(plan->usages[0].transfers, 0);
    c.symbols[1] = 2;
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void tensors_are_split_within_hosts_and_data_between_them(void **state) {
    test_case c = start(state, 8, PLAIT_STRATEGY_AUTO);
    c.ranks_on_a_host = 4;
    plait_plan *plan = plan_transformer(&c, 64, 1, 1024, 4);
    assert_memory_equal(&plan->forecast.mesh, (&(plait_mesh){1, {2, 1, 4}, 1}), sizeof(plait_mesh));
    const plait_routine *main = &plan->programs[5].main;
    for (int32_t i = 0; i < main->step_count; i++)
        if (main->steps[i].kind != PLAIT_STEP_KERNEL)
            assert_memory_equal(&main->steps[i].group, (&(plait_group){4, 1, 4}),
                                sizeof(plait_group));
    plait_plan_destroy(plan);
}

static void ranks_behind_a_slow_link_are_left_idle(void **state) {
    test_case c = start(state, 8, PLAIT_STRATEGY_AUTO);
    c.ranks_on_a_host = 4;
    plait_plan *plan = plan_transformer(&c, 1, 1, 512, 12);
    assert_int_equal(plan->forecast.rank_count, 4);
    assert_int_equal(plan->program_count, 8);
    assert_int_equal(plan->programs[4].main.step_count + plan->programs[7].recipe_count, 0);
    plait_plan_destroy(plan);
}

static int64_t count_rows(test_case *c, const plait_program *program) {
    int64_t *values = PLAIT_NEW(c->arena, int64_t, program->formula_count);
    assert_ok(plait_program_evaluate(program, c->symbols, values, &c->error), &c->error);
    return values[program->main.outputs[0].shape[0]];
}

static void a_slower_rank_gets_less_work(void **state) {
    for (plait_strategy how = PLAIT_STRATEGY_DATA; how <= PLAIT_STRATEGY_PIPELINE; how++) {
        test_case c = start(state, 2, how);
        c.slow_ranks = 1;
        c.symbols[0] = 100;
        c.skips_compiler = true;
        test_output(&c, perceptron(&c, INPUT(&c, S0, 64, 256), 12));
        plait_plan *plan = test_plan(&c);
        int64_t work[2];
        for (int32_t r = 0; r < 2; r++)
            work[r] = (how == PLAIT_STRATEGY_DATA ? count_rows
                                                  : count_weight_bytes)(&c, &plan->programs[r]);
        assert_in_range(100 * work[0] / (work[0] + work[1]), 31, 39);
        plait_plan_destroy(plan);
    }
}

/* Whether a kernel comes between the start of a transfer of this kind and its end. */
static bool overlaps_kernels(const plait_routine *main, plait_step_kind kind) {
    for (const plait_step *step = main->steps; step < main->steps + main->step_count; step++)
        for (const plait_step *next = step + 1;
             step->kind == kind &&
             (next->kind != PLAIT_STEP_AWAIT || next->buffers[0] != step->buffers[0]);
             next++)
            if (next->kind == PLAIT_STEP_KERNEL)
                return true;
    return false;
}

static void a_pipeline_sends_micro_batches_while_it_computes(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_PIPELINE);
    c.symbols[0] = 64;
    plait_value first = perceptron(&c, INPUT(&c, S0, S1, 64), 1);
    test_output(&c, test_binary(&c, PLAIT_FN_ADD, perceptron(&c, first, 5), first));
    plait_plan *plan = test_plan(&c);
    int32_t batches = plan->forecast.mesh.micro_batches;
    assert_true(batches >= 3);
    /* The first layer's result goes through the middle stage too. */
    assert_int_equal(count_steps(&plan->programs[1], PLAIT_STEP_SEND), 2 * batches);
    assert_true(overlaps_kernels(&plan->programs[1].main, PLAIT_STEP_SEND));
    assert_true(overlaps_kernels(&plan->programs[1].main, PLAIT_STEP_RECEIVE));
    for (int32_t r = 0; r < 3; r++)
        assert_in_range(count_weight_bytes(&c, &plan->programs[r]), 2 * 64 * 64 * 4,
                        2 * 66 * 64 * 4);
    c.symbols[1] = 3;
    for (c.symbols[0] = 0; c.symbols[0] < 30; c.symbols[0] = 3 * c.symbols[0] + 1)
        test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void statistics_of_the_batch_keep_a_pipeline_to_one_micro_batch(void **state) {
    test_case c = start(state, 2, PLAIT_STRATEGY_PIPELINE);
    plait_value x = perceptron(&c, INPUT(&c, 64, 9, 32), 2);
    x = test_binary(&c, PLAIT_FN_SUB, x, plait_build_reduce(c.graph, PLAIT_FN_MAX, x, 1));
    test_output(&c, perceptron(&c, x, 2));
    plait_plan *plan = test_plan(&c);
    assert_int_equal(plan->forecast.mesh.micro_batches, 1);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void many_ranks_share_their_kernels_but_not_their_weights(void **state) {
    test_case c = start(state, 64, PLAIT_STRATEGY_AUTO);
    c.mesh = (plait_mesh){1, {8, 1, 8}, 1};
    plait_plan *plan = plan_transformer(&c, S0, S1, 128, 2);
    const plait_program *one = &plan->programs[1], *beside = &plan->programs[2],
                        *below = &plan->programs[57];
    assert_int_equal(one->main.step_count, below->main.step_count);
    for (int32_t i = 0; i < one->main.step_count; i++)
        assert_int_equal(one->main.steps[i].kernel, below->main.steps[i].kernel);
    int32_t differing = 0;
    for (int32_t i = 0; i < one->recipe_count; i++) {
        assert_memory_equal(&one->recipes[i].key, &below->recipes[i].key, sizeof(plait_hash));
        differing += memcmp(&one->recipes[i].key, &beside->recipes[i].key, sizeof(plait_hash)) != 0;
    }
    /* Of each block's six matrices and six biases, all but the two biases after an all-reduce. */
    assert_int_equal(differing, 2 * 10);
    plait_plan_destroy(plan);
}

static void a_deep_model_with_a_batch_uses_most_of_64_ranks(void **state) {
    test_case c = start(state, 64, PLAIT_STRATEGY_AUTO);
    c.ranks_on_a_host = 8;
    plait_plan *plan = plan_transformer(&c, 12, 250, 1600, 48);
    assert_true(c.graph->node_count > 3000);
    assert_in_range(plan->forecast.rank_count, 48, 64);
    plait_plan_destroy(plan);
}

/* A dimension that is put together from two weights cannot be cut before it is made. */
static void a_share_of_joined_weights_is_still_made_once(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_TENSOR);
    plait_value halves[] = {WEIGHT(&c, 8, 100), WEIGHT(&c, 8, 92)};
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, S0, 8),
                                       plait_build_concat(c.graph, halves, 2, 1)));
    plait_plan *plan = test_plan(&c);
    assert_int_equal(plan->programs[1].main.step_count, 1);
    assert_int_equal(plan->usages[1].weight_bytes, 8 * 64 * 4);
    assert_memory_not_equal(&plan->programs[1].recipes[0].key, &plan->programs[2].recipes[0].key,
                            sizeof(plait_hash));
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void the_same_request_gives_the_same_programs(void **state) {
    plait_span encoded[2];
    for (int32_t i = 0; i < 2; i++) {
        test_case c = start(state, 6, PLAIT_STRATEGY_AUTO);
        c.ranks_on_a_host = 2;
        c.slow_ranks = 3;
        plait_plan *plan = plan_transformer(&c, 5, 33, 480, 2);
        encoded[i] = plait_program_encode(c.arena, &plan->programs[1]);
        plait_plan_destroy(plan);
    }
    assert_int_equal(encoded[0].bytes, encoded[1].bytes);
    assert_memory_equal(encoded[0].data, encoded[1].data, encoded[0].bytes);
}

/* 1 GiB in a table of halves, which cannot be summed, and 384 MiB in blocks. */
static void add_large_model(test_case *c) {
    enum { WORDS = 1 << 19, WIDE = 1024 };
    plait_shape rows = SHAPE(c, 8, 16, WIDE);
    plait_value ids = test_source(c, PLAIT_ROLE_INPUT, PLAIT_I64, SHAPE(c, 8, 16, 1));
    ids = plait_build_broadcast(c->graph, ids, &rows);
    plait_value table = test_source(c, PLAIT_ROLE_WEIGHT, PLAIT_F16, SHAPE(c, WORDS, WIDE));
    plait_value x = plait_build_gather(c->graph, table, (int32_t[]){-1, 2}, &ids, 1);
    x = plait_build_cast(c->graph, x, PLAIT_F32);
    for (int32_t i = 0; i < 8; i++)
        x = transformer_block(c, x);
    test_output(c, x);
    c->skips_compiler = true;
}

static void a_model_larger_than_a_rank_is_spread_over_several(void **state) {
    for (int32_t is_given = 0; is_given < 2; is_given++) {
        test_case c = start(state, 8, PLAIT_STRATEGY_AUTO);
        *(is_given ? &c.memory_limit_bytes : &c.memory_bytes) = 320 << 20;
        add_large_model(&c);
        plait_plan *plan = test_plan(&c);
        for (int32_t r = 0; r < 8; r++)
            assert_in_range(plan->usages[r].peak_bytes, plan->usages[r].weight_bytes, 320 << 20);
        assert_non_null(strstr(plan->summary, "does not fit"));
        plait_plan_destroy(plan);
    }
}

static void a_model_that_cannot_fit_is_refused_with_what_it_needs(void **state) {
    test_case c = start(state, 2, PLAIT_STRATEGY_AUTO);
    c.memory_limit_bytes = 320 << 20;
    add_large_model(&c);
    plait_plan *plan;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_INVALID, "memory_limit is 335544320");
    int64_t bytes = strtoll(strstr(c.error.message, "needs ") + strlen("needs "), NULL, 10);
    long ranks = strtol(strstr(c.error.message, "about ") + strlen("about "), NULL, 10);

    c.memory_limit_bytes = bytes;
    plait_plan_destroy(test_plan(&c));
    c.memory_limit_bytes = 320 << 20;
    c.rank_count = (int32_t)ranks;
    assert_in_range(ranks, 5, 9);
    plait_plan_destroy(test_plan(&c));
}

static void a_small_limit_splits_a_small_layer(void **state) {
    test_case c = start(state, 4, PLAIT_STRATEGY_AUTO);
    test_output(&c, linear(&c, INPUT(&c, 1, 1, 256), 256));
    c.memory_limit_bytes = 200000;
    plait_plan *plan = test_plan(&c);
    assert_string_equal(plan->forecast.name, "tensor split");
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(auto_finds_the_two_allreduce_block_for_one_token),
        TEST_WITH_FIXTURE(one_long_sequence_is_split_along_its_length),
        TEST_WITH_FIXTURE(tensors_are_split_within_hosts_and_data_between_them),
        TEST_WITH_FIXTURE(ranks_behind_a_slow_link_are_left_idle),
        TEST_WITH_FIXTURE(a_slower_rank_gets_less_work),
        TEST_WITH_FIXTURE(a_pipeline_sends_micro_batches_while_it_computes),
        TEST_WITH_FIXTURE(statistics_of_the_batch_keep_a_pipeline_to_one_micro_batch),
        TEST_WITH_FIXTURE(many_ranks_share_their_kernels_but_not_their_weights),
        TEST_WITH_FIXTURE(a_deep_model_with_a_batch_uses_most_of_64_ranks),
        TEST_WITH_FIXTURE(a_share_of_joined_weights_is_still_made_once),
        TEST_WITH_FIXTURE(the_same_request_gives_the_same_programs),
        TEST_WITH_FIXTURE(a_model_larger_than_a_rank_is_spread_over_several),
        TEST_WITH_FIXTURE(a_model_that_cannot_fit_is_refused_with_what_it_needs),
        TEST_WITH_FIXTURE(a_small_limit_splits_a_small_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
