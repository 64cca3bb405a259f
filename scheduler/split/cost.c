/* Predicting time. The rates are nominal ones for a server core and for ranks that share memory;
 * they are good for comparing splits, and are not measured on the machine. */
#include "kernels/isa.h"
#include "scheduler/split/split.h"

#include <math.h>

static const double CYCLES_PER_SECOND = 3e9;
/* Vector operations in a cycle. A multiply-add is two. */
static const double TILED_RATE = 3.4, OTHER_RATE = 0.5;
static const double THREAD_BYTES_PER_SECOND = 20e9;
/* What each thread after the first adds, since threads wait for each other after every kernel. */
static const double FURTHER_THREAD = 0.85;
static const double LINK_SECONDS = 3e-6, LINK_BYTES_PER_SECOND = 8e9;
static const double WAKE_SECONDS = 100e-6;

static double estimate(const plait_split *split, plait_size size) {
    return plait_size_estimate(size, split->request->symbols);
}

static double element_count(const plait_split *split, plait_value node) {
    return plait_shape_estimate(split->axes->graph->sizes, &node->shape, split->request->symbols);
}

static double byte_count(const plait_split *split, plait_value node) {
    return element_count(split, node) * plait_dtypes[node->dtype].bytes;
}

/* Every rank waits for the slowest. */
static const plait_machine_rank *find_slowest(const plait_split *split) {
    const plait_machine *machine = split->request->machine;
    const plait_machine_rank *slowest = split->rank_count ? machine->ranks : &machine->controller;
    for (int32_t r = 1; r < split->rank_count; r++)
        if (machine->ranks[r].threads < slowest->threads)
            slowest = &machine->ranks[r];
    return slowest;
}

static double compute_seconds(const plait_split *split, plait_value node) {
    const plait_axis *axis = split->cuts[node->id].axis;
    double units = axis ? fmax(1, estimate(split, axis->units)) : 1;
    double share = axis ? ceil(units / split->rank_count) / units : 1;
    double operations = estimate(split, plait_node_cost(split->axes->graph->sizes, node));
    double weight_bytes = 0;
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_value operand = node->args[i];
        if (!split->axes->from_weights[operand->id])
            continue;
        int32_t dim = plait_split_operand_dim(split, node, i);
        double part = dim >= 0 && plait_axes_is_weight_dim(split->axes, operand, dim) ? share : 1;
        while (plait_node_family(operand) == PLAIT_FAMILY_VIEW &&
               element_count(split, operand->args[0]) < element_count(split, operand))
            operand = operand->args[0];
        weight_bytes += fmin(byte_count(split, operand), operations * sizeof(float)) * part;
    }
    const plait_machine_rank *rank = find_slowest(split);
    double rate = (plait_node_family(node) == PLAIT_FAMILY_TILED ? TILED_RATE : OTHER_RATE) *
                  plait_isas[rank->cpu.isa].lanes * CYCLES_PER_SECOND;
    return (operations * share / rate + weight_bytes / THREAD_BYTES_PER_SECOND) /
           (1 + FURTHER_THREAD * (rank->threads - 1));
}

static bool is_gathered(const plait_split *split, plait_value node) {
    const plait_users *users = &split->axes->users[node->id];
    for (int32_t u = 0; u < users->count; u++)
        for (int32_t i = 0; i < users->nodes[u]->arg_count; i++)
            if (users->nodes[u]->args[i] == node &&
                !plait_split_hands_over(split, users->nodes[u], i))
                return true;
    return false;
}

plait_time plait_node_time(const plait_split *split, plait_value node) {
    plait_time time = {.compute = compute_seconds(split, node)};
    if (!split->cuts[node->id].axis)
        return time;
    /* A reduction scatters and then gathers. */
    double passes = plait_split_result_dim(split, node) < 0 ? 2 : is_gathered(split, node);
    double ranks = split->rank_count;
    time.transfer = passes * (LINK_SECONDS * log2(ranks) + byte_count(split, node) * (ranks - 1) /
                                                               ranks / LINK_BYTES_PER_SECOND);
    return time;
}

double plait_split_seconds(const plait_split *split) {
    const plait_graph *graph = split->axes->graph;
    double seconds = split->rank_count ? WAKE_SECONDS : 0;
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        if (split->axes->derived[id]) {
            plait_time time = plait_node_time(split, node);
            seconds += time.compute + time.transfer;
        }
        bool is_input = node->op == PLAIT_OP_SOURCE && !split->axes->from_weights[id];
        if (split->rank_count && (is_input || split->axes->users[id].is_output))
            seconds += byte_count(split, node) / LINK_BYTES_PER_SECOND;
    }
    return seconds;
}
