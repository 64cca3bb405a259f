/* From the nodes of a split to its stages, and to the time and memory of a whole call. */
#include "graph/base/integer.h"
#include "scheduler/split/split.h"

#include <math.h>

/* One micro-batch, up to where a stage might start. */
typedef struct seam {
    double compute, seconds, weight_bytes; /* of all the nodes before it */
    double passed_bytes, passed_count;     /* of the values that cross it */
    double held_bytes;                     /* of those among them that are sure to be stored */
} seam;

int64_t plait_memory_limit(const plait_request *request, int32_t rank) {
    const plait_machine *machine = request->machine;
    int64_t own = (rank < 0 ? &machine->controller : &machine->ranks[rank])->memory_bytes;
    return request->memory_limit_bytes ? request->memory_limit_bytes : own ? own : INT64_MAX;
}

/* The process itself and MPI take this much. A limit that is too small for any process still
 * counts for tensors, and so the allowance is at most a quarter of it. */
enum { PROCESS_BYTES = 32 << 20 };

int64_t plait_memory_needed(double bytes) {
    return (int64_t)fmin(bytes + fmin(PROCESS_BYTES, bytes / 3), 0x1p62);
}

double plait_memory_for_tensors(int64_t needed_bytes) {
    return (double)needed_bytes - fmin(PROCESS_BYTES, (double)needed_bytes / 4);
}

/* By node id, with one more for the end. */
static seam *find_seams(const plait_split *split, plait_arena *arena) {
    const plait_axes *axes = split->axes;
    seam *seams = PLAIT_NEW(arena, seam, axes->graph->node_count + 1);
    for (int32_t id = 0; id < axes->graph->node_count; id++) {
        plait_value node = axes->graph->nodes[id];
        seam added = {0}, *next = &seams[id + 1];
        if (axes->derived[id]) {
            added.seconds = added.compute = plait_compute_seconds(split, node);
            for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
                if (split->cuts[level])
                    added.seconds += plait_collective_seconds(split, level, node);
            added.weight_bytes = plait_weight_bytes(split, node);
        }
        if (axes->last_needs[id] > id) {
            seam *past = &seams[axes->last_needs[id] + 1];
            past->passed_bytes -= added.passed_bytes = plait_result_bytes(split, node);
            past->passed_count -= added.passed_count = 1;
            past->held_bytes -= added.held_bytes = axes->work[id].waves ? added.passed_bytes : 0;
        }
        next->compute = seams[id].compute + added.compute;
        next->seconds = seams[id].seconds + added.seconds;
        next->weight_bytes = seams[id].weight_bytes + added.weight_bytes;
        next->passed_bytes += seams[id].passed_bytes + added.passed_bytes;
        next->passed_count += seams[id].passed_count + added.passed_count;
        next->held_bytes += seams[id].held_bytes + added.held_bytes;
    }
    return seams;
}

/* From the stage before this one. */
static plait_link find_stage_link(const plait_split *split, int32_t stage) {
    int32_t size = plait_mesh_stage_size(&split->grid.mesh);
    return plait_find_link(split->request->machine, (stage - 1) * size, (stage + 1) * size - 1,
                           size);
}

static double passing_seconds(plait_link link, const seam *at) {
    return at->passed_count * link.latency_s + at->passed_bytes / link.bytes_per_s;
}

static double find_load(const plait_split *split, const seam *at, bool evens_weights) {
    return evens_weights ? at->weight_bytes / split->grid.fastest->memory_bytes_per_s : at->seconds;
}

/* The stage before takes its share of what is left, give or take what makes less to send. Stages
 * for which no work is left start at the end, and are empty. */
static int32_t find_stage_start(const plait_split *split, const seam *seams, int32_t stage,
                                bool evens_weights) {
    const plait_grid *grid = &split->grid;
    int32_t from = split->stage_starts[stage - 1], end = split->axes->graph->node_count, best = end;
    double speed = 0, done = find_load(split, &seams[from], evens_weights);
    for (int32_t later = stage - 1; later < grid->mesh.stages; later++)
        speed += evens_weights ? 1 : grid->stage_speeds[later];
    double target = done + (find_load(split, &seams[end], evens_weights) - done) *
                               (evens_weights ? 1 : grid->stage_speeds[stage - 1]) / speed;
    plait_link link = find_stage_link(split, stage);
    double least = INFINITY, repeats = 1 + grid->mesh.micro_batches;
    for (int32_t id = from + 1; id < end && seams[id].seconds < seams[end].seconds; id++) {
        double over = (find_load(split, &seams[id], evens_weights) - target) * repeats;
        if (over > least)
            break;
        double passing = passing_seconds(link, &seams[id]);
        double cost = fabs(over) + passing +
                      (evens_weights ? 0 : fmax(0, passing - (target - done)) * repeats);
        if (split->axes->may_start_stage[id] && seams[id].seconds > seams[from].seconds &&
            cost <= least) {
            least = cost;
            best = id;
        }
    }
    return best;
}

static double count_remote_ranks(const plait_split *split, int32_t stage) {
    int32_t size = plait_mesh_stage_size(&split->grid.mesh), count = 0;
    for (int32_t r = stage * size; r < (stage + 1) * size; r++)
        count += split->request->machine->ranks[r].host != 0;
    return count;
}

/* An input or an output in one stage: the time to move it, and what a rank holds of it. */
typedef struct traffic {
    double seconds, held_bytes;
} traffic;

