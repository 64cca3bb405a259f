/* What the scheduler makes of graphs whose best split is known. */
#include "tests/scheduler/layers.h"

#include <string.h>

enum { BLOCK_WEIGHTS = 4 * WIDTH * WIDTH + 2 * WIDTH * HIDDEN };

static void tensor_split_finds_the_two_allreduce_block(void **state) {
    for (int32_t ranks = 2; ranks <= 7; ranks += ranks - 1) {
        test_case c = start(state, ranks, PLAIT_STRATEGY_TENSOR);
        test_output(&c, transformer_block(&c, INPUT(&c, S0, S1, WIDTH)));
        plait_plan *plan = test_plan(&c);
        int64_t all_bytes = 0;
        for (int32_t r = 0; r < ranks; r++) {
            assert_int_equal(count_steps(&plan->programs[r], PLAIT_STEP_ALL_REDUCE), 2);
            assert_int_equal(count_steps(&plan->programs[r], PLAIT_STEP_ALL_GATHER), 0);
            all_bytes += count_weight_bytes(&c, &plan->programs[r]);
        }
        assert_in_range(all_bytes, 4 * BLOCK_WEIGHTS, 4 * BLOCK_WEIGHTS * 21 / 20);
        test_compare(&c, plan);
        plait_plan_destroy(plan);
    }
}

static void data_split_needs_no_collective_at_any_batch(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_DATA);
    test_output(&c, transformer_block(&c, INPUT(&c, S0, S1, WIDTH)));
    plait_plan *plan = test_plan(&c);
    for (int32_t r = 0; r < 3; r++)
        assert_int_equal(count_steps(&plan->programs[r], PLAIT_STEP_KERNEL),
                         plan->programs[r].main.step_count);
    for (c.symbols[0] = 0; c.symbols[0] <= 4; c.symbols[0]++)
        test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void a_batch_that_is_not_outermost_passes_through_a_linear_layer(void **state) {
    static const int32_t swap[] = {1, 0, 2};
    test_case c = start(state, 2, PLAIT_STRATEGY_DATA);
    plait_value sequence_first = plait_build_permute(c.graph, INPUT(&c, S0, S1, 8), swap);
    test_output(&c, plait_build_permute(c.graph, linear(&c, sequence_first, 24), swap));
    plait_plan *plan = test_plan(&c);
    assert_int_equal(count_steps(&plan->programs[0], PLAIT_STEP_ALL_GATHER), 0);
    assert_int_equal(plan->programs[1].main.output_count, 1);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

/* Each lookup takes a whole row, so a table with one column can only be cut by rows. */
static void an_embedding_table_is_split_by_rows_or_by_columns(void **state) {
    for (int64_t width = 1; width <= WIDTH; width += WIDTH - 1) {
        test_case c = start(state, 3, PLAIT_STRATEGY_TENSOR);
        plait_shape rows = SHAPE(&c, S0, S1, width);
        plait_value ids = test_source(&c, PLAIT_ROLE_INPUT, PLAIT_I64, SHAPE(&c, S0, S1, 1));
        ids = plait_build_broadcast(c.graph, test_binary(&c, PLAIT_FN_MUL, ids, ids), &rows);
        plait_value table = WEIGHT(&c, 9, width);
        test_output(&c, plait_build_gather(c.graph, table, (int32_t[]){-1, 2}, &ids, 1));
        plait_plan *plan = test_plan(&c);
        assert_int_equal(count_steps(&plan->programs[0], PLAIT_STEP_ALL_REDUCE), width == 1);
        assert_int_equal(count_weight_bytes(&c, &plan->programs[2]), 3 * 4 * width);
        test_compare(&c, plan);
        plait_plan_destroy(plan);
    }
}

static void grouped_convolutions_are_cut_between_groups(void **state) {
    for (int32_t ranks = 2; ranks <= 4; ranks += 2) {
        test_case c = start(state, ranks, PLAIT_STRATEGY_TENSOR);
        plait_conv_geometry plain = {1, {1, 1}, {0}, {1, 1}}, grouped = {3, {1, 1}, {1, 1}, {1, 1}};
        plait_value x = INPUT(&c, S0, 4, 5, 6);
        x = plait_build_conv(c.graph, x, WEIGHT(&c, 12, 4, 1, 1), &plain);
        x = plait_build_conv(c.graph, x, WEIGHT(&c, 24, 4, 3, 3), &grouped);
        test_output(&c, plait_build_conv(c.graph, x, WEIGHT(&c, 4, 24, 1, 1), &plain));
        plait_plan *plan = test_plan(&c);
        assert_int_equal(plan->usages[1].transfers, 1);
        /* One group of the three, and no more than half of the other weights. */
        assert_in_range(count_weight_bytes(&c, &plan->programs[1]), 4 * 288, 4 * (288 + 24 + 48));
        test_compare(&c, plan);
        plait_plan_destroy(plan);
    }
}

static void a_rank_whose_first_share_is_empty_gets_the_same_kernels(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_DATA);
    c.symbols[0] = 2;
    plait_value x = test_layer_norm(&c, INPUT(&c, S0, 40));
    x = plait_build_window(c.graph, x, 1, test_size(&c, 30), test_size(&c, 9), 1, 1);
    test_output(&c, plait_build_reduce(c.graph, PLAIT_FN_MAX, x, 4));
    plait_plan *plan = test_plan(&c);
    for (int32_t r = 0; r < 3; r++)
        assert_int_equal(plan->programs[r].main.step_count, 2);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void a_last_matmul_does_not_block_the_hidden_axis(void **state) {
    test_case c = start(state, 2, PLAIT_STRATEGY_TENSOR);
    plait_value hidden = linear(&c, INPUT(&c, S0, S1, 40), 331);
    test_output(&c, linear(&c, plait_build_unary(c.graph, PLAIT_FN_ABS, hidden), 40));
    plait_plan *plan = test_plan(&c);
    assert_int_equal(count_steps(&plan->programs[1], PLAIT_STEP_ALL_REDUCE), 1);
    assert_in_range(count_weight_bytes(&c, &plan->programs[1]), 4 * 40 * 330, 4 * 40 * 340);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void statistics_over_a_split_batch_are_the_whole_batchs(void **state) {
    for (int64_t rows = 1; rows <= 3; rows += 2) {
        test_case c = start(state, 2, PLAIT_STRATEGY_DATA);
        plait_value x = INPUT(&c, rows, 21);
        plait_value highest = plait_build_reduce(c.graph, PLAIT_FN_MAX, x, 1);
        plait_value centred =
            test_binary(&c, PLAIT_FN_SUB, x, plait_build_reduce(c.graph, PLAIT_FN_ADD, x, 1));
        test_output(&c, test_binary(&c, PLAIT_FN_MUL, centred, highest));
        test_check(&c);
    }
}

static void a_partial_sum_is_reduced_before_what_is_not_linear(void **state) {
    test_case c = start(state, 3, PLAIT_STRATEGY_TENSOR);
    plait_value product = plait_build_matmul(c.graph, INPUT(&c, 1, 50), WEIGHT(&c, 50, 1));
    test_output(&c, plait_build_unary(c.graph, PLAIT_FN_ABS, product));
    plait_plan *plan = test_plan(&c);
    assert_int_equal(count_steps(&plan->programs[2], PLAIT_STEP_ALL_REDUCE), 1);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void auto_keeps_a_tiny_graph_in_process_and_splits_a_large_one(void **state) {
    test_case c = start(state, 4, PLAIT_STRATEGY_AUTO);
    test_output(&c, transformer_block(&c, INPUT(&c, S0, S1, WIDTH)));
    for (c.symbols[0] = 1; c.symbols[0] <= 1000; c.symbols[0] *= 1000) {
        plait_plan *plan = test_plan(&c);
        assert_int_equal(plan->in_process, c.symbols[0] == 1);
        assert_non_null(strstr(plan->summary, plan->in_process ? "in process" : "data split"));
        plait_plan_destroy(plan);
    }
}

static void a_strategy_that_cannot_apply_is_an_error(void **state) {
    test_case c = start(state, 2, PLAIT_STRATEGY_TENSOR);
    plait_value x = test_source(&c, PLAIT_ROLE_INPUT, PLAIT_F32, (plait_shape){0});
    test_output(&c, plait_build_unary(c.graph, PLAIT_FN_NEG, x));
    plait_plan *plan;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_UNSPLITTABLE, "tensor cannot apply");
    c.strategy = PLAIT_STRATEGY_DATA;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_UNSPLITTABLE, "data cannot apply");
    c.strategy = PLAIT_STRATEGY_PIPELINE;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_UNSPLITTABLE, "pipeline cannot apply");
}

