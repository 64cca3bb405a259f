#include "graph/ir/rules.h"

#include <math.h>
#include <string.h>

static plait_size cost_map(plait_sizes *sizes, const plait_node *node) {
    return plait_size_affine(sizes, plait_shape_count(sizes, &node->shape),
                             plait_functions[node->attrs.function].cost, 0);
}

static plait_size cost_read(plait_sizes *sizes, const plait_node *node) {
    return plait_shape_count(sizes, &node->args[0]->shape);
}

static plait_size cost_scatter(plait_sizes *sizes, const plait_node *node) {
    return plait_size_add(sizes, cost_read(sizes, node),
                          plait_shape_count(sizes, &node->args[1]->shape));
}

static plait_size cost_sort(plait_sizes *sizes, const plait_node *node) {
    /* A step of a sort moves one element, and takes as long as a whole vector's arithmetic. */
    enum { FOR_A_RESULT = 1024, FOR_A_KEY = 32 };
    return plait_size_add(
        sizes, plait_size_affine(sizes, plait_shape_count(sizes, &node->shape), FOR_A_RESULT, 0),
        plait_size_affine(sizes, cost_read(sizes, node), FOR_A_KEY, 0));
}

static plait_size multiply_adds(plait_sizes *sizes, const plait_node *node, plait_size each) {
    return plait_size_mul(sizes, plait_shape_count(sizes, &node->shape),
                          plait_size_affine(sizes, each, 2, 0));
}

static plait_size cost_matmul(plait_sizes *sizes, const plait_node *node) {
    const plait_shape *a = &node->args[0]->shape;
    return multiply_adds(sizes, node, a->at[a->dims - 1]);
}

static plait_size cost_conv(plait_sizes *sizes, const plait_node *node) {
    const plait_shape *weight = &node->args[1]->shape;
    int32_t first = node->attrs.panel ? 2 : 1, end = first + node->shape.dims - 1;
    return multiply_adds(sizes, node, plait_size_product(sizes, weight->at + first, end - first));
}

static plait_size cost_attention(plait_sizes *sizes, const plait_node *node) {
    const plait_shape *q = &node->args[0]->shape, *v = &node->args[2]->shape;
    plait_size widths = plait_size_add(sizes, q->at[3], v->at[3]);
    plait_size each = plait_size_affine(sizes, widths, 2, plait_functions[PLAIT_FN_EXP].cost);
    plait_size factors[] = {q->at[0], q->at[1], q->at[2], v->at[2], each};
    return plait_size_product(sizes, factors, PLAIT_COUNT_OF(factors));
}

#define LEAF PLAIT_FAMILY_LEAF
#define ELEMENT PLAIT_FAMILY_ELEMENT
#define VIEW PLAIT_FAMILY_VIEW
#define FOLD PLAIT_FAMILY_FOLD
#define TILED PLAIT_FAMILY_TILED
#define LOOP PLAIT_FAMILY_LOOP
#define COLLECTIVE PLAIT_FAMILY_COLLECTIVE

