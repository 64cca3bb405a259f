/* How each primitive may be cut. Where it can, a rule names a factor after the dimension of the
 * result that has it. */
#include "graph/ir/rules.h"

enum { INNER = PLAIT_MAX_DIMS };

void plait_factors_aligned(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    for (int32_t d = 0; d < node->args[0]->shape.dims; d++) {
        factors->result[d] = (int8_t)d;
        for (int32_t i = 0; i < node->arg_count; i++)
            if (d < node->args[i]->shape.dims)
                factors->args[i][d] = (int8_t)d;
    }
}

void plait_factors_along(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    plait_factors_aligned(sizes, node, factors);
    factors->result[node->attrs.dim] = PLAIT_NO_FACTOR;
    for (int32_t i = 0; i < node->arg_count; i++)
        factors->args[i][node->attrs.dim] = PLAIT_NO_FACTOR;
}

/* The outermost dimensions of a run cut its elements in the same places. */
void plait_factors_reshape(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    plait_reshape_run run = {0};
    while (plait_reshape_next_run(sizes, &node->args[0]->shape, &node->shape, &run))
        if (run.from < run.from_end && run.to < run.to_end)
            factors->result[run.to] = factors->args[0][run.from] = (int8_t)run.to;
}

void plait_factors_permute(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    for (int32_t d = 0; d < node->shape.dims; d++)
        factors->result[d] = factors->args[0][node->attrs.order[d]] = (int8_t)d;
}

void plait_factors_broadcast(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    plait_factors_aligned(sizes, node, factors);
    for (int32_t d = 0; d < node->shape.dims; d++)
        if (plait_size_is(node->args[0]->shape.at[d], 1))
            factors->args[0][d] = PLAIT_NO_FACTOR;
}

/* The dimensions of the indices that operand 0 follows along more than one of its own. */
static uint32_t find_diagonals(const plait_node *node) {
    uint32_t taken = 0, twice = 0;
    for (int32_t d = 0; d < node->args[0]->shape.dims; d++) {
        uint32_t bit = node->attrs.order[d] < 0 ? 0 : 1U << node->attrs.order[d];
        twice |= taken & bit;
        taken |= bit;
    }
    return twice;
}

void plait_factors_gather(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    uint32_t twice = find_diagonals(node);
    for (int32_t d = 0; d < node->shape.dims; d++) {
        if (twice >> d & 1)
            continue;
        factors->result[d] = (int8_t)d;
        for (int32_t i = 1; i < node->arg_count; i++)
            factors->args[i][d] = (int8_t)d;
    }
    for (int32_t d = 0; d < node->args[0]->shape.dims; d++)
        if (node->attrs.order[d] >= 0)
            factors->args[0][d] = factors->result[node->attrs.order[d]];
    /* A part of a table gives zero for what it lacks, so the parts' results add up. */
    if (node->arg_count > 2 || node->dtype == PLAIT_BOOL ||
        plait_dtypes[node->dtype].compute != node->dtype)
        return;
    for (int32_t d = 0; d < node->args[0]->shape.dims; d++)
        if (node->attrs.order[d] < 0)
            factors->args[0][d] = INNER;
    factors->combine = PLAIT_FN_ADD;
    factors->positions = 1;
}

void plait_factors_scatter(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    uint32_t twice = find_diagonals(node);
    for (int32_t d = 0; d < node->shape.dims; d++) {
        int32_t from = node->attrs.order[d];
        if (from < 0 || twice >> from & 1 || node->args[1]->shape.at[from] != node->shape.at[d])
            continue;
        factors->result[d] = factors->args[0][d] = (int8_t)d;
        for (int32_t i = 1; i < node->arg_count; i++)
            factors->args[i][from] = (int8_t)d;
    }
}

void plait_factors_reduce(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    plait_factors_aligned(sizes, node, factors);
    for (int32_t d = 0; d < node->shape.dims; d++)
        if (node->attrs.reduced >> d & 1)
            factors->result[d] = PLAIT_NO_FACTOR;
    factors->combine = node->attrs.function;
}

void plait_factors_matmul(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    plait_factors_aligned(sizes, node, factors);
    factors->args[0][node->shape.dims - 1] = factors->args[1][node->shape.dims - 2] = INNER;
    factors->combine = PLAIT_FN_ADD;
}

void plait_factors_conv(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    factors->result[0] = factors->args[0][0] = 0;
    if (node->attrs.conv.groups > 1) {
        if (node->shape.at[1]->low <= 0 || !plait_size_is_const(node->shape.at[1]))
            return;
        factors->result[1] = factors->args[0][1] = factors->args[1][0] = 1;
        factors->groups = node->attrs.conv.groups;
        return;
    }
    factors->result[1] = factors->args[1][0] = 1;
    factors->args[0][1] = factors->args[1][1] = INNER;
    factors->combine = PLAIT_FN_ADD;
}

void plait_factors_attention(plait_sizes *sizes, const plait_node *node, plait_factors *factors) {
    (void)sizes;
    for (int32_t d = 0; d < 2; d++) {
        factors->result[d] = (int8_t)d;
        for (int32_t i = 0; i < node->arg_count; i++)
            factors->args[i][d] = (int8_t)d;
    }
    /* One key head serves every query head, wherever they are. */
    if (plait_size_is(node->args[1]->shape.at[1], 1))
        factors->args[1][1] = factors->args[2][1] = PLAIT_NO_FACTOR;
    /* A causal query depends on its own position, which a part would not know. */
    if (node->attrs.integer)
        return;
    factors->result[2] = factors->args[0][2] = 2;
    if (node->arg_count > 3)
        factors->args[3][2] = 2;
}
