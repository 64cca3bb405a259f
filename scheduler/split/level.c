/* Choosing the cuts of one level, by local search. A move cuts along an axis, and is kept if the
 * nodes that it touches then cost less. Axes that communicate least for what they save go first. */
#include "scheduler/split/split.h"

#include <math.h>
#include <stdlib.h>

/* What a byte of weights is worth, in seconds. Even with memory to spare, it is a hundredth of the
 * time to read it, so that a large table is spread where that costs next to nothing. */
static const double weight_prices[PLAIT_PRESSURE_COUNT] = {2e-13, 1e-9, 1e-3, 1e-3};
static const double LEAST_GAIN = 1e-9;

/* What an axis does when nothing else is cut. */
typedef struct candidate {
    const plait_axis *axis;
    double saved, transfer;
} candidate;

typedef struct price {
    double own, transfer;
} price;

/* A node that the present move has touched, as it was before. */
typedef struct change {
    plait_value node;
    plait_cut cut;
    price price;
} change;

typedef struct chooser {
    plait_split split;
    plait_level level;
    plait_pressure pressure;
    plait_cut *cuts;
    price *prices;  /* by node id */
    bool *is_noted; /* by node id: it is among the changes */
    change *changes;
    int32_t change_count;
    double *gains; /* by axis: what it saves alone, less its transfers */
} chooser;

static price find_price(const chooser *c, plait_value node) {
    const plait_work *work = &c->split.axes->work[node->id];
    price found = {plait_compute_seconds(&c->split, node),
                   plait_collective_seconds(&c->split, c->level, node)};
    if (!work->has_large_weights)
        return found;
    double held = plait_weight_bytes(&c->split, node);
    plait_cut cut = c->cuts[node->id];
    if (c->pressure == PLAIT_PRESSURE_FORCED)
        held = cut.axis && (work->streamed.factors >> cut.factor & 1) ? 0 : work->weight_bytes;
    found.own += held * weight_prices[c->pressure];
    return found;
}

static void note(chooser *c, plait_value node) {
    if (!c->is_noted[node->id] && c->split.axes->derived[node->id]) {
        c->is_noted[node->id] = true;
        c->changes[c->change_count++] = (change){node, c->cuts[node->id], c->prices[node->id]};
    }
}

/* A node's cut also decides whether its operands are gathered. */
static void set_cut(chooser *c, plait_value node, plait_cut cut) {
    note(c, node);
    for (int32_t i = 0; i < node->arg_count; i++)
        note(c, node->args[i]);
    c->cuts[node->id] = cut;
}

/* How much the present move adds. */
static price reprice(chooser *c) {
    price added = {0};
    for (const change *old = c->changes; old < c->changes + c->change_count; old++) {
        price now = c->prices[old->node->id] = find_price(c, old->node);
        added.own += now.own - old->price.own;
        added.transfer += now.transfer - old->price.transfer;
    }
    return added;
}

static void end_move(chooser *c, bool keeps) {
    for (const change *old = c->changes; old < c->changes + c->change_count; old++) {
        c->is_noted[old->node->id] = false;
        if (!keeps) {
            c->cuts[old->node->id] = old->cut;
            c->prices[old->node->id] = old->price;
        }
    }
    c->change_count = 0;
}

static void keep_if_gains(chooser *c, double least) {
    price added = reprice(c);
    end_move(c, -added.own - added.transfer >= least);
}

static void cut_along(chooser *c, const plait_axis *axis, bool spares_others) {
    for (const plait_member *m = axis->members; m < axis->members + axis->member_count; m++)
        if (!spares_others || !c->cuts[m->node->id].axis)
            set_cut(c, m->node, (plait_cut){axis, m->factor});
}

static double gain_of(const chooser *c, const plait_axis *axis) {
    return c->gains[axis - c->split.axes->axes];
}

/* Clears away the axes that share a node with this one, while they have together gained no more
 * than `most`. Returns whether that was all of them. */
static bool evict_rivals(chooser *c, const plait_axis *axis, double most) {
    for (int32_t i = 0; i < axis->member_count; i++) {
        const plait_axis *rival = c->cuts[axis->members[i].node->id].axis;
        if (!rival)
            continue;
        most -= gain_of(c, rival);
        if (most < 0 || rival == axis)
            return false;
        for (const plait_member *m = rival->members; m < rival->members + rival->member_count; m++)
            if (c->cuts[m->node->id].axis == rival)
                set_cut(c, m->node, (plait_cut){0});
    }
    return true;
}

typedef enum move {
    TAKE_IF_FREE,
    /* This undoes a cheap early choice, such as the columns of a last matmul, that blocks a better.
     */
    TAKE_FROM_RIVALS,
    TAKE_WHAT_IS_LEFT,
    TAKE_LONE_NODE,
    MOVE_COUNT,
} move;

