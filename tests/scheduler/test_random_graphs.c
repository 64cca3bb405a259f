/* Random graphs against the interpreter. `test_random_graphs FIRST COUNT` tries other seeds. */
#include "kernels/isa.h"
#include "tests/scheduler/layers.h"

#include <stdlib.h>

enum { MOST_RANKS = 8 };

typedef struct seeds {
    long first, count;
} seeds;

static void check_seed(long seed) {
    static const int64_t sizes[][2] = {{5, 19}, {7, 16}, {1, 2}, {2, 1}, {0, 3}, {3, 0}};
    test_case c = test_case_start(plait_arena_create(), (uint64_t)seed * 0x9e3779b97f4a7c15U);
    if (seed % 5 == 0)
        c.isa = (int32_t)test_random(&c, c.isa, plait_isa_count - 1);
    c.rank_count = seed % 4 ? (int32_t)test_random(&c, 2, MOST_RANKS) : 1;
    plait_plan *plan = plan_random_graph(&c, seed);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(sizes); i++) {
        c.symbols[0] = sizes[i][0];
        c.symbols[1] = sizes[i][1];
        test_compare(&c, plan);
    }
    plait_plan_destroy(plan);
    plait_arena_destroy(c.arena);
}

static void random_graphs_give_the_interpreters_result(void **state) {
    const seeds *tried = *state;
    for (long seed = tried->first; seed < tried->first + tried->count; seed++) {
        print_error("seed %ld\n", seed);
        check_seed(seed);
    }
}

/* Its scatter uses one lane of a partial vector, at the very end of an input. */
static void a_partial_load_stays_inside_its_buffer(void **state) {
    (void)state;
    check_seed(1161);
}

int main(int argc, char **argv) {
    seeds tried = {0, 90};
    if (argc == 3)
        tried = (seeds){strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_graphs_give_the_interpreters_result, &tried),
        cmocka_unit_test(a_partial_load_stays_inside_its_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
