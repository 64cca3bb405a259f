/* The rules that primitive.c puts in its table. Nothing else includes this but their own files. */
#ifndef PLAIT_GRAPH_RULES_H
#define PLAIT_GRAPH_RULES_H

#include "graph/ir/primitive.h"

typedef bool plait_shape_rule(plait_graph *graph, plait_node *node);
plait_shape_rule plait_shape_given, plait_shape_map, plait_shape_cast, plait_shape_same,
    plait_shape_reshape, plait_shape_permute, plait_shape_broadcast, plait_shape_slice,
    plait_shape_window, plait_shape_pad, plait_shape_concat, plait_shape_gather, plait_shape_reduce,
    plait_shape_scan, plait_shape_matmul, plait_shape_conv, plait_shape_attention,
    plait_shape_check, plait_shape_scatter, plait_shape_sort, plait_shape_step, plait_shape_carry,
    plait_shape_loop, plait_shape_history;

typedef void plait_factor_rule(plait_sizes *sizes, const plait_node *node, plait_factors *factors);
plait_factor_rule plait_factors_aligned, plait_factors_along, plait_factors_reshape,
    plait_factors_permute, plait_factors_broadcast, plait_factors_gather, plait_factors_scatter,
    plait_factors_reduce, plait_factors_matmul, plait_factors_conv, plait_factors_attention;

typedef plait_value plait_fold_rule(plait_graph *graph, const plait_node *node);
plait_fold_rule plait_fold_map, plait_fold_cast, plait_fold_reshape, plait_fold_permute,
    plait_fold_broadcast, plait_fold_slice, plait_fold_unchanged, plait_fold_concat,
    plait_fold_scan;

#endif