static void try_move(chooser *c, const candidate *tried, move kind) {
    const plait_axis *axis = tried->axis;
    /* What a batch saves may be nothing at these sizes, and much at others. */
    if (c->level == PLAIT_LEVEL_DATA && tried->transfer == 0 && kind == TAKE_WHAT_IS_LEFT) {
        cut_along(c, axis, true);
        keep_if_gains(c, -LEAST_GAIN);
    }
    if (axis->is_lone != (kind == TAKE_LONE_NODE) || tried->saved <= 0)
        return;
    double most = kind == TAKE_IF_FREE ? 0 : 2 * gain_of(c, axis);
    if (kind <= TAKE_FROM_RIVALS && (gain_of(c, axis) <= 0 || !evict_rivals(c, axis, most))) {
        end_move(c, false);
        return;
    }
    cut_along(c, axis, kind == TAKE_WHAT_IS_LEFT);
    keep_if_gains(c, LEAST_GAIN);
}

/* A view is better taken after a gather than before, if it repeats its operand. */
static void gather_before_views(chooser *c) {
    const plait_graph *graph = c->split.axes->graph;
    for (int32_t id = graph->node_count - 1; id >= 0; id--) {
        if (plait_node_family(graph->nodes[id]) == PLAIT_FAMILY_VIEW &&
            c->prices[id].transfer > 0) {
            set_cut(c, graph->nodes[id], (plait_cut){0});
            keep_if_gains(c, -LEAST_GAIN);
        }
    }
}

static int compare_candidates(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    double a_price = a->transfer / fmax(a->saved, 1e-12),
           b_price = b->transfer / fmax(b->saved, 1e-12);
    if (a_price != b_price)
        return a_price < b_price ? -1 : 1;
    if (a->saved != b->saved)
        return a->saved > b->saved ? -1 : 1;
    return a->axis < b->axis ? -1 : a->axis > b->axis;
}

static int32_t find_candidates(chooser *c, candidate *candidates) {
    const plait_axes *axes = c->split.axes;
    int32_t count = 0;
    for (int32_t i = 0; i < axes->axis_count; i++) {
        if (axes->axes[i].level != c->level)
            continue;
        cut_along(c, &axes->axes[i], false);
        price added = reprice(c);
        end_move(c, false);
        candidates[count++] = (candidate){&axes->axes[i], -added.own, added.transfer};
        c->gains[i] = -added.own - added.transfer;
    }
    qsort(candidates, (size_t)count, sizeof *candidates, compare_candidates);
    return count;
}

/* A level of data or of sequence is there for the axis that holds the most work, even if that has
 * only one unit at the request's sizes, or talks for longer than it saves. Those two only decide
 * between axes that hold about as much. */
static void take_main_axis(chooser *c, const candidate *candidates, int32_t count) {
    const candidate *main = NULL;
    double most = -1;
    for (const candidate *next = candidates; next < candidates + count; next++) {
        double held = 0;
        for (int32_t i = 0; i < next->axis->member_count; i++)
            held += c->prices[next->axis->members[i].node->id].own;
        double worth = held + 2 * next->saved - fmin(next->transfer, held) / 2;
        main = worth > most ? next : main;
        most = fmax(most, worth);
    }
    if (main) {
        cut_along(c, main->axis, false);
        c->gains[main->axis - c->split.axes->axes] = INFINITY;
        keep_if_gains(c, -INFINITY);
    }
}

const plait_cut *plait_choose_cuts(const plait_split *split, plait_level level,
                                   plait_pressure pressure, plait_arena *arena) {
    const plait_axes *axes = split->axes;
    int32_t nodes = axes->graph->node_count;
    plait_arena *scratch = plait_arena_create();
    chooser c = {.split = *split,
                 .level = level,
                 .pressure = pressure,
                 .cuts = PLAIT_NEW(arena, plait_cut, nodes),
                 .prices = PLAIT_NEW(scratch, price, nodes),
                 .is_noted = PLAIT_NEW(scratch, bool, nodes),
                 .changes = PLAIT_NEW(scratch, change, nodes),
                 .gains = PLAIT_NEW(scratch, double, axes->axis_count)};
    c.split.cuts[level] = c.cuts;
    for (int32_t id = 0; id < nodes; id++)
        c.prices[id] = find_price(&c, axes->graph->nodes[id]);
    candidate *candidates = PLAIT_NEW(scratch, candidate, axes->axis_count);
    int32_t count = find_candidates(&c, candidates);
    if (level != PLAIT_LEVEL_TENSOR)
        take_main_axis(&c, candidates, count);
    for (move kind = 0; kind < MOVE_COUNT; kind++)
        for (int32_t i = 0; i < count; i++)
            try_move(&c, &candidates[i], kind);
    gather_before_views(&c);
    plait_arena_destroy(scratch);
    for (int32_t id = 0; id < nodes; id++)
        if (c.cuts[id].axis)
            return c.cuts;
    return NULL;
}
