#include "launch/rates/probes.h"

#include "graph/ir/build.h"

/* The formulas of the programs that are written here. */
enum { ZERO, ONE, ELEMENTS, BYTES, FORMULA_COUNT };

static plait_shape matrix(plait_graph *graph, int64_t rows, int64_t columns) {
    return (plait_shape){
        2, {plait_size_const(graph->sizes, rows), plait_size_const(graph->sizes, columns)}};
}

static plait_value add_source(plait_graph *graph, plait_role role, plait_shape shape) {
    return plait_graph_add_source(graph, plait_port_make(graph, "", role, PLAIT_F32, &shape, NULL));
}

static void add_output(plait_graph *graph, plait_value value) {
    plait_port port = plait_port_make(graph, "", PLAIT_ROLE_OUTPUT, PLAIT_F32, &value->shape, NULL);
    plait_graph_add_output(graph, port, value);
}

/* A source that is a row or a column, plus each element's position in the other dimension. */
static plait_value add_operand(plait_graph *graph, plait_role role, plait_shape shape,
                               int32_t made_dim) {
    plait_shape given = shape, counted = shape;
    given.at[made_dim] = counted.at[1 - made_dim] = plait_size_const(graph->sizes, 1);
    plait_value positions = plait_build_reshape(
        graph, plait_build_cast(graph, plait_build_iota(graph, shape.at[made_dim]), PLAIT_F32),
        &counted);
    plait_value source = plait_build_broadcast(graph, add_source(graph, role, given), &shape);
    return plait_build_binary(graph, PLAIT_FN_ADD, source,
                              plait_build_broadcast(graph, positions, &shape));
}

const plait_graph *plait_probe_product(plait_arena *arena, int64_t rows, int64_t columns) {
    plait_graph *graph = plait_graph_create(arena, plait_sizes_create(arena), 0);
    plait_value a = add_operand(graph, PLAIT_ROLE_INPUT, matrix(graph, rows, PLAIT_PROBE_DEPTH), 0);
    plait_value b =
        add_operand(graph, PLAIT_ROLE_WEIGHT, matrix(graph, PLAIT_PROBE_DEPTH, columns), 1);
    add_output(graph, plait_build_reduce(graph, PLAIT_FN_ADD, plait_build_matmul(graph, a, b), 3));
    return graph;
}

static plait_program begin(plait_arena *arena, int64_t bytes) {
    plait_formula *formulas = PLAIT_NEW(arena, plait_formula, FORMULA_COUNT);
    formulas[ONE].value = 1;
    formulas[ELEMENTS].value = bytes / (int64_t)sizeof(float);
    formulas[BYTES].value = bytes;
    return (plait_program){.formulas = formulas, .formula_count = FORMULA_COUNT};
}

plait_program plait_probe_reductions(plait_arena *arena, plait_group group, int64_t bytes,
                                     int32_t count) {
    plait_program program = begin(arena, bytes);
    plait_routine *routine = &program.main;
    /* Two buffers, of which the second lies above the first. */
    for (int32_t i = 0; i < 2; i++)
        PLAIT_PUSH(arena, routine->buffers, routine->buffer_count,
                   {.place = PLAIT_PLACE_ARENA,
                    .bytes = BYTES,
                    .below = PLAIT_NEW(arena, int32_t, 1),
                    .below_count = i});
    int32_t *turns = plait_arena_copy(arena, (int32_t[]){0, 1, 0}, 3 * sizeof(int32_t));
    plait_ref *counts = plait_arena_copy(arena, &(plait_ref){ELEMENTS}, sizeof(plait_ref));
    for (int32_t i = 0; i < count; i++)
        PLAIT_PUSH(arena, routine->steps, routine->step_count,
                   {.kind = PLAIT_STEP_ALL_REDUCE,
                    .name = "all-reduce",
                    .waits = true,
                    .buffers = &turns[i % 2],
                    .buffer_count = 2,
                    .driver = -1,
                    .dtype = PLAIT_F32,
                    .function = PLAIT_FN_ADD,
                    .counts = counts,
                    .count_count = 1,
                    .group = group});
    return program;
}

plait_program plait_probe_call(plait_arena *arena, int64_t bytes, const plait_graph **ports) {
    plait_program program = begin(arena, bytes);
    plait_piece piece = {
        .dtype = PLAIT_F32, .dims = 1, .shape = {ELEMENTS}, .strides = {ONE}, .bytes = BYTES};
    program.main.inputs = program.main.outputs = plait_arena_copy(arena, &piece, sizeof piece);
    program.main.input_count = program.main.output_count = 1;
    plait_graph *graph = plait_graph_create(arena, plait_sizes_create(arena), 0);
    plait_shape shape = {1, {plait_size_const(graph->sizes, program.formulas[ELEMENTS].value)}};
    add_output(graph, add_source(graph, PLAIT_ROLE_INPUT, shape));
    *ports = graph;
    return program;
}
