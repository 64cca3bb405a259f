/* What each node asks of a machine, foreseen without fusing the graph. */
#include "kernels/isa.h"
#include "scheduler/narrow.h"
#include "scheduler/split/axes.h"

#include <math.h>

/* One addition outside a tile takes as long as this many of a large matmul's operations. */
static const double ELEMENT_FLOPS = 2;
/* Starting and storing a tile takes as long as this many more terms in each of its sums. */
static const double TILE_TERMS = 4;
static const double PAIRS_SPEED = 1.8;

typedef struct surveyor {
    plait_axes *axes;
    const int64_t *symbols;
    bool has_pairs;
} surveyor;

static double count_elements(const surveyor *s, plait_value node) {
    return plait_shape_estimate(s->axes->graph->sizes, &node->shape, s->symbols);
}

/* Whether a matmul would read this in bfloat16. */
static bool stays_narrow(const surveyor *s, plait_value x) {
    while (plait_node_family(x) == PLAIT_FAMILY_VIEW)
        x = x->args[0];
    return s->has_pairs && x->op == PLAIT_OP_CAST && x->args[0]->dtype == PLAIT_BF16;
}

/* Views are never stored, and neither is a call's elementwise work that could be done later. */
static double find_stored_bytes(const surveyor *s, plait_value node) {
    const plait_work *work = s->axes->work;
    bool is_fused = node->op == PLAIT_OP_MAP && !s->axes->from_weights[node->id];
    double sources = 0;
    for (int32_t i = 0; i < node->arg_count; i++)
        sources += work[node->args[i]->id].stored_bytes;
    return is_fused || plait_node_family(node) == PLAIT_FAMILY_VIEW || stays_narrow(s, node)
               ? fmin(sources, work[node->id].bytes)
               : work[node->id].bytes;
}

/* Winograd's method saves most of a 3x3 window's products, once there are places enough to repay
 * transforming the weights. Narrow groups load an input for each product. */
static double find_window_effort(const surveyor *s, plait_value node) {
    const plait_shape *weight = &node->args[1]->shape;
    double inputs = plait_size_estimate(weight->at[1], s->symbols);
    if (node->attrs.conv.groups > 1 && inputs <= 16)
        return 2;
    bool has_patches = weight->dims == 4 && inputs > 8;
    for (int32_t d = 0; has_patches && d < 2; d++)
        has_patches = plait_size_is(weight->at[2 + d], 3) && node->attrs.conv.stride[d] == 1 &&
                      node->attrs.conv.dilation[d] == 1;
    double places = count_elements(s, node) / plait_size_estimate(weight->at[0], s->symbols);
    return has_patches ? fmin(1, 0.45 + 28 / places) : 1;
}

static double find_flops(const surveyor *s, plait_value node) {
    double cost = plait_size_estimate(plait_node_cost(s->axes->graph->sizes, node), s->symbols);
    cost *= node->dtype == PLAIT_F64 ? 2 : 1;
    if (plait_node_family(node) != PLAIT_FAMILY_TILED || !plait_dtype_is_float(node->dtype))
        return cost * ELEMENT_FLOPS;
    if (node->op == PLAIT_OP_CONV && cost > 0)
        cost *= find_window_effort(s, node);
    if (node->op == PLAIT_OP_MATMUL && stays_narrow(s, node->args[1]))
        cost /= PAIRS_SPEED;
    return cost + 2 * TILE_TERMS * count_elements(s, node);
}

/* Whether cutting this dimension cuts weights, and does not only repeat them fewer times. */
static bool is_weight_dim(plait_value x, int32_t dim) {
    return !plait_size_is((x->op == PLAIT_OP_BROADCAST ? x->args[0] : x)->shape.at[dim], 1);
}

/* The largest of a node's weights stands for them all. Those that it folds or looks up are large
 * whatever their size. */
static void find_weights(const surveyor *s, plait_value node) {
    const plait_axes *axes = s->axes;
    const plait_factors *factors = &axes->factors[node->id];
    plait_work *work = &axes->work[node->id];
    uint32_t kept = 0;
    for (int32_t d = 0; d < node->shape.dims; d++)
        kept |= factors->result[d] == PLAIT_NO_FACTOR ? 0 : 1U << factors->result[d];
    double largest = -1;
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_value x = node->args[i];
        double bytes = axes->work[x->id].stored_bytes;
        if (!axes->from_weights[x->id])
            continue;
        work->weight_bytes += axes->users[x->id].nodes[0] == node ? bytes : 0;
        work->streamed_bytes += fmin(bytes, fmax(work->bytes, work->flops * sizeof(float)));
        if (bytes <= largest)
            continue;
        largest = bytes;
        work->weight_factors = 0;
        for (int32_t d = 0; d < x->shape.dims; d++) {
            uint32_t bit = factors->args[i][d] == PLAIT_NO_FACTOR ? 0 : 1U << factors->args[i][d];
            work->weight_factors |= is_weight_dim(x, d) ? bit : 0;
            work->has_large_weights |= is_weight_dim(x, d) && !(bit & kept);
            if (i == 1 && plait_node_family(node) == PLAIT_FAMILY_TILED && (bit & kept) &&
                plait_factor_dim(factors->args[0], factors->args[i][d]) < 0) {
                work->column_factor = factors->args[i][d];
                work->columns = plait_size_estimate(x->shape.at[d], s->symbols);
            }
        }
    }
}

/* Memory is read and written by products and folds, and where the graph meets its ports. */
static void find_traffic(const surveyor *s, plait_value node) {
    const plait_axes *axes = s->axes;
    plait_work *work = &axes->work[node->id];
    plait_family family = plait_node_family(node);
    bool has_kernel = family == PLAIT_FAMILY_TILED || family == PLAIT_FAMILY_FOLD ||
                      node->op == PLAIT_OP_CONCAT || axes->users[node->id].is_output;
    if (!has_kernel)
        return;
    work->waves = node->loop ? plait_size_estimate(node->loop->attrs.start, s->symbols) : 1;
    work->moved_bytes = work->bytes;
    for (int32_t i = 0; i < node->arg_count; i++)
        if (!axes->from_weights[node->args[i]->id])
            work->moved_bytes += axes->work[node->args[i]->id].stored_bytes;
}

void plait_find_work(plait_axes *axes, const plait_request *request, plait_arena *arena) {
    enum { TIMES_SMALLER = 16 };
    const plait_graph *graph = axes->graph;
    const plait_machine *machine = request->machine;
    const plait_machine_rank *rank = machine->rank_count ? machine->ranks : &machine->controller;
    surveyor s = {axes, request->symbols, plait_isas[rank->cpu.isa].has_pairs};
    axes->work = PLAIT_NEW(arena, plait_work, graph->node_count);
    double largest = 0;
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        plait_work *work = &axes->work[id];
        work->bytes = count_elements(&s, node) * plait_dtypes[node->dtype].bytes;
        work->stored_bytes = find_stored_bytes(&s, node);
        if (!axes->derived[id])
            continue;
        work->flops = find_flops(&s, node);
        find_weights(&s, node);
        find_traffic(&s, node);
        largest = fmax(largest, work->weight_bytes);
        axes->total_flops += work->flops;
        axes->total_weight_bytes += work->weight_bytes;
        axes->total_streamed_bytes += work->streamed_bytes;
    }
    for (int32_t id = 0; id < graph->node_count; id++)
        axes->work[id].has_large_weights |= axes->work[id].weight_bytes * TIMES_SMALLER > largest;
}
