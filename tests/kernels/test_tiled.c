/* The hand-written nests around their tile, panel and block sizes, on every instruction set that
 * this CPU runs. */
#include "kernels/isa.h"
#include "tests/harness/harness.h"

#include <math.h>
#include <string.h>

static void on_each_isa(test_case *c, const int64_t (*sizes)[2], int32_t count) {
    for (; c->isa < plait_isa_count; c->isa++) {
        if (c->isa == plait_isa_find("avx512_vnni") && test_best_isa() < c->isa)
            continue; /* The row before it has all its code. */
        plait_plan *plan = test_plan(c);
        for (int32_t i = 0; i < count; i++) {
            c->symbols[0] = sizes[i][0];
            c->symbols[1] = sizes[i][1];
            test_compare(c, plan);
        }
        plait_plan_destroy(plan);
    }
}

static void matmul_is_exact_around_every_tile_size(void **state) {
    static const int64_t sizes[][2] = {{1, 1},   {2, 15},  {3, 16},  {4, 17},  {5, 33},  {6, 63},
                                       {7, 64},  {13, 65}, {37, 49}, {145, 7}, {300, 3}, {20, 260},
                                       {1, 192}, {2, 161}, {0, 5},   {5, 0}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, S0, 131), INPUT(&c, 131, S1)));
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, 2, 7, S0), INPUT(&c, 2, S0, S1)));
    test_output(&c, plait_build_matmul(
                        c.graph, test_source(&c, PLAIT_ROLE_INPUT, PLAIT_F64, SHAPE(&c, S0, 9)),
                        test_source(&c, PLAIT_ROLE_INPUT, PLAIT_F64, SHAPE(&c, 9, S1))));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static plait_value transposed(test_case *c, plait_value x) {
    return plait_build_permute(c->graph, x, (int32_t[]){0, 2, 1});
}

static void matmul_is_exact_however_its_operands_lie(void **state) {
    static const int64_t sizes[][2] = {{1, 1}, {6, 64}, {7, 15}, {5, 80}, {150, 17}, {13, 129}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value as[] = {INPUT(&c, 2, S0, 35), transposed(&c, INPUT(&c, 2, 35, S0)),
                        INPUT(&c, 2, 1, 35)};
    plait_value bs[] = {INPUT(&c, 2, 35, S1), transposed(&c, INPUT(&c, 2, S1, 35)),
                        INPUT(&c, 2, 35, 1), WEIGHT(&c, 2, 35, 70)};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(as); i++)
        for (int32_t j = 0; j < PLAIT_COUNT_OF(bs); j++)
            test_output(&c, plait_build_matmul(c.graph, as[i], bs[j]));
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, S1, 3, 4), INPUT(&c, S1, 4, 3)));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static plait_value widened(test_case *c, plait_role role, plait_shape shape) {
    plait_value x = plait_build_cast(c->graph, test_source(c, role, PLAIT_F32, shape), PLAIT_BF16);
    return plait_build_cast(c->graph, x, PLAIT_F32);
}

