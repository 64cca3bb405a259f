/* Going through the meshes that a machine allows. */
#include "graph/base/integer.h"
#include "scheduler/split/split.h"

#include <math.h>
#include <stdlib.h>

/* Predictions err, so ranks must promise to take no more than this of the time in process, and each
 * doubling of them must save a little. */
static const double LEAVING_THE_PROCESS = 0.95, DOUBLING = 0.995;
/* An estimate of memory errs too. Above this part of the limit, thriftier splits are tried. */
static const double NEARLY_FULL = 0.7;

typedef struct choice {
    bool is_made;
    const plait_cut *cuts;
} choice;

typedef struct search {
    const plait_axes *axes;
    const plait_request *request;
    plait_arena *arena;
    int32_t rank_count;
    bool is_forced;
    /* The tensor level is searched once for each number of ways and each pressure, and the others
     * once in all, on the first mesh that has them. */
    choice (*tensor_choices)[PLAIT_PRESSURE_COUNT];
    choice data_choice, sequence_choice;
    /* Of the data level's largest axis: its units at the request's sizes, and the most at any. */
    int64_t batch, most_batch;
    bool allows_micro_batches;
    plait_split *splits;
    int32_t split_count;
} search;

static const plait_cut *find_cuts(search *s, const plait_split *split, plait_level level,
                                  plait_pressure pressure) {
    choice *known = level == PLAIT_LEVEL_DATA ? &s->data_choice
                    : level == PLAIT_LEVEL_SEQUENCE
                        ? &s->sequence_choice
                        : &s->tensor_choices[split->grid.mesh.ways[level]][pressure];
    if (level != PLAIT_LEVEL_TENSOR)
        pressure = PLAIT_PRESSURE_NONE;
    if (!known->is_made)
        *known = (choice){true, plait_choose_cuts(split, level, pressure, s->arena)};
    return known->cuts;
}

/* Micro-batches run one after another, so they cannot meet in a collective. They also run one
 * kernel, which has one number of groups. */
static void survey_batch(search *s) {
    plait_mesh mesh = {1, {s->rank_count, 1, 1}, 1};
    plait_split split = plait_split_start(s->axes, s->request, mesh, s->arena);
    const plait_cut *cuts = find_cuts(s, &split, PLAIT_LEVEL_DATA, PLAIT_PRESSURE_NONE);
    split.cuts[PLAIT_LEVEL_DATA] = cuts;
    s->allows_micro_batches = cuts != NULL;
    s->batch = s->most_batch = 1;
    for (int32_t id = 0, members = 0; cuts && id < s->axes->graph->node_count; id++) {
        plait_value node = s->axes->graph->nodes[id];
        const plait_axis *axis = cuts[id].axis;
        s->allows_micro_batches &= !plait_split_is_reduced(&split, PLAIT_LEVEL_DATA, node) &&
                                   !plait_split_is_gathered(&split, PLAIT_LEVEL_DATA, node);
        s->allows_micro_batches &= !s->axes->factors[id].groups ||
                                   plait_split_result_dim(&split, PLAIT_LEVEL_DATA, node) != 1;
        if (axis && axis->member_count > members) {
            members = axis->member_count;
            s->batch = (int64_t)fmax(1, plait_size_estimate(axis->units, s->request->symbols));
            s->most_batch = axis->units->high;
        }
    }
}

static bool has_room(const search *s, const plait_split *split) {
    return split->forecast.fits && (double)split->forecast.peak_bytes <
                                       NEARLY_FULL * (double)plait_memory_limit(s->request, 0);
}

static bool add_split(search *s, plait_split split, bool evens_weights) {
    plait_split_finish(&split, evens_weights, s->arena);
    PLAIT_PUSH(s->arena, s->splits, s->split_count, split);
    return has_room(s, &split);
}

