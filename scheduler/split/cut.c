/* What a split means for one node or one rank. */
#include "scheduler/narrow.h"
#include "scheduler/split/split.h"

int32_t plait_split_result_dim(const plait_split *split, plait_value node) {
    const plait_cut *cut = &split->cuts[node->id];
    return cut->axis ? plait_factor_dim(split->axes->factors[node->id].result, cut->factor) : -1;
}

int32_t plait_split_operand_dim(const plait_split *split, plait_value node, int32_t operand) {
    const plait_cut *cut = &split->cuts[node->id];
    return cut->axis ? plait_factor_dim(split->axes->factors[node->id].args[operand], cut->factor)
                     : -1;
}

bool plait_split_hands_over(const plait_split *split, plait_value node, int32_t operand) {
    plait_value given = node->args[operand];
    int32_t dim = plait_split_result_dim(split, given);
    return dim == plait_split_operand_dim(split, node, operand) &&
           (dim < 0 || split->cuts[given->id].axis == split->cuts[node->id].axis);
}

/* Rounding up gives the first ranks the spare units, and rank 0 a lone one. */
plait_size plait_share_start(plait_sizes *sizes, plait_size extent, plait_size units, int32_t rank,
                             int32_t rank_count) {
    if (plait_size_is(units, 0))
        return units;
    plait_size before =
        plait_size_ceil_div(sizes, plait_size_affine(sizes, units, rank, 0), rank_count);
    return plait_size_mul(sizes, before, plait_size_div(sizes, extent, units));
}
