/* What the scheduler makes of graphs whose best split is known. */
#include "tests/harness/harness.h"

#include <string.h>

static test_case start(void **state, int32_t rank_count, plait_strategy strategy) {
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.rank_count = rank_count;
    c.strategy = strategy;
    c.tolerance = 1e-5;
    c.scale = 0.125;
    return c;
}

static int32_t count_steps(const plait_program *program, plait_step_kind kind) {
    int32_t count = 0;
    for (int32_t i = 0; i < program->main.step_count; i++)
        count += program->main.steps[i].kind == kind;
    return count;
}

/* The bytes of weights that a rank is sent. */
static int64_t count_weight_bytes(test_case *c, const plait_program *program) {
    int64_t *values = PLAIT_NEW(c->arena, int64_t, program->formula_count), bytes = 0;
    assert_ok(plait_program_evaluate(program, c->symbols, values, &c->error), &c->error);
    for (int32_t r = 0; r < program->recipe_count; r++)
        for (int32_t i = 0; i < program->recipes[r].routine.input_count; i++)
            bytes += values[program->recipes[r].routine.inputs[i].bytes];
    return bytes;
}

static plait_value linear(test_case *c, plait_value x, int64_t outputs) {
    plait_size inputs = x->shape.at[2];
    plait_shape flat = {2, {plait_size_product(c->graph->sizes, x->shape.at, 2), inputs}},
                result = x->shape;
    result.at[2] = test_size(c, outputs);
    plait_value y = plait_build_matmul(c->graph, test_reshape(c, x, flat),
                                       WEIGHT(c, inputs->constant, outputs));
    return test_reshape(c, test_binary(c, PLAIT_FN_ADD, y, WEIGHT(c, outputs)), result);
}

enum { HEADS = 6, HEAD_WIDTH = 16, WIDTH = HEADS * HEAD_WIDTH, HIDDEN = 4 * WIDTH };
enum { BLOCK_WEIGHTS = 4 * WIDTH * WIDTH + 2 * WIDTH * HIDDEN };

/* With one matmul for queries, keys and values. */
static plait_value transformer_block(test_case *c, plait_value x) {
    static const int32_t swap[] = {0, 2, 1, 3};
    plait_graph *graph = c->graph;
    plait_value joined = linear(c, test_layer_norm(c, x), (int64_t)3 * WIDTH), heads[3];
    for (int64_t i = 0; i < 3; i++) {
        plait_value part =
            plait_build_slice(graph, joined, 2, test_size(c, i * WIDTH), test_size(c, WIDTH), 1);
        heads[i] = plait_build_permute(
            graph, test_reshape(c, part, SHAPE(c, S0, S1, HEADS, HEAD_WIDTH)), swap);
    }
    plait_value mixed =
        plait_build_attention(graph, heads[0], heads[1], heads[2], NULL, 0.05, true);
    mixed = test_reshape(c, plait_build_permute(graph, mixed, swap), x->shape);
    x = test_binary(c, PLAIT_FN_ADD, x, linear(c, mixed, WIDTH));
    plait_value hidden =
        plait_build_unary(graph, PLAIT_FN_TANH, linear(c, test_layer_norm(c, x), HIDDEN));
    return test_layer_norm(c, test_binary(c, PLAIT_FN_ADD, x, linear(c, hidden, WIDTH)));
}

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

static void a_memory_limit_splits_the_weights_or_says_what_is_needed(void **state) {
    test_case c = start(state, 4, PLAIT_STRATEGY_AUTO);
    test_output(&c, linear(&c, INPUT(&c, 1, 1, 256), 256));
    c.memory_limit_bytes = 200000;
    plait_plan *plan = test_plan(&c);
    assert_non_null(strstr(plan->summary, "tensor split"));
    test_compare(&c, plan);
    plait_plan_destroy(plan);
    c.memory_limit_bytes = 1000;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_INVALID, "memory_limit is 1000");
}

static void a_strategy_that_cannot_apply_is_an_error(void **state) {
    test_case c = start(state, 2, PLAIT_STRATEGY_TENSOR);
    plait_value x = test_source(&c, PLAIT_ROLE_INPUT, PLAIT_F32, (plait_shape){0});
    test_output(&c, plait_build_unary(c.graph, PLAIT_FN_NEG, x));
    plait_plan *plan;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_UNSPLITTABLE, "tensor cannot apply");
    c.strategy = PLAIT_STRATEGY_DATA;
    assert_fails(test_try_plan(&c, &plan), &c.error, PLAIT_UNSPLITTABLE, "data cannot apply");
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
        TEST_WITH_FIXTURE(a_rank_whose_first_share_is_empty_gets_the_same_kernels),
        TEST_WITH_FIXTURE(a_last_matmul_does_not_block_the_hidden_axis),
        TEST_WITH_FIXTURE(statistics_over_a_split_batch_are_the_whole_batchs),
        TEST_WITH_FIXTURE(a_partial_sum_is_reduced_before_what_is_not_linear),
        TEST_WITH_FIXTURE(auto_keeps_a_tiny_graph_in_process_and_splits_a_large_one),
        TEST_WITH_FIXTURE(a_memory_limit_splits_the_weights_or_says_what_is_needed),
        TEST_WITH_FIXTURE(a_strategy_that_cannot_apply_is_an_error),
        TEST_WITH_FIXTURE(temporaries_share_memory_once_they_are_dead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