static void temporaries_share_memory_once_they_are_dead(void **state) {
    test_case c = start(state, 0, PLAIT_STRATEGY_AUTO);
    plait_value x = INPUT(&c, S0, S1, 64);
    for (int32_t layer = 0; layer < 10; layer++)
        x = linear(&c, x, 64);
    test_output(&c, x);
    plait_plan *plan = test_plan(&c);
    const plait_program *program = &plan->programs[0];
    int64_t *values = PLAIT_NEW(c.arena, int64_t, program->formula_count);
    assert_ok(plait_program_evaluate(program, (int64_t[]){3, 100}, values, &c.error), &c.error);
    int64_t *offsets = PLAIT_NEW(c.arena, int64_t, program->main.buffer_count);
    assert_int_equal(plait_routine_place(&program->main, values, offsets), 2 * 300 * 64 * 4);
    plait_plan_destroy(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(tensor_split_finds_the_two_allreduce_block),
        TEST_WITH_FIXTURE(data_split_needs_no_collective_at_any_batch),
        TEST_WITH_FIXTURE(a_batch_that_is_not_outermost_passes_through_a_linear_layer),
        TEST_WITH_FIXTURE(an_embedding_table_is_split_by_rows_or_by_columns),
        TEST_WITH_FIXTURE(grouped_convolutions_are_cut_between_groups),
        TEST_WITH_FIXTURE(a_rank_whose_first_share_is_empty_gets_the_same_kernels),
        TEST_WITH_FIXTURE(a_last_matmul_does_not_block_the_hidden_axis),
        TEST_WITH_FIXTURE(statistics_over_a_split_batch_are_the_whole_batchs),
        TEST_WITH_FIXTURE(a_partial_sum_is_reduced_before_what_is_not_linear),
        TEST_WITH_FIXTURE(auto_keeps_a_tiny_graph_in_process_and_splits_a_large_one),
        TEST_WITH_FIXTURE(a_strategy_that_cannot_apply_is_an_error),
        TEST_WITH_FIXTURE(temporaries_share_memory_once_they_are_dead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
