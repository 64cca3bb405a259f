/* Predicting the time of one node, from the rates of the machine. */
#include "kernels/isa.h"
#include "scheduler/split/split.h"

#include <math.h>

/* The last cache against memory. */
static const double CACHE_SPEED = 2.5;
/* A wave of kernels starts cold, and its threads then meet along a tree. */
static const double WAVE_SECONDS = 0.5e-6, MEETING_SECONDS = 0.5e-6;
/* A link's latency is that of ranks that do nothing else. Amid kernels, a collective finds its own
 * code gone from the caches, and no two ranks come to it at quite the same time. */
static const double COLLECTIVE_SECONDS = 1.5e-6;

/* The rate of going through `bytes` again and again. Caches keep little of what outgrows them. */
static double find_rate(const plait_machine_rank *rank, double bytes) {
    double missed = fmin(1, fmax(0, bytes / fmax(1, (double)rank->cpu.l3_bytes) - 0.5));
    return rank->memory_bytes_per_s / (missed + (1 - missed) / CACHE_SPEED);
}

static double wave_seconds(const plait_machine_rank *rank) {
    return WAVE_SECONDS + MEETING_SECONDS * (31 - __builtin_clz((unsigned)rank->threads | 1));
}

/* NULL units are those of a node that is not cut. */
static plait_portion find_portion(const plait_split *split, plait_level level, plait_size units) {
    const plait_grid *grid = &split->grid;
    plait_sizes *sizes = split->axes->graph->sizes;
    double count = units ? fmax(1, plait_size_estimate(units, split->request->symbols)) : 1;
    double batches = level == PLAIT_LEVEL_DATA ? grid->mesh.micro_batches : 1, size = 1;
    plait_portion most = {0};
    for (int32_t place = 0; place < grid->mesh.ways[level]; place++) {
        /* An even deal gives no place more than the first. */
        if (units && (place == 0 || grid->marks[level])) {
            plait_size whole = plait_size_const(sizes, (int64_t)count);
            int64_t length = plait_deal(sizes, grid, level, whole, place).length->constant;
            size = ceil((double)length / batches) / count;
        }
        most.size = fmax(most.size, size);
        most.time = fmax(most.time, size / grid->speeds[level][place]);
    }
    return most;
}

plait_split plait_split_start(const plait_axes *axes, const plait_request *request, plait_mesh mesh,
                              plait_arena *arena) {
    plait_split split = {.axes = axes,
                         .request = request,
                         .grid = plait_grid_make(request->machine, mesh, axes->total_flops,
                                                 axes->total_streamed_bytes, arena)};
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        split.portions[level] = PLAIT_NEW(arena, plait_portion, axes->kind_count + 1);
        for (int32_t kind = 0; kind <= axes->kind_count; kind++)
            split.portions[level][kind] =
                find_portion(&split, level, kind < axes->kind_count ? axes->kinds[kind] : NULL);
    }
    int32_t holders = split.grid.mesh.stages * split.grid.mesh.ways[PLAIT_LEVEL_TENSOR];
    split.weight_bytes_per_s = find_rate(split.grid.fastest, axes->total_streamed_bytes / holders);
    return split;
}

/* What is left of a node on the levels whose cut factor is among the bits of `factors`. */
static plait_portion portion_of(const plait_split *split, plait_value node, uint32_t factors) {
    plait_portion left = {1, 1};
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        const plait_cut *cut = split->cuts[level] ? &split->cuts[level][node->id] : NULL;
        bool is_cut = cut && cut->axis && (factors >> cut->factor & 1);
        plait_portion part =
            split->portions[level][is_cut ? cut->axis->kind : split->axes->kind_count];
        left = (plait_portion){left.size * part.size, left.time * part.time};
    }
    return left;
}

/* How much a rank's columns grow when they are padded to a multiple of `width`. */
static double find_padding(const plait_split *split, plait_value node, int64_t width) {
    const plait_work *work = &split->axes->work[node->id];
    if (work->columns == 0)
        return 1;
    double columns = round(work->columns * portion_of(split, node, 1U << work->column_factor).size);
    return columns ? ceil(columns / (double)width) * (double)width / columns : 1;
}

/* Weights are fetched ahead of the arithmetic, so the longer of the two hides most of the other. */
double plait_compute_seconds(const plait_split *split, plait_value node) {
    const plait_work *work = &split->axes->work[node->id];
    if (work->flops == 0 && work->waves == 0 && work->streamed.count == 0)
        return 0;
    const plait_machine_rank *rank = split->grid.fastest;
    const plait_isa *isa = &plait_isas[rank->cpu.isa];
    double arithmetic = work->flops * portion_of(split, node, UINT32_MAX).time *
                        find_padding(split, node, isa->lanes) / rank->flops_per_s;
    double streamed = work->streamed.count * portion_of(split, node, work->streamed.factors).time *
                      find_padding(split, node, plait_isa_panel(isa));
    double moved = work->read.count * portion_of(split, node, work->read.factors).time +
                   work->written.count * portion_of(split, node, work->written.factors).time;
    double memory = streamed / split->weight_bytes_per_s + moved / find_rate(rank, moved);
    return sqrt(arithmetic * arithmetic + memory * memory) + work->waves * wave_seconds(rank);
}

double plait_result_bytes(const plait_split *split, plait_value node) {
    double bytes = split->axes->work[node->id].bytes;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        if (plait_split_result_dim(split, level, node) >= 0)
            bytes *= split->portions[level][split->cuts[level][node->id].axis->kind].size;
    return bytes;
}

double plait_weight_bytes(const plait_split *split, plait_value node) {
    const plait_work *work = &split->axes->work[node->id];
    return work->weight_bytes == 0
               ? 0
               : work->weight_bytes * portion_of(split, node, work->streamed.factors).size;
}

/* A reduction scatters and then gathers. A collective also ends a kernel that would have gone on,
 * so its result is written and read once more. */
double plait_collective_seconds(const plait_split *split, plait_level level, plait_value node) {
    bool is_reduced = plait_split_is_reduced(split, level, node);
    if (!is_reduced && !plait_split_is_gathered(split, level, node))
        return 0;
    const plait_machine_rank *rank = split->grid.fastest;
    const plait_link *link = &split->grid.links[level];
    double ways = split->grid.mesh.ways[level], bytes = plait_result_bytes(split, node);
    if (!is_reduced)
        bytes /= split->portions[level][split->cuts[level][node->id].axis->kind].size;
    double pass =
        link->latency_s * ceil(log2(ways)) + bytes * (ways - 1) / ways / link->bytes_per_s;
    return (1 + is_reduced) * pass + COLLECTIVE_SECONDS + wave_seconds(rank) +
           2 * bytes / find_rate(rank, 2 * bytes);
}
