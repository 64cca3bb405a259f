/* Choosing axes: greedily, starting with those that communicate least for the time they save. */
#include "scheduler/split/split.h"

#include <math.h>
#include <stdlib.h>

typedef struct candidate {
    const plait_axis *axis;
    double saved, transfer; /* seconds */
} candidate;

typedef struct search {
    const plait_axes *axes;
    const plait_request *request;
    plait_arena *arena;
    candidate *candidates;
    int32_t candidate_count;
    const candidate **by_axis;
} search;

static plait_split start_split(const search *s, const char *name, int32_t rank_count) {
    return (plait_split){.axes = s->axes,
                         .request = s->request,
                         .name = name,
                         .rank_count = rank_count,
                         .cuts = PLAIT_NEW(s->arena, plait_cut, s->axes->graph->node_count)};
}

static void set_cuts(plait_split *split, const plait_axis *axis, bool taken) {
    for (int32_t i = 0; i < axis->member_count; i++)
        split->cuts[axis->members[i].node->id] =
            (plait_cut){taken ? axis : NULL, axis->members[i].factor};
}

/* What the axis does alone. `split` is left without cuts, as it came. */
static candidate weigh(plait_split *split, const plait_axis *axis) {
    candidate weighed = {.axis = axis};
    for (int32_t i = 0; i < axis->member_count; i++)
        weighed.saved += plait_node_time(split, axis->members[i].node).compute;
    set_cuts(split, axis, true);
    for (int32_t i = 0; i < axis->member_count; i++) {
        plait_time time = plait_node_time(split, axis->members[i].node);
        weighed.saved -= time.compute;
        weighed.transfer += time.transfer;
    }
    set_cuts(split, axis, false);
    return weighed;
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

static void find_candidates(search *s) {
    plait_split trial = start_split(s, "", s->request->machine->rank_count);
    s->candidates = PLAIT_NEW(s->arena, candidate, s->axes->axis_count);
    for (int32_t i = 0; i < s->axes->axis_count; i++)
        if (s->axes->axes[i].units->high > 1)
            s->candidates[s->candidate_count++] = weigh(&trial, &s->axes->axes[i]);
    qsort(s->candidates, (size_t)s->candidate_count, sizeof(candidate), compare_candidates);
    s->by_axis = PLAIT_NEW(s->arena, const candidate *, s->axes->axis_count);
    for (const candidate *c = s->candidates; c < s->candidates + s->candidate_count; c++)
        s->by_axis[c->axis - s->axes->axes] = c;
}

static void take_if_free(plait_split *split, const plait_axis *axis) {
    for (int32_t i = 0; i < axis->member_count; i++)
        if (split->cuts[axis->members[i].node->id].axis)
            return;
    set_cuts(split, axis, true);
    split->axis_count++;
}

static bool is_gain(const candidate *c) {
    return c->saved > c->transfer;
}

/* Forced, the batch that holds the most work is split whatever that costs. */
static plait_split split_data(const search *s, bool forced) {
    plait_split split = start_split(s, "data", s->request->machine->rank_count);
    const candidate *main = NULL;
    for (const candidate *c = s->candidates; c < s->candidates + s->candidate_count; c++)
        if (c->axis->cuts_batch && (forced || is_gain(c)) && (!main || c->saved > main->saved))
            main = c;
    if (main)
        take_if_free(&split, main->axis);
    for (const candidate *c = s->candidates; c < s->candidates + s->candidate_count; c++)
        if (is_gain(c) && (c->axis->cuts_batch || (!forced && !c->axis->cuts_weights)))
            take_if_free(&split, c->axis);
    return split;
}

/* Takes an axis in place of those in its way, if it does better than all of them together. Forced,
 * the point is to split work, so it must split about as much; or far more, if it is slower. This
 * undoes a cheap early choice, such as the columns of a last matmul, that blocks a better one. */
static void take_if_better(const search *s, plait_split *split, const candidate *c, bool forced) {
    const candidate **displaced = NULL;
    int32_t count = 0;
    double saved = 0, transfer = 0;
    for (int32_t i = 0; i < c->axis->member_count; i++) {
        const plait_axis *other = split->cuts[c->axis->members[i].node->id].axis;
        if (!other)
            continue;
        const candidate *rival = s->by_axis[other - s->axes->axes];
        PLAIT_PUSH(s->arena, displaced, count, rival);
        saved += rival->saved;
        transfer += rival->transfer;
        set_cuts(split, other, false);
    }
    bool faster = c->saved - c->transfer > saved - transfer;
    bool better = count == 0 || (forced ? c->saved > (faster ? 0.9 : 1.5) * saved : faster);
    if (better)
        set_cuts(split, c->axis, true);
    for (int32_t i = 0; !better && i < count; i++)
        set_cuts(split, displaced[i]->axis, true);
    split->axis_count += better ? 1 - count : 0;
}

static plait_split split_tensors(const search *s, bool forced) {
    plait_split split = start_split(s, "tensor", s->request->machine->rank_count);
    for (int32_t pass = 0; pass < 2; pass++) {
        for (const candidate *c = s->candidates; c < s->candidates + s->candidate_count; c++) {
            if (!c->axis->cuts_weights || c->axis->cuts_batch || !(forced || is_gain(c)))
                continue;
            /* A table of positions puts weights on the sequence, which is no split of tensors. */
            if (pass == 0 && !c->axis->cuts_inputs)
                take_if_free(&split, c->axis);
            else if (pass == 1 && (!c->axis->cuts_inputs || split.axis_count == 0))
                take_if_better(s, &split, c, forced);
        }
    }
    return split;
}

static bool has_batch(const plait_graph *graph) {
    for (int32_t i = 0; i < graph->source_count; i++)
        if (graph->sources[i].role != PLAIT_ROLE_WEIGHT && graph->sources[i].shape.dims > 0)
            return true;
    return false;
}

static plait_status force(const search *s, plait_split *split, plait_error *error) {
    if (s->request->strategy == PLAIT_STRATEGY_PIPELINE)
        return plait_fail(error, PLAIT_UNSUPPORTED,
                          "strategy pipeline cannot apply: Plait splits by data or by tensor");
    if (s->request->strategy == PLAIT_STRATEGY_DATA) {
        /* A batch of one is no error: it is all on rank 0. */
        *split = split_data(s, true);
        return has_batch(s->axes->graph)
                   ? PLAIT_OK
                   : plait_fail(error, PLAIT_UNSPLITTABLE,
                                "strategy data cannot apply: no input has a batch dimension");
    }
    *split = split_tensors(s, true);
    return split->axis_count
               ? PLAIT_OK
               : plait_fail(
                     error, PLAIT_UNSPLITTABLE,
                     "strategy tensor cannot apply: the graph has no weight that can be split");
}

static int compare_splits(const void *left, const void *right) {
    const plait_split *a = left, *b = right;
    return a->seconds < b->seconds ? -1 : a->seconds > b->seconds;
}

plait_status plait_find_splits(const plait_axes *axes, const plait_request *request,
                               plait_arena *arena, plait_split splits[PLAIT_MOST_SPLITS],
                               int32_t *count, plait_error *error) {
    search s = {.axes = axes, .request = request, .arena = arena};
    splits[0] = start_split(&s, "none", 0);
    *count = 1;
    if (request->machine->rank_count > 1) {
        find_candidates(&s);
        if (request->strategy != PLAIT_STRATEGY_AUTO) {
            PLAIT_TRY(force(&s, &splits[0], error));
        } else {
            splits[*count] = split_data(&s, false);
            *count += splits[*count].axis_count > 0;
            /* Under a memory limit, splitting every weight may be the only way to fit. */
            splits[*count] = split_tensors(&s, request->memory_limit_bytes > 0);
            *count += splits[*count].axis_count > 0;
        }
    }
    for (int32_t i = 0; i < *count; i++)
        splits[i].seconds = plait_split_seconds(&splits[i]);
    qsort(splits, (size_t)*count, sizeof *splits, compare_splits);
    return PLAIT_OK;
}
