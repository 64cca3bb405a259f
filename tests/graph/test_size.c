/* Symbolic sizes against plain integers. */
#include "tests/support.h"

#include "graph/base/integer.h"
#include "graph/ir/size.h"

enum { POINTS = 5 * 5 * 7 };

/* A size, and its value at every point of s0 in 2..6, s1 in -2..2 and i0 in 0..6. */
typedef struct sample {
    plait_size size;
    int64_t at[POINTS];
} sample;

typedef struct world {
    plait_sizes *sizes;
    uint64_t random;
    sample leaves[3];
} world;

static int64_t pick(world *w, int64_t count) {
    w->random = w->random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(w->random >> 33) % count;
}

static int64_t apply(int64_t op, int64_t a, int64_t b) {
    int64_t quotient = 0;
    bool divides = plait_floor_div(a, b, &quotient);
    assert_true(divides || op < 5);
    int64_t results[] = {a + b,           a - b,    a * b,           plait_min(a, b),
                         plait_max(a, b), quotient, a - b * quotient};
    return results[op];
}

static sample make_sample(world *w, int32_t depth) {
    static plait_size (*const ops[])(plait_sizes *, plait_size, plait_size) = {
        plait_size_add, plait_size_sub, plait_size_mul, plait_size_min,
        plait_size_max, plait_size_div, plait_size_mod};
    if (depth == 0 && pick(w, 3))
        return w->leaves[pick(w, 3)];
    if (depth == 0) {
        sample constant = {plait_size_const(w->sizes, pick(w, 17) - 4), {0}};
        for (int32_t p = 0; p < POINTS; p++)
            constant.at[p] = constant.size->constant;
        return constant;
    }
    sample a = make_sample(w, depth - 1), b = make_sample(w, (int32_t)pick(w, depth));
    bool never_zero = true;
    for (int32_t p = 0; p < POINTS; p++)
        never_zero &= b.at[p] != 0;
    int64_t op = pick(w, never_zero ? 7 : 5);
    a.size = ops[op](w->sizes, a.size, b.size);
    for (int32_t p = 0; p < POINTS; p++)
        a.at[p] = apply(op, a.at[p], b.at[p]);
    return a;
}

static void simplifying_bounding_and_proving_never_change_a_value(void **state) {
    world w = {.sizes = plait_sizes_create(((test_fixture *)*state)->arena)};
    w.leaves[0].size = plait_size_symbol(w.sizes, 0, 2, INT64_MAX);
    w.leaves[1].size = plait_size_symbol(w.sizes, 1, -2, 2);
    w.leaves[2].size = plait_size_variable(w.sizes, 0, plait_size_const(w.sizes, 7));
    for (int32_t p = 0; p < POINTS; p++) {
        w.leaves[0].at[p] = 2 + p % 5;
        w.leaves[1].at[p] = p / 5 % 5 - 2;
        w.leaves[2].at[p] = p / 25;
    }
    for (int32_t round = 0; round < 3000; round++) {
        sample a = make_sample(&w, 1 + round % 4), b = make_sample(&w, round % 3);
        bool proved = plait_size_at_most(w.sizes, a.size, b.size);
        plait_size fixed = NULL;
        for (int32_t p = 0; p < POINTS; p++) {
            plait_size position = plait_size_const(w.sizes, w.leaves[2].at[p]);
            if (p % 25 == 0)
                fixed = plait_size_substitute(w.sizes, a.size, &w.leaves[2].size, &position, 1);
            int64_t value;
            assert_true(plait_size_evaluate(
                fixed, (int64_t[]){w.leaves[0].at[p], w.leaves[1].at[p]}, &value));
            assert_int_equal(value, a.at[p]);
            assert_true(a.size->low <= value && value <= a.size->high);
            assert_true(!proved || value <= b.at[p]);
        }
    }
    assert_false(plait_sizes_failed(w.sizes));
}

static void an_index_that_is_split_and_joined_is_itself(void **state) {
    plait_sizes *sizes = plait_sizes_create(((test_fixture *)*state)->arena);
    plait_size rows = plait_size_symbol(sizes, 0, 1, INT64_MAX);
    plait_size width = plait_size_affine(sizes, plait_size_symbol(sizes, 1, 1, INT64_MAX), 1, 1);
    plait_size row = plait_size_variable(sizes, 0, rows),
               column = plait_size_variable(sizes, 1, width);
    plait_size flat = plait_size_add(sizes, plait_size_mul(sizes, row, width), column);
    assert_ptr_equal(plait_size_div(sizes, flat, width), row);
    assert_ptr_equal(plait_size_mod(sizes, flat, width), column);
    assert_ptr_equal(plait_size_gcd(sizes, plait_size_mul(sizes, rows, width), width), width);
}

static void overflow_is_reported(void **state) {
    plait_sizes *sizes = plait_sizes_create(((test_fixture *)*state)->arena);
    plait_size symbol = plait_size_symbol(sizes, 0, 0, INT64_MAX),
               large = plait_size_const(sizes, INT64_MAX / 2);
    int64_t value;
    assert_false(plait_size_evaluate(plait_size_mul(sizes, symbol, large), (int64_t[]){3}, &value));
    assert_false(plait_sizes_failed(sizes));
    plait_size_mul(sizes, large, large);
    assert_true(plait_sizes_failed(sizes));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(simplifying_bounding_and_proving_never_change_a_value),
        TEST_WITH_FIXTURE(an_index_that_is_split_and_joined_is_itself),
        TEST_WITH_FIXTURE(overflow_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
