#include "tests/harness/harness.h"

#include "graph/base/integer.h"
#include "kernels/isa.h"
#include "scheduler/nominal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int32_t test_best_isa(void) {
    const char *name = getenv("PLAIT_ISA");
    int32_t allowed = name ? plait_isa_find(name) : 0;
    assert_true(allowed >= 0);
    return (int32_t)plait_max(plait_isa_detect(), allowed);
}

const char *test_compiler(void) {
    const char *name = getenv("PLAIT_COMPILER");
    return name ? name : "cc";
}

test_case test_case_start(plait_arena *arena, uint64_t seed) {
    return (test_case){.arena = arena,
                       .graph = plait_graph_create(arena, plait_sizes_create(arena), 2),
                       .random = seed,
                       .symbols = {5, 19},
                       .isa = test_best_isa(),
                       .scale = 1};
}

int64_t test_random(test_case *c, int64_t low, int64_t high) {
    c->random = c->random * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)(c->random >> 33) % (high - low + 1);
}

plait_size test_size(const test_case *c, int64_t size) {
    return size < 0 ? plait_size_symbol(c->graph->sizes, (int32_t)(-1 - size), 0, INT64_MAX)
                    : plait_size_const(c->graph->sizes, size);
}

plait_shape test_shape(const test_case *c, int32_t dims, const int64_t *sizes) {
    plait_shape shape = {.dims = dims};
    for (int32_t d = 0; d < dims; d++)
        shape.at[d] = test_size(c, sizes[d]);
    return shape;
}

plait_value test_source(test_case *c, plait_role role, plait_dtype dtype, plait_shape shape) {
    return plait_graph_add_source(c->graph,
                                  plait_port_make(c->graph, "", role, dtype, &shape, NULL));
}

void test_output(test_case *c, plait_value value) {
    assert_ok(plait_graph_status(c->graph, &c->error), &c->error);
    plait_graph_add_output(
        c->graph,
        plait_port_make(c->graph, "", PLAIT_ROLE_OUTPUT, value->dtype, &value->shape, NULL), value);
}

plait_value test_binary(test_case *c, plait_function function, plait_value a, plait_value b) {
    return plait_build_binary(c->graph, function, a, plait_build_broadcast(c->graph, b, &a->shape));
}

plait_value test_reshape(test_case *c, plait_value x, plait_shape shape) {
    return plait_build_reshape(c->graph, x, &shape);
}

static plait_value mean_of_rows(test_case *c, plait_value x) {
    int32_t last = x->shape.dims - 1;
    plait_value count =
        plait_build_cast(c->graph, plait_build_size(c->graph, x->shape.at[last]), x->dtype);
    return test_binary(c, PLAIT_FN_DIV, plait_build_reduce(c->graph, PLAIT_FN_ADD, x, 1U << last),
                       count);
}

plait_value test_layer_norm(test_case *c, plait_value x) {
    x = test_binary(c, PLAIT_FN_SUB, x, mean_of_rows(c, x));
    plait_value variance = mean_of_rows(c, test_binary(c, PLAIT_FN_MUL, x, x));
    variance = test_binary(c, PLAIT_FN_ADD, variance, plait_build_real(c->graph, x->dtype, 1e-5));
    return test_binary(c, PLAIT_FN_DIV, x, plait_build_unary(c->graph, PLAIT_FN_SQRT, variance));
}

plait_status test_try_plan(test_case *c, plait_plan **plan) {
    assert_ok(plait_graph_status(c->graph, &c->error), &c->error);
    /* A small cache makes modest matrices take every path of the loop nest. */
    plait_machine_rank rank = {.cpu = {.isa = c->isa, .l2_bytes = 64 << 10, .l3_bytes = 4 << 10},
                               .threads = 2,
                               .memory_bytes = c->memory_bytes};
    plait_machine_rank *ranks = PLAIT_NEW(c->arena, plait_machine_rank, c->rank_count);
    for (int32_t r = 0; r < c->rank_count; r++) {
        ranks[r] = rank;
        ranks[r].host = c->ranks_on_a_host ? r / c->ranks_on_a_host : 0;
        ranks[r].threads = r < 32 && (c->slow_ranks >> r & 1) ? 1 : rank.threads;
    }
    plait_machine machine = {.controller = rank, .ranks = ranks, .rank_count = c->rank_count};
    machine = plait_machine_complete(c->arena, &machine);
    plait_request request = {.machine = &machine,
                             .strategy = c->strategy,
                             .memory_limit_bytes = c->memory_limit_bytes,
                             .symbols = c->symbols,
                             .cache_dir = TEST_CACHE_DIR,
                             .compiler = test_compiler(),
                             .skips_compiler = c->skips_compiler,
                             .mesh = c->mesh};
    return plait_plan_create(c->graph, &request, plan, &c->error);
}

plait_plan *test_plan(test_case *c) {
    plait_plan *plan;
    assert_ok(test_try_plan(c, &plan), &c->error);
    return plan;
}

void test_assert_output(const test_case *c, const plait_plan *plan, int32_t output,
                        const test_array *found, const test_array *wanted) {
    double largest = 0;
    for (int64_t i = 0; i < wanted->count; i++)
        largest = isfinite(wanted->at[i]) ? fmax(largest, fabs(wanted->at[i])) : largest;
    for (int64_t i = 0; i < wanted->count; i++) {
        double a = found->at[i], b = wanted->at[i];
        if (a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= c->tolerance * largest)
            continue;
        plait_text text = {.arena = c->arena};
        plait_graph_print(&text, c->graph);
        plait_text_printf(&text, "%s", plan->summary);
        (void)fputs(plait_text_string(&text), stderr);
        fail_msg("element %lld of output %d is %.9g, not %.9g", (long long)i, output, a, b);
    }
}

test_array *test_make_sources(test_case *c) {
    const plait_graph *graph = c->graph;
    test_array *sources = PLAIT_NEW(c->arena, test_array, graph->source_count);
    for (int32_t i = 0; i < graph->source_count; i++) {
        sources[i] = test_array_make(c->arena, &graph->sources[i].shape, c->symbols);
        double scale = plait_dtype_is_float(graph->sources[i].dtype) ? c->scale : 1;
        for (int64_t j = 0; j < sources[i].count; j++)
            sources[i].at[j] = (double)test_random(c, -3, 3) * scale;
    }
    return sources;
}

void test_compare(test_case *c, const plait_plan *plan) {
    const plait_graph *graph = c->graph;
    const test_array *sources = test_make_sources(c);
    const test_array *wanted = test_interpret(graph, sources, c->symbols, c->arena);
    for (int32_t threads = 1; threads <= 3; threads += 2) {
        const char *failed;
        const test_array *found =
            test_simulate(plan, graph, sources, c->symbols, threads, c->arena, &failed);
        assert_null(failed);
        for (int32_t i = 0; i < graph->output_count; i++)
            test_assert_output(c, plan, i, &found[i], &wanted[graph->outputs[i].value->id]);
    }
}

int32_t test_check(test_case *c) {
    plait_plan *plan = test_plan(c);
    test_compare(c, plan);
    int32_t steps = plan->programs[0].main.step_count;
    plait_plan_destroy(plan);
    return steps;
}
