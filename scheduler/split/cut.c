/* What a split means for one node. */
#include "scheduler/narrow.h"
#include "scheduler/split/split.h"

plait_cut plait_split_cut(const plait_split *split, plait_level level, plait_value node) {
    return split->cuts[level] ? split->cuts[level][node->id] : (plait_cut){0};
}

int32_t plait_split_result_dim(const plait_split *split, plait_level level, plait_value node) {
    plait_cut cut = plait_split_cut(split, level, node);
    return cut.axis ? plait_factor_dim(split->axes->factors[node->id].result, cut.factor) : -1;
}

int32_t plait_split_operand_dim(const plait_split *split, plait_level level, plait_value node,
                                int32_t operand) {
    plait_cut cut = plait_split_cut(split, level, node);
    return cut.axis ? plait_factor_dim(split->axes->factors[node->id].args[operand], cut.factor)
                    : -1;
}

bool plait_split_hands_over(const plait_split *split, plait_level level, plait_value node,
                            int32_t operand) {
    plait_value given = node->args[operand];
    int32_t dim = plait_split_result_dim(split, level, given);
    return dim >= 0 && dim == plait_split_operand_dim(split, level, node, operand) &&
           split->cuts[level][given->id].axis->kind == split->cuts[level][node->id].axis->kind;
}

bool plait_split_is_reduced(const plait_split *split, plait_level level, plait_value node) {
    return plait_split_cut(split, level, node).axis &&
           plait_split_result_dim(split, level, node) < 0;
}

bool plait_split_is_gathered(const plait_split *split, plait_level level, plait_value node) {
    if (plait_split_result_dim(split, level, node) < 0)
        return false;
    const plait_users *users = &split->axes->users[node->id];
    for (int32_t u = 0; u < users->count; u++)
        for (int32_t i = 0; i < users->nodes[u]->arg_count; i++)
            if (users->nodes[u]->args[i] == node &&
                !plait_split_hands_over(split, level, users->nodes[u], i))
                return true;
    return false;
}