const plait_primitive plait_primitives[PLAIT_OP_COUNT] = {
    [PLAIT_OP_SOURCE] = {"source", LEAF, plait_shape_given, NULL, NULL, NULL},
    [PLAIT_OP_CONSTANT] = {"constant", LEAF, plait_shape_given, NULL, NULL, NULL},
    [PLAIT_OP_SIZE] = {"size", LEAF, plait_shape_given, NULL, NULL, NULL},
    [PLAIT_OP_IOTA] = {"iota", LEAF, plait_shape_given, NULL, NULL, NULL},
    [PLAIT_OP_MAP] = {"map", ELEMENT, plait_shape_map, plait_factors_aligned, cost_map,
                      plait_fold_map},
    [PLAIT_OP_CAST] = {"cast", ELEMENT, plait_shape_cast, plait_factors_aligned, cost_read,
                       plait_fold_cast},
    [PLAIT_OP_RESHAPE] = {"reshape", VIEW, plait_shape_reshape, plait_factors_reshape, NULL,
                          plait_fold_reshape},
    [PLAIT_OP_PERMUTE] = {"permute", VIEW, plait_shape_permute, plait_factors_permute, NULL,
                          plait_fold_permute},
    [PLAIT_OP_BROADCAST] = {"broadcast", VIEW, plait_shape_broadcast, plait_factors_broadcast, NULL,
                            plait_fold_broadcast},
    [PLAIT_OP_SLICE] = {"slice", VIEW, plait_shape_slice, plait_factors_along, NULL,
                        plait_fold_slice},
    [PLAIT_OP_WINDOW] = {"window", VIEW, plait_shape_window, plait_factors_along, NULL, NULL},
    [PLAIT_OP_PAD] = {"pad", ELEMENT, plait_shape_pad, plait_factors_along, NULL,
                      plait_fold_unchanged},
    [PLAIT_OP_CONCAT] = {"concat", ELEMENT, plait_shape_concat, plait_factors_along, NULL,
                         plait_fold_concat},
    [PLAIT_OP_GATHER] = {"gather", ELEMENT, plait_shape_gather, plait_factors_gather, NULL, NULL},
    [PLAIT_OP_SCATTER] = {"scatter", FOLD, plait_shape_scatter, plait_factors_scatter, cost_scatter,
                          NULL},
    [PLAIT_OP_REDUCE] = {"reduce", FOLD, plait_shape_reduce, plait_factors_reduce, cost_read,
                         plait_fold_unchanged},
    [PLAIT_OP_SCAN] = {"scan", FOLD, plait_shape_scan, plait_factors_along, cost_read,
                       plait_fold_scan},
    [PLAIT_OP_SORT] = {"sort", TILED, plait_shape_sort, plait_factors_along, cost_sort, NULL},
    [PLAIT_OP_STEP] = {"step", LEAF, plait_shape_step, NULL, NULL, NULL},
    [PLAIT_OP_CARRY] = {"carry", LOOP, plait_shape_carry, NULL, NULL, NULL},
    [PLAIT_OP_LOOP] = {"loop", LOOP, plait_shape_loop, NULL, NULL, NULL},
    [PLAIT_OP_HISTORY] = {"history", LOOP, plait_shape_history, NULL, NULL, NULL},
    [PLAIT_OP_MATMUL] = {"matmul", TILED, plait_shape_matmul, plait_factors_matmul, cost_matmul,
                         NULL},
    [PLAIT_OP_CONV] = {"conv", TILED, plait_shape_conv, plait_factors_conv, cost_conv, NULL},
    [PLAIT_OP_ATTENTION] = {"attention", TILED, plait_shape_attention, plait_factors_attention,
                            cost_attention, NULL},
    [PLAIT_OP_CHECK] = {"check", ELEMENT, plait_shape_check, plait_factors_aligned, cost_read,
                        NULL},
    [PLAIT_OP_STORE] = {"store", ELEMENT, plait_shape_same, NULL, NULL, NULL},
    [PLAIT_OP_ALL_REDUCE] = {"all_reduce", COLLECTIVE, plait_shape_same, NULL, NULL, NULL},
    [PLAIT_OP_ALL_GATHER] = {"all_gather", COLLECTIVE, plait_shape_given, NULL, NULL, NULL},
};

plait_factors plait_node_factors(plait_arena *arena, plait_sizes *sizes, const plait_node *node) {
    plait_factors factors = {.args = PLAIT_NEW(arena, plait_factor_row, node->arg_count)};
    memset(factors.result, PLAIT_NO_FACTOR, sizeof factors.result);
    memset(factors.args, PLAIT_NO_FACTOR, (size_t)node->arg_count * sizeof *factors.args);
    /* The body of a loop is never cut, so no collective is repeated. */
    if (plait_primitives[node->op].factors && !node->loop)
        plait_primitives[node->op].factors(sizes, node, &factors);
    return factors;
}

plait_size plait_node_cost(plait_sizes *sizes, const plait_node *node) {
    const plait_primitive *primitive = &plait_primitives[node->op];
    plait_size cost = primitive->cost ? primitive->cost(sizes, node) : plait_size_const(sizes, 0);
    return node->loop ? plait_size_mul(sizes, cost, node->loop->attrs.start) : cost;
}

plait_attrs plait_fold_identity(plait_function function, plait_dtype dtype) {
    const plait_dtype_traits *traits = &plait_dtypes[dtype];
    bool is_least = function == PLAIT_FN_MAX || function == PLAIT_FN_LOGADDEXP;
    bool is_greatest = function == PLAIT_FN_MIN;
    int64_t neutral = function == PLAIT_FN_MUL;
    if (plait_dtype_is_float(dtype))
        return (plait_attrs){.real = is_least      ? -HUGE_VAL
                                     : is_greatest ? HUGE_VAL
                                                   : (double)neutral};
    int32_t bits = dtype == PLAIT_BOOL ? 1 : 8 * traits->bytes - traits->is_signed;
    int64_t greatest = (int64_t)(UINT64_MAX >> (64 - bits)),
            least = traits->is_signed ? -greatest - 1 : 0;
    return (plait_attrs){.integer = is_least ? least : is_greatest ? greatest : neutral};
}

bool plait_reshape_next_run(plait_sizes *sizes, const plait_shape *from, const plait_shape *to,
                            plait_reshape_run *run) {
    int32_t i = run->from_end, j = run->to_end;
    while (i < from->dims && plait_size_is(from->at[i], 1))
        i++;
    while (j < to->dims && plait_size_is(to->at[j], 1))
        j++;
    if (i == from->dims && j == to->dims)
        return false;
    /* Where the sizes cannot be matched up, all that is left is one run. */
    *run = (plait_reshape_run){i, from->dims, j, to->dims};
    for (int32_t i_end = i + 1; i_end <= from->dims; i_end++) {
        plait_size count = plait_size_product(sizes, from->at + i, i_end - i);
        for (int32_t j_end = j + 1; j_end <= to->dims && !plait_size_is(count, 0); j_end++) {
            if (plait_size_product(sizes, to->at + j, j_end - j) == count) {
                *run = (plait_reshape_run){i, i_end, j, j_end};
                return true;
            }
        }
    }
    return true;
}