static void products_of_bfloat16_are_exact_at_odd_and_even_depths(void **state) {
    static const int64_t sizes[][2] = {{1, 1}, {2, 65}, {33, 17}, {70, 64}, {0, 3}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value a = widened(&c, PLAIT_ROLE_INPUT, SHAPE(&c, 2, 7, S0));
    plait_value by_columns = transposed(&c, widened(&c, PLAIT_ROLE_INPUT, SHAPE(&c, 2, S1, S0)));
    test_output(&c, plait_build_matmul(c.graph, a, by_columns));
    test_output(
        &c, plait_build_matmul(c.graph, a, widened(&c, PLAIT_ROLE_INPUT, SHAPE(&c, 2, S0, S1))));
    test_output(&c, plait_build_matmul(c.graph, widened(&c, PLAIT_ROLE_INPUT, SHAPE(&c, S1, 131)),
                                       widened(&c, PLAIT_ROLE_WEIGHT, SHAPE(&c, 131, 70))));
    plait_value images = widened(&c, PLAIT_ROLE_INPUT, SHAPE(&c, 2, 3, S1, 20));
    test_output(&c, plait_build_conv(c.graph, images,
                                     widened(&c, PLAIT_ROLE_WEIGHT, SHAPE(&c, 17, 3, 3, 3)),
                                     &(plait_conv_geometry){1, {1, 2}, {1, 1}, {1, 1}}));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static plait_value bytes(test_case *c, plait_role role, plait_dtype dtype, plait_shape shape) {
    plait_value x = plait_build_cast(c->graph, test_source(c, role, PLAIT_I32, shape), dtype);
    return plait_build_cast(c->graph, x, PLAIT_F32);
}

/* Codes of `shape`, with a zero point and a scale for each element of `groups`. */
static plait_value dequantized(test_case *c, plait_role role, plait_dtype dtype, plait_shape shape,
                               plait_shape groups) {
    plait_value x =
        test_binary(c, PLAIT_FN_SUB, bytes(c, role, dtype, shape), bytes(c, role, dtype, groups));
    return test_binary(c, PLAIT_FN_MUL, x, test_source(c, role, PLAIT_F32, groups));
}

static void products_of_bytes_are_exact_around_every_tile_size(void **state) {
    static const int64_t sizes[][2] = {{1, 1}, {2, 15}, {7, 64}, {13, 65}, {150, 17}, {0, 3}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value a =
        dequantized(&c, PLAIT_ROLE_INPUT, PLAIT_U8, SHAPE(&c, S0, 131), SHAPE(&c, S0, 1));
    plait_value b =
        dequantized(&c, PLAIT_ROLE_INPUT, PLAIT_I8, SHAPE(&c, 131, S1), SHAPE(&c, 1, S1));
    test_output(&c, plait_build_matmul(c.graph, a, b));
    a = dequantized(&c, PLAIT_ROLE_INPUT, PLAIT_I8, SHAPE(&c, 1, 5, S1, 9), SHAPE(&c, 1));
    b = dequantized(&c, PLAIT_ROLE_WEIGHT, PLAIT_I8, SHAPE(&c, 70, 5, 3, 3),
                    SHAPE(&c, 70, 1, 1, 1));
    test_output(&c,
                plait_build_conv(c.graph, a, b, &(plait_conv_geometry){1, {1, 2}, {1, 1}, {1, 1}}));
    b = dequantized(&c, PLAIT_ROLE_WEIGHT, PLAIT_I8, SHAPE(&c, 55, 10, 70), SHAPE(&c, 55, 1, 70));
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, S0, 550),
                                       test_reshape(&c, b, SHAPE(&c, 550, 70))));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void a_deep_matmul_is_exact_around_its_pieces(void **state) {
    static const int64_t sizes[][2] = {{1023, 3}, {1024, 17}, {2049, 2}, {0, 2}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value a = INPUT(&c, 1, 7, S0);
    test_output(&c, plait_build_matmul(c.graph, a, INPUT(&c, 1, S0, S1)));
    test_output(&c, plait_build_matmul(c.graph, a, transposed(&c, INPUT(&c, 1, S1, S0))));
    c.symbols[0] = 10000;
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void a_product_meets_operands_and_outputs_that_lie_across_it(void **state) {
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value product = plait_build_matmul(c.graph, INPUT(&c, 2, 70, 9), WEIGHT(&c, 2, 9, 33));
    plait_value sum = test_binary(&c, PLAIT_FN_ADD, product, transposed(&c, INPUT(&c, 2, 33, 70)));
    test_output(&c, transposed(&c, sum));
    /* A transpose before the product, and one after. */
    assert_int_equal(test_check(&c), 3);
}

static void an_operand_that_joins_dimensions_is_copied_exactly(void **state) {
    static const int64_t sizes[][2] = {{1, 1}, {3, 70}, {0, 2}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    plait_value x = plait_build_permute(c.graph, INPUT(&c, 3, S1, 17), (int32_t[]){1, 0, 2});
    x = test_reshape(&c, x, SHAPE(&c, 1, S1, 3 * 17));
    test_output(&c, plait_build_matmul(c.graph, x, INPUT(&c, 1, 3 * 17, S0)));
    test_output(&c, plait_build_matmul(c.graph, INPUT(&c, 1, 600, 3 * 17), transposed(&c, x)));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void convolution_is_exact_for_each_geometry(void **state) {
    static const int64_t sizes[][2] = {{1, 7}, {2, 20}};
    static const struct {
        int64_t inputs, outputs, taps;
        plait_conv_geometry geometry;
    } layers[] = {
        {3, 20, 7, {1, {2, 2}, {3, 3}, {1, 1}}},   {19, 70, 3, {1, {1, 2}, {1, 0}, {1, 1}}},
        {12, 18, 3, {2, {2, 1}, {2, 2}, {2, 2}}},  {20, 40, 3, {20, {1, 1}, {1, 1}, {1, 1}}},
        {83, 83, 5, {83, {2, 1}, {2, 4}, {1, 2}}}, {38, 38, 3, {19, {1, 1}, {1, 1}, {1, 1}}},
        {68, 68, 3, {17, {1, 2}, {1, 1}, {1, 1}}}, {24, 24, 1, {3, {1, 1}, {0, 0}, {1, 1}}},
        {32, 32, 3, {2, {2, 2}, {0, 1}, {1, 1}}},  {6, 12, 3, {3, {1, 1}, {1, 1}, {1, 1}}},
        {1, 1, 5, {1, {1, 1}, {2, 2}, {1, 1}}},    {17, 33, 1, {1, {1, 1}, {0, 0}, {1, 1}}},
        {17, 33, 1, {1, {2, 2}, {0, 0}, {1, 1}}},
    };
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(layers); i++) {
        plait_value weight =
            WEIGHT(&c, layers[i].outputs, layers[i].inputs / layers[i].geometry.groups,
                   layers[i].taps, layers[i].taps);
        /* Channel by channel, and then with channels last. */
        plait_value inputs[] = {INPUT(&c, S0, layers[i].inputs, 9, S1),
                                plait_build_permute(c.graph, INPUT(&c, S0, 9, S1, layers[i].inputs),
                                                    (int32_t[]){0, 3, 1, 2})};
        for (int32_t j = 0; j < PLAIT_COUNT_OF(inputs); j++)
            test_output(&c, plait_build_conv(c.graph, inputs[j], weight, &layers[i].geometry));
    }
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void convolution_takes_over_padding_with_zeros(void **state) {
    static const int64_t sizes[][2] = {{1, 3}, {2, 20}};
    static const int64_t layers[][3] = {{10, 1, 3}, {10, 10, 3}, {10, 1, 1}, {3, 1, 3}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(layers); i++) {
        int64_t channels = layers[i][0], groups = layers[i][1], taps = layers[i][2];
        test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
        c.tolerance = 2e-6;
        plait_value zero = plait_build_real(c.graph, PLAIT_F32, 0);
        plait_value x =
            plait_build_permute(c.graph, INPUT(&c, S0, 5, S1, channels), (int32_t[]){0, 3, 1, 2});
        x = plait_build_pad(c.graph, x, 2, test_size(&c, taps - 1), test_size(&c, 0), zero);
        x = plait_build_pad(c.graph, x, 3, test_size(&c, 0), test_size(&c, 1), zero);
        x = plait_build_conv(c.graph, x, WEIGHT(&c, 10, channels / groups, taps, taps),
                             &(plait_conv_geometry){groups, {1, 1}, {taps / 2, 0}, {1, 1}});
        test_output(&c, plait_build_permute(c.graph, x, (int32_t[]){0, 2, 3, 1}));
        /* Only a convolution of a few channels wants a copy. */
        assert_int_equal(test_check(&c), channels > 3 ? 1 : 2);
        on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
    }
}

/* A tolerance cannot tell which method ran. */
static bool uses_kernel(const plait_plan *plan, const char *symbol) {
    const plait_program *program = &plan->programs[0];
    for (int32_t i = 0; i < program->kernel_count; i++)
        if (strcmp(program->kernels[i].symbol, symbol) == 0)
            return true;
    return false;
}

static void assert_uses(test_case *c, const char *driver) {
    plait_plan *plan = test_plan(c);
    assert_true(uses_kernel(plan, driver));
    plait_plan_destroy(plan);
}

static void depthwise_strips_are_exact_for_each_length_and_window(void **state) {
    static const int64_t sizes[][2] = {{1, 7}, {2, 8}, {1, 9}, {3, 25}, {0, 7}};
    static const struct {
        int64_t channels, taps;
        plait_conv_geometry geometry;
    } layers[] = {
        {83, 6, {83, {1, 1}, {1, 1}, {1, 1}}}, {33, 4, {33, {2, 1}, {0, 0}, {1, 1}}},
        {16, 4, {16, {1, 1}, {2, 3}, {2, 1}}}, {9, 5, {9, {1, 1}, {0, 2}, {1, 1}}},
        {64, 7, {64, {1, 1}, {3, 3}, {1, 1}}},
    };
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(layers); i++) {
        plait_value x = plait_build_permute(c.graph, INPUT(&c, S0, 9, S1, layers[i].channels),
                                            (int32_t[]){0, 3, 1, 2});
        plait_value weight = WEIGHT(&c, layers[i].channels, 1, 3, layers[i].taps);
        test_output(&c, plait_build_conv(c.graph, x, weight, &layers[i].geometry));
    }
    assert_uses(&c, "plait_drive_strips");
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void winograd_is_accurate_around_every_patch_size(void **state) {
    static const int64_t sizes[][2] = {{1, 3}, {2, 5}, {1, 6}, {1, 7}, {2, 13}, {0, 4}};
    static const struct {
        int64_t inputs, outputs;
        plait_conv_geometry geometry;
    } layers[] = {
        {33, 65, {1, {1, 1}, {1, 1}, {1, 1}}},
        {31, 17, {1, {1, 1}, {0, 2}, {1, 1}}},
        {64, 40, {2, {1, 1}, {2, 0}, {1, 1}}},
    };
    for (int32_t i = 0; i < PLAIT_COUNT_OF(layers); i++) {
        test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
        c.tolerance = 2e-6;
        plait_value weight =
            WEIGHT(&c, layers[i].outputs, layers[i].inputs / layers[i].geometry.groups, 3, 3);
        test_output(&c, plait_build_conv(c.graph, INPUT(&c, S0, layers[i].inputs, 9, S1), weight,
                                         &layers[i].geometry));
        assert_uses(&c, "plait_drive_winograd");
        on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
    }
}

static void winograd_keeps_an_infinity_to_its_own_windows(void **state) {
    static const int64_t sizes[][2] = {{1, 14}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.tolerance = 2e-6;
    /* One channel is infinite at about one place in fifty. */
    plait_value a = INPUT(&c, S0, 1, 13, S1), b = INPUT(&c, S0, 1, 13, S1);
    plait_value divisor = test_binary(&c, PLAIT_FN_ADD, test_binary(&c, PLAIT_FN_ADD, a, b),
                                      plait_build_real(c.graph, PLAIT_F32, 6));
    plait_value parts[] = {INPUT(&c, S0, 39, 13, S1), test_binary(&c, PLAIT_FN_DIV, a, divisor)};
    test_output(&c, plait_build_conv(c.graph, plait_build_concat(c.graph, parts, 2, 1),
                                     WEIGHT(&c, 70, 40, 3, 3),
                                     &(plait_conv_geometry){1, {1, 1}, {1, 1}, {1, 1}}));
    assert_uses(&c, "plait_drive_winograd");
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void attention_matches_a_plain_softmax(void **state) {
    static const int64_t sizes[][2] = {{1, 1}, {7, 16}, {20, 65}, {70, 20}, {3, 530},
                                       {2, 0}, {1, 17}, {4, 15},  {6, 33},  {9, 530}};
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.tolerance = 2e-6;
    c.scale = 0.5;
    plait_value q = INPUT(&c, 2, 4, S0, 20), k = INPUT(&c, 2, 2, S1, 20),
                v = INPUT(&c, 2, 2, S1, 70);
    /* With few keys, some queries see none. */
    plait_value added = INPUT(&c, 2, 1, S0, S1);
    plait_value hidden =
        test_binary(&c, PLAIT_FN_LT, added, plait_build_real(c.graph, PLAIT_F32, 0));
    plait_value never = plait_build_broadcast(
        c.graph, plait_build_real(c.graph, PLAIT_F32, -INFINITY), &added->shape);
    plait_shape scores = SHAPE(&c, 2, 4, S0, S1);
    plait_value mask =
        plait_build_broadcast(c.graph, plait_build_where(c.graph, hidden, never, added), &scores);
    test_output(&c, plait_build_attention(c.graph, q, k, v, mask, 0.25, false));
    test_output(&c, plait_build_attention(c.graph, q, k, v, NULL, 0.25, true));
    /* Values in whole vectors can be read where they are. */
    test_output(&c, plait_build_attention(c.graph, q, k, INPUT(&c, 2, 2, S1, 80), mask, 1, true));
    on_each_isa(&c, sizes, PLAIT_COUNT_OF(sizes));
}

static void causal_attention_carries_its_softmax_across_key_blocks(void **state) {
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.tolerance = 2e-6;
    plait_value q = INPUT(&c, 1, 1, 1100, 3);
    test_output(&c, plait_build_attention(c.graph, q, INPUT(&c, 1, 1, 1100, 3),
                                          INPUT(&c, 1, 1, 1100, 2), NULL, 0.5, true));
    test_check(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(matmul_is_exact_around_every_tile_size),
        TEST_WITH_FIXTURE(matmul_is_exact_however_its_operands_lie),
        TEST_WITH_FIXTURE(products_of_bfloat16_are_exact_at_odd_and_even_depths),
        TEST_WITH_FIXTURE(products_of_bytes_are_exact_around_every_tile_size),
        TEST_WITH_FIXTURE(a_deep_matmul_is_exact_around_its_pieces),
        TEST_WITH_FIXTURE(a_product_meets_operands_and_outputs_that_lie_across_it),
        TEST_WITH_FIXTURE(an_operand_that_joins_dimensions_is_copied_exactly),
        TEST_WITH_FIXTURE(convolution_is_exact_for_each_geometry),
        TEST_WITH_FIXTURE(convolution_takes_over_padding_with_zeros),
        TEST_WITH_FIXTURE(depthwise_strips_are_exact_for_each_length_and_window),
        TEST_WITH_FIXTURE(winograd_is_accurate_around_every_patch_size),
        TEST_WITH_FIXTURE(winograd_keeps_an_infinity_to_its_own_windows),
        TEST_WITH_FIXTURE(attention_matches_a_plain_softmax),
        TEST_WITH_FIXTURE(causal_attention_carries_its_softmax_across_key_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
