/* What becomes one kernel, and what generated code computes. */
#include "kernels/isa.h"
#include "tests/harness/harness.h"

#include <math.h>

static test_case start(void **state) {
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.tolerance = 1e-6;
    return c;
}

static plait_value relu(test_case *c, plait_value x) {
    return test_binary(c, PLAIT_FN_MAX, x, plait_build_real(c->graph, PLAIT_F32, 0));
}

static void a_layer_norm_is_one_kernel(void **state) {
    test_case c = start(state);
    plait_value sum = test_binary(&c, PLAIT_FN_ADD, INPUT(&c, S0, 3, S1), INPUT(&c, S0, 3, S1));
    test_output(&c, test_layer_norm(&c, sum));
    assert_int_equal(test_check(&c), 1);
}

static void a_kernel_also_stores_what_it_computes_on_the_way(void **state) {
    test_case c = start(state);
    plait_value x = INPUT(&c, S0, 3, S1);
    plait_value total = plait_build_reduce(c.graph, PLAIT_FN_ADD, x, 1U << 2);
    plait_value centred = test_binary(&c, PLAIT_FN_SUB, x, total);
    test_output(&c, total);
    test_output(&c, centred);
    test_output(&c, relu(&c, centred));
    assert_int_equal(test_check(&c), 1);
}

static void a_scan_shares_its_loop_with_its_users(void **state) {
    for (int32_t dim = 0; dim < 2; dim++) {
        test_case c = start(state);
        test_output(&c, relu(&c, plait_build_scan(c.graph, PLAIT_FN_ADD,
                                                  relu(&c, INPUT(&c, S0, S1)), dim)));
        assert_int_equal(test_check(&c), 1);
    }
}