/* `user` is the input's first, or the output itself. */
static void add_port(const plait_split *split, plait_value port, plait_value user, int32_t stage,
                     traffic *sum) {
    const plait_machine *machine = split->request->machine;
    const plait_mesh *mesh = &split->grid.mesh;
    double bytes = split->axes->work[port->id].bytes, held = bytes;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        if (plait_split_result_dim(split, level, user) >= 0)
            held /= mesh->ways[level];
    double each = port == user ? bytes / plait_mesh_stage_size(mesh) : held;
    sum->held_bytes += held;
    sum->seconds +=
        bytes / machine->call_within_host.bytes_per_s +
        count_remote_ranks(split, stage) * each / machine->call_between_hosts.bytes_per_s;
}

/* Also finds the memory that a rank of the stage needs for tensors. */
static double find_port_seconds(const plait_split *split, const seam *seams, int32_t stage,
                                double *bytes) {
    const plait_axes *axes = split->axes;
    int32_t start = split->stage_starts[stage], end = split->stage_starts[stage + 1];
    bool is_rank = split->grid.rank_count > 0;
    traffic ports = {0};
    double temporaries = 0, largest = 0;
    for (int32_t id = start; id < end; id++) {
        plait_value node = axes->graph->nodes[id];
        temporaries = fmax(temporaries, seams[id].held_bytes);
        largest = fmax(largest, seams[id + 1].weight_bytes - seams[id].weight_bytes);
        if (is_rank && axes->users[id].is_output)
            add_port(split, node, node, stage, &ports);
        for (int32_t i = 0; is_rank && axes->derived[id] && i < node->arg_count; i++)
            if (plait_axes_is_input(axes, node->args[i]) &&
                axes->users[node->args[i]->id].nodes[0] == node)
                add_port(split, node->args[i], node, stage, &ports);
    }
    /* A weight that has come to a rank is there twice, until it has been packed. */
    *bytes = fmax(is_rank * 2 * largest, seams[end].weight_bytes - seams[start].weight_bytes +
                                             temporaries + ports.held_bytes);
    return ports.seconds;
}

static bool fits_stage(const plait_split *split, int32_t stage, int64_t bytes) {
    int32_t size = plait_mesh_stage_size(&split->grid.mesh);
    for (int32_t r = stage * size; r < (stage + 1) * size; r++)
        if (bytes > plait_memory_limit(split->request, split->grid.rank_count ? r : -1))
            return false;
    return true;
}

/* The first micro-batch goes through every stage and link, and each further one adds the longest of
 * those. Within a host it is the receiver that copies, so there a send does not overlap. */
static void add_stages(plait_split *split, const seam *seams) {
    const plait_machine *machine = split->request->machine;
    plait_forecast *forecast = &split->forecast;
    double batches = split->grid.mesh.micro_batches, longest = 0;
    int32_t size = plait_mesh_stage_size(&split->grid.mesh);
    for (int32_t s = 0; s < split->grid.mesh.stages; s++) {
        const seam *start = &seams[split->stage_starts[s]],
                   *end = &seams[split->stage_starts[s + 1]];
        double speed = split->grid.stage_speeds[s], bytes;
        double compute = (end->compute - start->compute) / speed;
        double busy = compute + (end->seconds - start->seconds) - (end->compute - start->compute);
        plait_link link = s ? find_stage_link(split, s) : machine->within_host;
        double passing = passing_seconds(link, start);
        bool overlaps = s && machine->ranks[(s - 1) * size].host != machine->ranks[s * size].host;
        longest = fmax(longest, overlaps ? fmax(busy, passing) : busy + passing);
        forecast->seconds += busy + passing + find_port_seconds(split, seams, s, &bytes);
        split->compute_seconds[s] = compute * batches;
        forecast->compute_seconds = fmax(forecast->compute_seconds, compute * batches);
        forecast->peak_bytes = plait_max(forecast->peak_bytes, plait_memory_needed(bytes));
        forecast->fits &= fits_stage(split, s, plait_memory_needed(bytes));
    }
    forecast->seconds += (batches - 1) * longest;
}

static const char *name_mesh(const plait_grid *grid) {
    static const char *const names[] = {
        "one rank",
        "data split",
        "sequence split",
        "data and sequence split",
        "tensor split",
        "data and tensor split",
        "sequence and tensor split",
        "data, sequence and tensor split",
        "pipeline split",
        "pipeline and data split",
        "pipeline and sequence split",
        "pipeline, data and sequence split",
        "pipeline and tensor split",
        "pipeline, data and tensor split",
        "pipeline, sequence and tensor split",
        "pipeline, data, sequence and tensor split",
    };
    int32_t row = (grid->mesh.stages > 1) << PLAIT_LEVEL_COUNT;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        row |= (grid->mesh.ways[level] > 1) << level;
    return grid->rank_count ? names[row] : "in process";
}

void plait_split_finish(plait_split *split, bool evens_weights, plait_arena *arena) {
    const plait_machine *machine = split->request->machine;
    const plait_grid *grid = &split->grid;
    plait_arena *scratch = plait_arena_create();
    const seam *seams = find_seams(split, scratch);
    split->stage_starts = PLAIT_NEW(arena, int32_t, grid->mesh.stages + 1);
    split->compute_seconds = PLAIT_NEW(arena, double, grid->mesh.stages);
    for (int32_t stage = 1; stage < grid->mesh.stages; stage++)
        split->stage_starts[stage] = find_stage_start(split, seams, stage, evens_weights);
    split->stage_starts[grid->mesh.stages] = split->axes->graph->node_count;
    split->forecast = (plait_forecast){
        .name = name_mesh(grid), .rank_count = grid->rank_count, .mesh = grid->mesh, .fits = true};
    /* Idle ranks are woken too. */
    if (grid->rank_count)
        split->forecast.seconds = machine->ranks[machine->rank_count - 1].host
                                      ? machine->call_between_hosts.latency_s
                                      : machine->call_within_host.latency_s;
    add_stages(split, seams);
    plait_arena_destroy(scratch);
}
