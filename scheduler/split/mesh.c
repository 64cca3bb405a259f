#include "scheduler/split/mesh.h"

#include <math.h>

/* Ranks this near in speed are dealt to evenly: the difference may be only a measurement's. */
static const double SAME_SPEED = 0.85;
enum { MARKS_FOR_THE_FASTEST = 64 };

static int32_t find_stride(const plait_mesh *mesh, int32_t level) {
    int32_t stride = 1;
    for (int32_t inner = level + 1; inner < PLAIT_LEVEL_COUNT; inner++)
        stride *= mesh->ways[inner];
    return stride;
}

int32_t plait_mesh_stage_size(const plait_mesh *mesh) {
    return find_stride(mesh, -1);
}

plait_seat plait_mesh_seat(const plait_mesh *mesh, int32_t rank) {
    plait_seat seat = {.stage = rank / plait_mesh_stage_size(mesh)};
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        seat.at[level] = rank / find_stride(mesh, level) % mesh->ways[level];
    return seat;
}

plait_group plait_mesh_group(const plait_mesh *mesh, plait_level level, int32_t rank) {
    int32_t stride = find_stride(mesh, (int32_t)level), count = mesh->ways[level];
    return (plait_group){rank - rank / stride % count * stride, stride, count};
}

plait_link plait_find_link(const plait_machine *machine, int32_t first, int32_t last,
                           int32_t pairs) {
    int32_t host = machine->ranks[first].host, neighbours = 0;
    if (host == machine->ranks[last].host)
        return machine->within_host;
    for (int32_t r = 0; r < machine->rank_count && neighbours < pairs; r++)
        neighbours += machine->ranks[r].host == host;
    plait_link shared = machine->between_hosts;
    shared.bytes_per_s /= neighbours;
    return shared;
}

/* The link of the first group that spans hosts, if any does. */
static plait_link find_level_link(const plait_machine *machine, const plait_grid *grid,
                                  plait_level level) {
    for (int32_t rank = 0; rank < grid->rank_count; rank++) {
        plait_group group = plait_mesh_group(&grid->mesh, level, rank);
        if (machine->ranks[group.first].host != machine->ranks[rank].host)
            return plait_find_link(machine, group.first, rank, group.stride);
    }
    return machine->within_host;
}

/* Gives each of `count` places, `stride` ranks apart, the speed of its slowest rank, and leaves in
 * `left` what each rank has beyond that. */
static double *take_speeds(double *left, int32_t rank_count, int32_t stride, int32_t count,
                           plait_arena *arena) {
    double *speeds = PLAIT_NEW(arena, double, count);
    for (int32_t place = 0; place < count; place++)
        speeds[place] = rank_count ? INFINITY : 1;
    for (int32_t r = 0; r < rank_count; r++)
        speeds[r / stride % count] = fmin(speeds[r / stride % count], left[r]);
    for (int32_t r = 0; r < rank_count; r++)
        left[r] /= speeds[r / stride % count];
    return speeds;
}

static int64_t *make_marks(const double *speeds, int32_t count, plait_arena *arena) {
    double least = INFINITY, most = 0;
    for (int32_t place = 0; place < count; place++) {
        least = fmin(least, speeds[place]);
        most = fmax(most, speeds[place]);
    }
    if (least >= SAME_SPEED * most)
        return NULL;
    int64_t *marks = PLAIT_NEW(arena, int64_t, count + 1);
    for (int32_t place = 0; place < count; place++)
        marks[place + 1] = marks[place] + llround(MARKS_FOR_THE_FASTEST * speeds[place] / most);
    return marks;
}

plait_grid plait_grid_make(const plait_machine *machine, plait_mesh mesh, double flops,
                           double bytes, plait_arena *arena) {
    plait_grid grid = {.mesh = mesh, .fastest = &machine->controller};
    if (mesh.stages == 0)
        grid.mesh = (plait_mesh){1, {1, 1, 1}, 1};
    int32_t stage_size = plait_mesh_stage_size(&grid.mesh);
    grid.rank_count = mesh.stages * stage_size;
    double *left = PLAIT_NEW(arena, double, grid.rank_count), most = 0;
    for (int32_t r = 0; r < grid.rank_count; r++) {
        const plait_machine_rank *rank = &machine->ranks[r];
        left[r] = 1 / ((1 + flops) / rank->flops_per_s + bytes / rank->memory_bytes_per_s);
        grid.fastest = left[r] > most ? rank : grid.fastest;
        most = fmax(most, left[r]);
    }
    for (int32_t r = 0; r < grid.rank_count; r++)
        left[r] /= most;
    grid.stage_speeds = take_speeds(left, grid.rank_count, stage_size, grid.mesh.stages, arena);
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        int32_t ways = grid.mesh.ways[level];
        grid.speeds[level] =
            take_speeds(left, grid.rank_count, find_stride(&grid.mesh, level), ways, arena);
        grid.marks[level] = make_marks(grid.speeds[level], ways, arena);
        grid.links[level] = find_level_link(machine, &grid, level);
    }
    return grid;
}

plait_stretch plait_deal_evenly(plait_sizes *sizes, plait_size units, int32_t index,
                                int32_t count) {
    plait_size parts = plait_size_const(sizes, count);
    plait_size spare =
        plait_size_min(sizes, plait_size_mod(sizes, units, parts), plait_size_const(sizes, index));
    plait_size before = plait_size_affine(sizes, plait_size_div(sizes, units, parts), index, 0);
    return (plait_stretch){
        plait_size_add(sizes, before, spare),
        plait_size_ceil_div(sizes, plait_size_affine(sizes, units, 1, -index), count)};
}

bool plait_deals_equally(const plait_grid *grid, plait_level level, plait_size units,
                         int32_t parts) {
    return plait_size_is_const(units) && !grid->marks[level] &&
           units->constant % ((int64_t)grid->mesh.ways[level] * parts) == 0;
}

plait_stretch plait_deal(plait_sizes *sizes, const plait_grid *grid, plait_level level,
                         plait_size units, int32_t place) {
    const int64_t *marks = grid->marks[level];
    if (!marks)
        return plait_deal_evenly(sizes, units, place, grid->mesh.ways[level]);
    int64_t total = marks[grid->mesh.ways[level]];
    plait_size ends[2];
    for (int32_t i = 0; i < 2; i++)
        ends[i] =
            plait_size_div(sizes, plait_size_affine(sizes, units, marks[place + i], total / 2),
                           plait_size_const(sizes, total));
    return (plait_stretch){ends[0], plait_size_sub(sizes, ends[1], ends[0])};
}
