/* A graph that passes validation cannot make a kernel leave its buffers. Mutants of valid graphs
 * are compiled, and run with wild indices on buffers between pages that fault.
 *
 * With the arguments FIRST and COUNT it runs those mutants, and prints the number of each. */
#include "tests/harness/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/capture/guards.h"
#include "graph/capture/lower.h"
#include "tests/fuzz/mutants.h"

enum { BLOCKS = 20 }; /* the first seeds, which have several ops, get half of the turns */
enum { ATTEMPTS = 3000, MOST_ELEMENTS = 200000, MOST_NODES = 2000 };

static int64_t first = 0, count = 12;

typedef struct mutant {
    plait_graph *graph;
    const plait_capture *capture;
    const plait_guards *guards;
    int64_t *symbols;
} mutant;

static bool lower(plait_arena *arena, plait_span bytes, mutant *m) {
    plait_error error;
    if (plait_capture_read(arena, bytes.data, bytes.bytes, &m->capture, &error) != PLAIT_OK ||
        plait_capture_lower(m->capture, &m->graph, &error) != PLAIT_OK)
        return false;
    m->symbols = PLAIT_NEW(arena, int64_t, m->capture->symbol_count);
    return plait_guards_create(m->capture, m->graph, &m->guards, &error) == PLAIT_OK &&
           plait_guards_bind_example(m->guards, m->symbols, &error) == PLAIT_OK;
}

static bool is_small(const mutant *m) {
    for (int32_t id = 0; id < m->graph->node_count; id++) {
        const plait_shape *shape = &m->graph->nodes[id]->shape;
        double elements = 1;
        for (int32_t d = 0; d < shape->dims; d++)
            elements *= 0.001 + plait_size_estimate(shape->at[d], m->symbols);
        for (int32_t d = 0; d < shape->dims; d++)
            if (elements > MOST_ELEMENTS ||
                plait_size_estimate(shape->at[d], m->symbols) > MOST_ELEMENTS)
                return false;
    }
    return m->graph->node_count <= MOST_NODES;
}

/* Whether the guards let a call with the mutant's symbols through. */
static bool passes_guards(const mutant *m) {
    plait_arena *arena = m->graph->arena;
    plait_tensor *inputs = PLAIT_NEW(arena, plait_tensor, m->graph->source_count);
    int32_t input_count = 0;
    int64_t bytes;
    plait_error error;
    for (int32_t i = 0; i < m->graph->source_count; i++)
        if (m->graph->sources[i].role == PLAIT_ROLE_INPUT &&
            plait_port_describe(&m->graph->sources[i], m->symbols, &inputs[input_count++], &bytes,
                                &error) != PLAIT_OK)
            return false;
    return plait_guards_bind(m->guards, inputs, input_count, NULL, 0, m->symbols, &error) ==
           PLAIT_OK;
}

static test_array *make_sources(test_case *c, const mutant *m, bool wild) {
    static const double edges[] = {-1,         -2,      7,      64,     1000,   -1000,
                                   0x1p31 - 1, -0x1p31, 0x1p32, 0x1p62, -0x1p63};
    test_array *sources = PLAIT_NEW(c->arena, test_array, m->graph->source_count);
    for (int32_t i = 0; i < m->graph->source_count; i++) {
        plait_dtype dtype = m->graph->sources[i].dtype;
        int32_t usable = PLAIT_COUNT_OF(edges) - (dtype == PLAIT_I32 ? 3 : 0);
        sources[i] = test_array_make(c->arena, &m->graph->sources[i].shape, m->symbols);
        for (int64_t j = 0; j < sources[i].count; j++)
            sources[i].at[j] = dtype == PLAIT_BOOL            ? (double)test_random(c, 0, 1)
                               : wild && test_random(c, 0, 1) ? edges[test_random(c, 0, usable - 1)]
                                                              : (double)test_random(c, 0, 3);
    }
    return sources;
}

static void run(test_case *c, const mutant *m, const plait_plan *plan) {
    /* A wild degree would take hours. */
    bool is_polynomial = strstr(m->capture->nodes[0].origin.op, "polynomial");
    for (int32_t round = 0; round < (is_polynomial ? 2 : 4); round++) {
        const char *failed;
        test_simulate(plan, m->graph, make_sources(c, m, round / 2), m->symbols, round % 2 ? 3 : 1,
                      c->arena, &failed);
    }
}

static bool try_plan(test_case *c, const mutant *m, plait_plan **plan) {
    c->graph = m->graph;
    for (int32_t i = 0; i < m->graph->symbol_count; i++)
        c->symbols[i] = m->symbols[i];
    c->rank_count = test_random(c, 0, 3) ? 0 : 3;
    c->strategy = test_random(c, 0, 1) ? PLAIT_STRATEGY_DATA : PLAIT_STRATEGY_TENSOR;
    return test_try_plan(c, plan) == PLAIT_OK;
}

static bool try_mutant(test_case *c, plait_span bytes) {
    mutant m;
    plait_plan *plan;
    if (!lower(c->arena, bytes, &m) || m.graph->symbol_count > PLAIT_COUNT_OF(c->symbols) ||
        !is_small(&m) || !try_plan(c, &m, &plan))
        return false;
    run(c, &m, plan);
    for (int32_t round = 0; round < 8 && m.graph->symbol_count > 0; round++) {
        for (int32_t i = 0; i < m.graph->symbol_count; i++)
            m.symbols[i] = test_random(c, 0, round < 5 ? 3 : 40);
        if (passes_guards(&m) && is_small(&m))
            run(c, &m, plan);
    }
    plait_plan_destroy(plan);
    return true;
}

/* Takes many valid steps away from the seed, since most single steps change little. */
static plait_span wander(plait_arena *arena, plait_span seed, uint64_t number) {
    for (uint64_t attempt = 0, steps = 0; attempt < ATTEMPTS && steps < 2 + number % 23;
         attempt++) {
        plait_arena *scratch = plait_arena_create();
        plait_span next = test_mutate(scratch, seed, number * ATTEMPTS + attempt);
        mutant m;
        if (lower(scratch, next, &m) && m.graph->symbol_count <= 2 && is_small(&m)) {
            seed = (plait_span){plait_arena_copy(arena, next.data, next.bytes), next.bytes};
            steps++;
        }
        plait_arena_destroy(scratch);
    }
    return seed;
}

static void mutants_stay_inside_their_buffers(void **state) {
    test_fixture *fixture = *state;
    test_seeds seeds = test_read_graphs(fixture->arena, "graphs.txt");
    int64_t ran = 0;
    for (int64_t number = first; number < first + count; number++) {
        print_message("mutant %lld\n", (long long)number);
        (void)fflush(stdout);
        test_case c = test_case_start(plait_arena_create(), (uint64_t)number);
        plait_span seed = seeds.at[number / 2 * 7919 % (number % 2 ? BLOCKS : seeds.count)];
        ran += try_mutant(&c, wander(c.arena, seed, (uint64_t)number));
        plait_arena_destroy(c.arena);
    }
    print_message("%lld ran\n", (long long)ran);
    assert_true(2 * ran >= count);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first = strtoll(argv[1], NULL, 10);
        count = strtoll(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {TEST_WITH_FIXTURE(mutants_stay_inside_their_buffers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