static void a_loop_packs_its_weight_once(void **state) {
    test_case c = start(state);
    c.scale = 0.125;
    plait_value step = plait_build_step(c.graph, test_size(&c, S0)), history;
    plait_value carry = plait_build_carry(c.graph, step, INPUT(&c, S1, 20));
    plait_value next = relu(&c, plait_build_matmul(c.graph, carry, WEIGHT(&c, 20, 20)));
    plait_build_loop(c.graph, &carry, &next, 1, &history);
    test_output(&c, history);
    plait_plan *plan = test_plan(&c);
    assert_int_equal(plan->programs[0].recipe_count, 1);
    assert_int_equal(plan->programs[0].main.steps[1].loop_steps, 1);
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void large_changes_of_layout_keep_their_ragged_edges(void **state) {
    test_case c = start(state);
    test_output(&c, plait_build_permute(c.graph, INPUT(&c, 2, 528, 499), (int32_t[]){0, 2, 1}));
    test_output(&c,
                plait_build_permute(c.graph, relu(&c, INPUT(&c, 1001, 530)), (int32_t[]){1, 0}));
    assert_int_equal(test_check(&c), 2);
}

static void long_columns_fold_in_any_layout(void **state) {
    static const int32_t orders[][PLAIT_MAX_DIMS] = {{0, 1, 2, 3}, {0, 3, 1, 2}, {3, 2, 1, 0}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(orders); i++) {
        test_case c = start(state);
        c.tolerance = 0;
        plait_value x = plait_build_permute(c.graph, INPUT(&c, 3, 37, 61, 41), orders[i]);
        for (uint32_t reduced = 1; reduced < 15; reduced += 3)
            test_output(&c, plait_build_reduce(c.graph, PLAIT_FN_ADD, x, reduced));
        test_check(&c);
    }
}

static void a_softmax_over_any_dimension_is_one_kernel(void **state) {
    for (int32_t dim = 0; dim < 3; dim++) {
        test_case c = start(state);
        plait_value x = INPUT(&c, 3, S0, S1);
        x = test_binary(&c, PLAIT_FN_SUB, x,
                        plait_build_reduce(c.graph, PLAIT_FN_MAX, x, 1U << dim));
        x = plait_build_unary(c.graph, PLAIT_FN_EXP, x);
        test_output(&c, test_binary(&c, PLAIT_FN_DIV, x,
                                    plait_build_reduce(c.graph, PLAIT_FN_ADD, x, 1U << dim)));
        assert_int_equal(test_check(&c), 1);
    }
}

static void a_residual_block_is_its_convolutions_and_one_change_of_layout(void **state) {
    test_case c = start(state);
    plait_conv_geometry same = {1, {1, 1}, {1, 1}, {1, 1}};
    plait_value x = INPUT(&c, S0, 12, 6, 7), y = x;
    for (int32_t layer = 0; layer < 2; layer++) {
        y = plait_build_conv(c.graph, relu(&c, y), WEIGHT(&c, 12, 12, 3, 3), &same);
        plait_value scale = plait_build_unary(c.graph, PLAIT_FN_EXP, WEIGHT(&c, 12, 1, 1));
        y = test_binary(&c, PLAIT_FN_ADD, test_binary(&c, PLAIT_FN_MUL, y, scale),
                        WEIGHT(&c, 12, 1, 1));
    }
    test_output(&c, relu(&c, test_binary(&c, PLAIT_FN_ADD, y, x)));
    assert_int_equal(test_check(&c), 3);
}

static void a_product_that_meets_its_own_transpose_is_stored_first(void **state) {
    test_case c = start(state);
    plait_value square = plait_build_matmul(c.graph, INPUT(&c, 20, 3), WEIGHT(&c, 3, 20));
    test_output(&c, test_binary(&c, PLAIT_FN_SUB, square,
                                plait_build_permute(c.graph, square, (int32_t[]){1, 0})));
    assert_int_equal(test_check(&c), 2);
}

static void equal_kernels_compile_once(void **state) {
    test_case c = start(state);
    plait_value x = INPUT(&c, S0, 8);
    for (int32_t layer = 0; layer < 6; layer++)
        x = relu(&c, plait_build_matmul(c.graph, x, WEIGHT(&c, 8, 8)));
    test_output(&c, x);
    plait_plan *plan = test_plan(&c);
    assert_int_equal(plan->programs[0].main.step_count, 6);
    /* Packing, the layer, and the nest that drives it. */
    assert_int_equal(plan->programs[0].kernel_count, 3);
    plait_plan_destroy(plan);
}

static void kernels_that_differ_only_in_large_numbers_share_a_function(void **state) {
    enum { COUNT = 9 };
    test_case c = start(state);
    for (int64_t i = 0; i < COUNT; i++) {
        plait_value x = INPUT(&c, 20 + i, 260 + 16 * i);
        test_output(&c, relu(&c, plait_build_matmul(c.graph, x, WEIGHT(&c, 260 + 16 * i, 128))));
    }
    plait_plan *plan = test_plan(&c);
    const plait_program *program = &plan->programs[0];
    const plait_kernel *first = &program->kernels[program->main.steps[0].kernel];
    assert_int_equal(program->main.step_count, COUNT);
    for (int32_t i = 1; i < COUNT; i++) {
        const plait_kernel *other = &program->kernels[program->main.steps[i].kernel];
        assert_ptr_not_equal(other, first);
        assert_string_equal(other->symbol, first->symbol);
    }
    test_compare(&c, plan);
    plait_plan_destroy(plan);
}

static void a_large_fold_goes_in_two_stages_at_any_size(void **state) {
    static const int64_t sizes[][2] = {{700, 401}, {3, 2}, {16, 1}};
    for (uint32_t reduced = 1; reduced <= 3; reduced += 2) {
        test_case c = start(state);
        c.tolerance = 0;
        plait_value x = INPUT(&c, S0, S1);
        test_output(&c, plait_build_reduce(c.graph, PLAIT_FN_ADD, x, reduced));
        x = test_binary(&c, PLAIT_FN_SUB, plait_build_cast(c.graph, x, PLAIT_I32),
                        plait_build_integer(c.graph, PLAIT_I32, 9));
        test_output(&c, plait_build_reduce(c.graph, PLAIT_FN_MAX, x, reduced));
        plait_plan *plan = NULL;
        for (int32_t i = 0; i < PLAIT_COUNT_OF(sizes); i++) {
            c.symbols[0] = sizes[i][0];
            c.symbols[1] = sizes[i][1];
            plan = plan ? plan : test_plan(&c);
            assert_int_equal(plan->programs[0].main.step_count, reduced == 1 ? 6 : 4);
            test_compare(&c, plan);
        }
        plait_plan_destroy(plan);
    }
}

static test_array *run(test_case *c, const test_array *sources, const char **failed) {
    plait_plan *plan = test_plan(c);
    test_array *outputs = test_simulate(plan, c->graph, sources, c->symbols, 2, c->arena, failed);
    plait_plan_destroy(plan);
    return outputs;
}

static void a_failed_check_names_its_value_and_reads_nothing_outside(void **state) {
    test_case c = start(state);
    plait_value table = INPUT(&c, 4),
                index = test_source(&c, PLAIT_ROLE_INPUT, PLAIT_I64, SHAPE(&c, S1));
    test_output(&c, plait_build_gather(c.graph, table, (int32_t[]){-1}, &index, 1));
    plait_build_check(
        c.graph, test_binary(&c, PLAIT_FN_LT, index, plait_build_integer(c.graph, PLAIT_I64, 4)),
        index, "bad index");
    test_array sources[] = {test_array_make(c.arena, &table->shape, c.symbols),
                            test_array_make(c.arena, &index->shape, c.symbols)};
    sources[1].at[17] = 1e12;
    const char *failed;
    run(&c, sources, &failed);
    assert_string_equal(failed, "bad index: 1000000000000");
}

/* The published answer of Threefry-2x32-20 for a key and a counter of zero, in halves. */
static void random_bits_are_threefry(void **state) {
    test_case c = start(state);
    plait_value zero = plait_build_iota(c.graph, test_size(&c, 1));
    plait_value bits = plait_build_binary(c.graph, PLAIT_FN_RANDOM, zero, zero);
    plait_value high =
        test_binary(&c, PLAIT_FN_SHR, bits, plait_build_integer(c.graph, PLAIT_I64, 32));
    test_output(&c, plait_build_cast(c.graph, bits, PLAIT_I32));
    test_output(&c, plait_build_cast(c.graph, high, PLAIT_I32));
    const char *failed;
    const test_array *halves = run(&c, NULL, &failed);
    assert_int_equal((uint32_t)(int32_t)halves[0].at[0], 0x6b200159);
    assert_int_equal((uint32_t)(int32_t)halves[1].at[0], 0x99ba4efe);
}

static void a_long_sum_stays_accurate(void **state) {
    test_case c = start(state);
    plait_value term = plait_build_real(c.graph, PLAIT_F32, 0.1);
    plait_shape many = SHAPE(&c, 1 << 27);
    test_output(&c, plait_build_reduce(c.graph, PLAIT_FN_ADD,
                                       plait_build_broadcast(c.graph, term, &many), 1));
    const char *failed;
    assert_true(fabs(run(&c, NULL, &failed)->at[0] / (1 << 27) - 0.1) < 1e-7);
}

static void assert_within_4_ulp(plait_function function, double x, double found) {
    float exact = (float)test_apply(function, x, 1.5);
    double ulp = nextafterf(fabsf(exact), INFINITY) - fabsf(exact);
    if (isnan(exact) ? !isnan(found) : found != exact && !(fabs(found - exact) <= 4 * ulp))
        fail_msg("%s(%.9g) is %.9g, not %.9g", plait_functions[function].name, x, found, exact);
}

static void float_functions_are_within_4_ulp_everywhere(void **state) {
    static const double special[] = {0,     INFINITY, -INFINITY, NAN,   88.7, 88.8,
                                     -87.5, -103,     -105,      1e-40, 3e38, 2.5};
    for (int32_t isa = test_best_isa(); isa < plait_isa_count; isa++) {
        test_case c = start(state);
        c.isa = isa;
        plait_value x = INPUT(&c, 40001), other = plait_build_real(c.graph, PLAIT_F32, 1.5);
        for (plait_function f = PLAIT_FN_FLOOR; f < PLAIT_FIRST_SPECIAL_FUNCTION; f++)
            test_output(&c, plait_functions[f].operands == 1 ? plait_build_unary(c.graph, f, x)
                                                             : test_binary(&c, f, x, other));
        test_array values = test_array_make(c.arena, &x->shape, c.symbols);
        for (int32_t i = 0; i < values.count; i++) {
            double spread =
                ldexp((double)test_random(&c, -100000, 100000) / 1e5, (int)test_random(&c, -12, 7));
            values.at[i] = (float)(i < PLAIT_COUNT_OF(special) ? special[i] : spread);
        }
        const char *failed;
        const test_array *found = run(&c, &values, &failed);
        for (plait_function f = PLAIT_FN_FLOOR; f < PLAIT_FIRST_SPECIAL_FUNCTION; f++)
            for (int32_t i = 0; i < values.count; i++)
                assert_within_4_ulp(f, values.at[i], found[f - PLAIT_FN_FLOOR].at[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_layer_norm_is_one_kernel),
        TEST_WITH_FIXTURE(a_softmax_over_any_dimension_is_one_kernel),
        TEST_WITH_FIXTURE(a_residual_block_is_its_convolutions_and_one_change_of_layout),
        TEST_WITH_FIXTURE(a_product_that_meets_its_own_transpose_is_stored_first),
        TEST_WITH_FIXTURE(equal_kernels_compile_once),
        TEST_WITH_FIXTURE(kernels_that_differ_only_in_large_numbers_share_a_function),
        TEST_WITH_FIXTURE(a_large_fold_goes_in_two_stages_at_any_size),
        TEST_WITH_FIXTURE(a_failed_check_names_its_value_and_reads_nothing_outside),
        TEST_WITH_FIXTURE(a_long_sum_stays_accurate),
        TEST_WITH_FIXTURE(a_kernel_also_stores_what_it_computes_on_the_way),
        TEST_WITH_FIXTURE(a_scan_shares_its_loop_with_its_users),
        TEST_WITH_FIXTURE(a_loop_packs_its_weight_once),
        TEST_WITH_FIXTURE(large_changes_of_layout_keep_their_ragged_edges),
        TEST_WITH_FIXTURE(long_columns_fold_in_any_layout),
        TEST_WITH_FIXTURE(random_bits_are_threefry),
        TEST_WITH_FIXTURE(float_functions_are_within_4_ulp_everywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
