/* Random graphs against the interpreter. `test_random_graphs FIRST COUNT` tries other seeds. */
#include "kernels/isa.h"
#include "tests/harness/harness.h"

#include <stdlib.h>

enum { MOST_RANKS = 8 };

typedef struct seeds {
    long first, count;
} seeds;

/* Up to 8 ranks, of which any may be idle or slow. */
static void choose_mesh(test_case *c) {
    plait_mesh *mesh = &c->mesh;
    *mesh = (plait_mesh){1, {1, 1, 1}, (int32_t)test_random(c, 1, 4)};
    int32_t used = 1;
    for (int32_t tries = 0; tries < 4; tries++) {
        int32_t level = (int32_t)test_random(c, -1, PLAIT_LEVEL_COUNT - 1);
        int32_t ways = test_random(c, 0, 3) ? 2 : 3;
        if (used * ways <= MOST_RANKS) {
            *(level < 0 ? &mesh->stages : &mesh->ways[level]) *= ways;
            used *= ways;
        }
    }
    c->rank_count = (int32_t)test_random(c, used, MOST_RANKS);
}

static void choose_split(test_case *c, long seed) {
    static const plait_strategy forced[] = {PLAIT_STRATEGY_DATA, PLAIT_STRATEGY_TENSOR,
                                            PLAIT_STRATEGY_PIPELINE};
    long kind = seed % 7;
    if (kind < PLAIT_COUNT_OF(forced)) {
        c->strategy = forced[kind];
        c->rank_count = (int32_t)test_random(c, 2, MOST_RANKS);
    } else if (kind < 5) {
        choose_mesh(c);
    } else {
        c->rank_count = (int32_t)test_random(c, 0, MOST_RANKS);
    }
    c->slow_ranks = test_random(c, 0, 3) ? 0 : (uint32_t)test_random(c, 1, 255);
}

static void check_seed(long seed) {
    static const int64_t sizes[][2] = {{5, 19}, {7, 16}, {1, 2}, {2, 1}, {0, 3}, {3, 0}};
    test_case c = test_case_start(plait_arena_create(), (uint64_t)seed * 0x9e3779b97f4a7c15U);
    test_make_random_graph(&c);
    if (seed % 5 == 0)
        c.isa = (int32_t)test_random(&c, c.isa, plait_isa_count - 1);
    choose_split(&c, seed);
    plait_plan *plan;
    if (test_try_plan(&c, &plan) != PLAIT_OK) {
        assert_fails(c.error.status, &c.error, PLAIT_UNSPLITTABLE, "cannot apply");
        c.strategy = PLAIT_STRATEGY_DATA;
        plan = test_plan(&c);
    }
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

int main(int argc, char **argv) {
    seeds tried = {0, 90};
    if (argc == 3)
        tried = (seeds){strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_graphs_give_the_interpreters_result, &tried),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
