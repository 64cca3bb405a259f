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
    bool *follows_tile; /* by node id: it can be computed on the tiles of a product */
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

static const plait_shape *unrepeated(plait_value x) {
    return &(x->op == PLAIT_OP_BROADCAST ? x->args[0] : x)->shape;
}

/* The factors that cut x, and do not only repeat it fewer times. */
static uint32_t find_cutting_factors(plait_value x, const plait_factor_row row) {
    const plait_shape *shape = unrepeated(x);
    uint32_t factors = 0;
    for (int32_t d = 0; d < shape->dims; d++)
        if (row[d] != PLAIT_NO_FACTOR && !plait_size_is(shape->at[d], 1))
            factors |= 1U << row[d];
    return factors;
}

/* The factors of a sum are those of its greater part. */
static void add_bytes(plait_bytes *sum, double count, uint32_t factors) {
    sum->factors = count >= sum->count ? factors : sum->factors;
    sum->count += count;
}

/* Weights that a node folds or looks up are large whatever their size. */
static void add_weights(const surveyor *s, plait_value node, int32_t operand) {
    const plait_axes *axes = s->axes;
    const plait_factors *factors = &axes->factors[node->id];
    plait_work *work = &axes->work[node->id];
    plait_value x = node->args[operand];
    double bytes = axes->work[x->id].stored_bytes;
    work->weight_bytes += axes->users[x->id].nodes[0] == node ? bytes : 0;
    add_bytes(&work->streamed, fmin(bytes, fmax(work->bytes, work->flops * sizeof(float))),
              find_cutting_factors(x, factors->args[operand]));
    for (int32_t d = 0; d < x->shape.dims; d++) {
        int32_t factor = factors->args[operand][d];
        bool is_kept = plait_factor_dim(factors->result, factor) >= 0;
        work->has_large_weights |= !is_kept && !plait_size_is(unrepeated(x)->at[d], 1);
        if (is_kept && operand == 1 && plait_node_family(node) == PLAIT_FAMILY_TILED &&
            plait_factor_dim(factors->args[0], factor) < 0) {
            work->column_factor = factor;
            work->columns = plait_size_estimate(x->shape.at[d], s->symbols);
        }
    }
}

/* Memory is read and written by products and folds, by what prepares their operands, and where the
 * graph meets its ports. */
static bool ends_kernel(const surveyor *s, plait_value node) {
    const plait_users *users = &s->axes->users[node->id];
    plait_family family = plait_node_family(node);
    bool *follows_tile = &s->follows_tile[node->id], is_operand = false;
    *follows_tile = family == PLAIT_FAMILY_TILED;
    for (int32_t i = 0; i < node->arg_count && family != PLAIT_FAMILY_FOLD; i++)
        *follows_tile |= s->follows_tile[node->args[i]->id] && node->op != PLAIT_OP_CONCAT;
    for (int32_t u = 0; u < users->count; u++) {
        is_operand |= plait_node_family(users->nodes[u]) == PLAIT_FAMILY_TILED;
        *follows_tile &= plait_node_family(users->nodes[u]) != PLAIT_FAMILY_FOLD;
    }
    return family == PLAIT_FAMILY_TILED || family == PLAIT_FAMILY_FOLD || users->is_output ||
           node->op == PLAIT_OP_CONCAT ||
           (node->op == PLAIT_OP_MAP && is_operand && !*follows_tile);
}

static void find_traffic(const surveyor *s, plait_value node) {
    const plait_axes *axes = s->axes;
    const plait_factors *factors = &axes->factors[node->id];
    plait_work *work = &axes->work[node->id];
    bool has_kernel = ends_kernel(s, node);
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_value x = node->args[i];
        if (axes->from_weights[x->id])
            add_weights(s, node, i);
        else if (has_kernel)
            add_bytes(&work->read, axes->work[x->id].stored_bytes,
                      find_cutting_factors(x, factors->args[i]));
    }
    if (has_kernel) {
        work->waves = node->loop ? plait_size_estimate(node->loop->attrs.start, s->symbols) : 1;
        add_bytes(&work->written, work->bytes, find_cutting_factors(node, factors->result));
    }
}

void plait_find_work(plait_axes *axes, const plait_request *request, plait_arena *arena) {
    enum { TIMES_SMALLER = 16 };
    const plait_graph *graph = axes->graph;
    const plait_machine *machine = request->machine;
    const plait_machine_rank *rank = machine->rank_count ? machine->ranks : &machine->controller;
    surveyor s = {axes, request->symbols, plait_isas[rank->cpu.isa].has_pairs,
                  PLAIT_NEW(arena, bool, graph->node_count)};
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
        find_traffic(&s, node);
        largest = fmax(largest, work->weight_bytes);
        axes->total_flops += work->flops;
        axes->total_weight_bytes += work->weight_bytes;
        axes->total_streamed_bytes += work->streamed.count;
    }
    for (int32_t id = 0; id < graph->node_count; id++)
        axes->work[id].has_large_weights |= axes->work[id].weight_bytes * TIMES_SMALLER > largest;
}