/* Returns whether the split has room. A level that cuts nothing only wastes its ranks. */
static bool add_cuts(search *s, plait_split split, plait_pressure pressure) {
    const plait_mesh *mesh = &split.grid.mesh;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        if (mesh->ways[level] == 1 && (level != PLAIT_LEVEL_DATA || mesh->micro_batches == 1))
            continue;
        split.cuts[level] = find_cuts(s, &split, level, pressure);
        if (!split.cuts[level] && !s->is_forced)
            return has_room(s, &s->splits[0]);
    }
    return add_split(s, split, false) || (mesh->stages > 1 && add_split(s, split, true));
}

/* The search is local, so cutting every weight can also turn out to be the faster way. */
static void add_mesh(search *s, plait_mesh mesh) {
    plait_split split = plait_split_start(s->axes, s->request, mesh, s->arena);
    bool has_tensors = mesh.ways[PLAIT_LEVEL_TENSOR] > 1;
    if (!s->is_forced && has_tensors && !add_cuts(s, split, PLAIT_PRESSURE_NONE))
        add_cuts(s, split, PLAIT_PRESSURE_MILD);
    if (!add_cuts(s, split, PLAIT_PRESSURE_FORCED) && has_tensors)
        add_cuts(s, split, PLAIT_PRESSURE_UTMOST);
}

/* More micro-batches fill a pipeline sooner, but each reads the weights again. */
static void add_micro_batches(search *s, plait_mesh mesh) {
    enum { MOST_FOR_A_STAGE = 8 };
    int64_t share = (s->batch - 1) / mesh.ways[PLAIT_LEVEL_DATA] + 1;
    mesh.micro_batches = 1;
    add_mesh(s, mesh);
    for (int32_t each = 1; each <= MOST_FOR_A_STAGE && mesh.stages > 1; each *= 2) {
        int64_t length = (share - 1) / ((int64_t)each * mesh.stages) + 1;
        int32_t count = (int32_t)((share - 1) / length + 1);
        if (s->allows_micro_batches && count > mesh.micro_batches) {
            mesh.micro_batches = count;
            add_mesh(s, mesh);
        }
    }
}

/* `ways` go to the batch, or as many as it has rows or a divisor of them do, or none. The rest go
 * to the sequence. */
static void add_input_ways(search *s, plait_mesh mesh, int32_t ways) {
    int32_t rows = (int32_t)plait_min(ways, s->batch), divisor = rows;
    while (ways % divisor != 0)
        divisor--;
    const int32_t choices[] = {(int32_t)plait_min(ways, s->most_batch), rows, divisor, 1};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(choices); i++) {
        mesh.ways[PLAIT_LEVEL_DATA] = choices[i];
        mesh.ways[PLAIT_LEVEL_SEQUENCE] = ways / choices[i];
        if (i == 0 || choices[i] != choices[i - 1])
            add_micro_batches(s, mesh);
    }
}

/* Of many ranks, only the numbers that divide them or a host's, and the powers of two. */
static bool is_worth_trying(const search *s, int32_t count) {
    enum { FEW = 8 };
    const plait_machine_rank *ranks = s->request->machine->ranks;
    return s->rank_count <= FEW || s->rank_count % count == 0 || (count & (count - 1)) == 0 ||
           (ranks[count - 1].host == 0 && ranks[count].host != 0);
}

static void add_every_mesh(search *s) {
    for (int32_t tensor = 1; tensor <= s->rank_count; tensor++) {
        for (int32_t stages = 1; stages * tensor <= s->rank_count; stages++) {
            int32_t most = s->rank_count / (stages * tensor);
            if (!is_worth_trying(s, tensor) || !is_worth_trying(s, stages))
                continue;
            for (int32_t ways = most; ways >= 1; ways--)
                if (ways == most || ways == 1 ||
                    (stages == 1 && (ways == s->batch || is_worth_trying(s, ways))))
                    add_input_ways(s, (plait_mesh){stages, {1, 1, tensor}, 1}, ways);
        }
    }
}

