#include "tests/scheduler/layers.h"

test_case start(void **state, int32_t rank_count, plait_strategy strategy) {
    test_case c = test_case_start(((test_fixture *)*state)->arena, 1);
    c.rank_count = rank_count;
    c.strategy = strategy;
    c.tolerance = 1e-5;
    c.scale = 0.125;
    return c;
}

int32_t count_steps(const plait_program *program, plait_step_kind kind) {
    int32_t count = 0;
    for (int32_t i = 0; i < program->main.step_count; i++)
        count += program->main.steps[i].kind == kind;
    return count;
}

int64_t count_weight_bytes(test_case *c, const plait_program *program) {
    int64_t *values = PLAIT_NEW(c->arena, int64_t, program->formula_count), bytes = 0;
    assert_ok(plait_program_evaluate(program, c->symbols, values, &c->error), &c->error);
    for (int32_t r = 0; r < program->recipe_count; r++)
        for (int32_t i = 0; i < program->recipes[r].routine.input_count; i++)
            bytes += values[program->recipes[r].routine.inputs[i].bytes];
    return bytes;
}

plait_value linear(test_case *c, plait_value x, int64_t outputs) {
    plait_size inputs = x->shape.at[2];
    plait_shape flat = {2, {plait_size_product(c->graph->sizes, x->shape.at, 2), inputs}},
                result = x->shape;
    result.at[2] = test_size(c, outputs);
    plait_value y = plait_build_matmul(c->graph, test_reshape(c, x, flat),
                                       WEIGHT(c, inputs->constant, outputs));
    return test_reshape(c, test_binary(c, PLAIT_FN_ADD, y, WEIGHT(c, outputs)), result);
}

plait_value transformer_block(test_case *c, plait_value x) {
    static const int32_t swap[] = {0, 2, 1, 3};
    plait_graph *graph = c->graph;
    int64_t width = x->shape.at[2]->constant;
    plait_shape apart = {4,
                         {x->shape.at[0], x->shape.at[1], test_size(c, width / HEAD_WIDTH),
                          test_size(c, HEAD_WIDTH)}};
    plait_value joined = linear(c, test_layer_norm(c, x), 3 * width), heads[3];
    for (int64_t i = 0; i < 3; i++) {
        plait_value part =
            plait_build_slice(graph, joined, 2, test_size(c, i * width), test_size(c, width), 1);
        heads[i] = plait_build_permute(graph, test_reshape(c, part, apart), swap);
    }
    plait_value mixed =
        plait_build_attention(graph, heads[0], heads[1], heads[2], NULL, 0.05, true);
    mixed = test_reshape(c, plait_build_permute(graph, mixed, swap), x->shape);
    x = test_binary(c, PLAIT_FN_ADD, x, linear(c, mixed, width));
    plait_value hidden =
        plait_build_unary(graph, PLAIT_FN_TANH, linear(c, test_layer_norm(c, x), 4 * width));
    return test_layer_norm(c, test_binary(c, PLAIT_FN_ADD, x, linear(c, hidden, width)));
}

plait_value perceptron(test_case *c, plait_value x, int32_t layers) {
    for (int32_t i = 0; i < layers; i++)
        x = plait_build_unary(c->graph, PLAIT_FN_TANH, linear(c, x, x->shape.at[2]->constant));
    return x;
}

static void choose_mesh(test_case *c, int32_t most_ranks) {
    plait_mesh *mesh = &c->mesh;
    *mesh = (plait_mesh){1, {1, 1, 1}, (int32_t)test_random(c, 1, 4)};
    int32_t used = 1;
    for (int32_t tries = 0; tries < 4; tries++) {
        int32_t level = (int32_t)test_random(c, -1, PLAIT_LEVEL_COUNT - 1);
        int32_t ways = test_random(c, 0, 3) ? 2 : 3;
        if (used * ways <= most_ranks) {
            *(level < 0 ? &mesh->stages : &mesh->ways[level]) *= ways;
            used *= ways;
        }
    }
}

plait_plan *plan_random_graph(test_case *c, long seed) {
    static const plait_strategy strategies[] = {PLAIT_STRATEGY_DATA, PLAIT_STRATEGY_TENSOR,
                                                PLAIT_STRATEGY_PIPELINE, PLAIT_STRATEGY_AUTO};
    test_make_random_graph(c);
    long kind = seed % (PLAIT_COUNT_OF(strategies) + 3);
    if (kind < PLAIT_COUNT_OF(strategies))
        c->strategy = strategies[kind];
    else
        choose_mesh(c, c->rank_count);
    c->slow_ranks = test_random(c, 0, 3) ? 0 : (uint32_t)test_random(c, 1, 255);
    plait_plan *plan;
    if (test_try_plan(c, &plan) == PLAIT_OK)
        return plan;
    assert_fails(c->error.status, &c->error, PLAIT_UNSPLITTABLE, "cannot apply");
    c->strategy = PLAIT_STRATEGY_DATA;
    return test_plan(c);
}