static bool has_batch(const plait_graph *graph) {
    for (int32_t i = 0; i < graph->source_count; i++)
        if (graph->sources[i].role != PLAIT_ROLE_WEIGHT && graph->sources[i].shape.dims > 0)
            return true;
    return false;
}

/* Returns why the strategy cannot apply, or NULL. A batch of one is no error: it is on rank 0. */
static const char *force_strategy(search *s) {
    int32_t ranks = s->rank_count;
    switch (s->request->strategy) {
    case PLAIT_STRATEGY_DATA:
        add_mesh(s, (plait_mesh){1, {ranks, 1, 1}, 1});
        return has_batch(s->axes->graph) ? NULL
                                         : "data cannot apply: no input has a batch dimension";
    case PLAIT_STRATEGY_TENSOR:
        add_mesh(s, (plait_mesh){1, {1, 1, ranks}, 1});
        return s->splits[0].cuts[PLAIT_LEVEL_TENSOR]
                   ? NULL
                   : "tensor cannot apply: the graph has no weight that can be split";
    default:
        add_micro_batches(s, (plait_mesh){ranks, {1, 1, 1}, 1});
        return s->splits[0].stage_starts[1] < s->axes->graph->node_count
                   ? NULL
                   : "pipeline cannot apply: the graph has too little work for two stages";
    }
}

static double handicap(const plait_forecast *forecast) {
    return forecast->rank_count ? forecast->seconds / pow(DOUBLING, log2(forecast->rank_count))
                                : forecast->seconds * LEAVING_THE_PROCESS;
}

static int compare_splits(const void *left, const void *right) {
    const plait_split *a = *(const plait_split *const *)left,
                      *b = *(const plait_split *const *)right;
    double a_seconds = handicap(&a->forecast), b_seconds = handicap(&b->forecast);
    return a_seconds < b_seconds ? -1 : a_seconds > b_seconds ? 1 : (a > b) - (a < b);
}

/* Ties keep their order, so that the same request gives the same plan. */
static plait_split *sort_splits(const search *s) {
    const plait_split **order = PLAIT_NEW(s->arena, const plait_split *, s->split_count);
    for (int32_t i = 0; i < s->split_count; i++)
        order[i] = &s->splits[i];
    qsort(order, (size_t)s->split_count, sizeof(plait_split *), compare_splits);
    plait_split *sorted = PLAIT_NEW(s->arena, plait_split, s->split_count);
    for (int32_t i = 0; i < s->split_count; i++)
        sorted[i] = *order[i];
    return sorted;
}

plait_status plait_find_splits(const plait_axes *axes, const plait_request *request,
                               plait_arena *arena, plait_split **splits, int32_t *count,
                               plait_error *error) {
    int32_t ranks = request->machine->rank_count;
    search s = {.axes = axes,
                .request = request,
                .arena = arena,
                .rank_count = ranks,
                .is_forced = request->strategy != PLAIT_STRATEGY_AUTO || request->mesh.stages};
    s.tensor_choices = plait_arena_alloc(arena, (size_t)(ranks + 1) * sizeof *s.tensor_choices);
    if (ranks < 2 || !s.is_forced) {
        plait_split in_process = plait_split_start(axes, request, (plait_mesh){0}, arena);
        plait_split_finish(&in_process, false, arena);
        PLAIT_PUSH(arena, s.splits, s.split_count, in_process);
    }
    const char *refusal = NULL;
    if (ranks >= 2) {
        survey_batch(&s);
        plait_mesh asked = request->mesh;
        asked.micro_batches = s.allows_micro_batches ? asked.micro_batches : 1;
        if (asked.stages)
            add_mesh(&s, asked);
        else if (s.is_forced)
            refusal = force_strategy(&s);
        else
            add_every_mesh(&s);
    }
    *splits = sort_splits(&s);
    *count = s.split_count;
    return refusal ? plait_fail(error, PLAIT_UNSPLITTABLE, "strategy %s", refusal) : PLAIT_OK;
}
