/* A mesh laid over a machine: where each rank sits, how fast it is, and what it is dealt. */
#ifndef PLAIT_SCHEDULER_MESH_H
#define PLAIT_SCHEDULER_MESH_H

#include "scheduler/narrow.h"
#include "scheduler/schedule.h"

typedef struct plait_seat {
    int32_t stage;
    int32_t at[PLAIT_LEVEL_COUNT];
} plait_seat;

/* A rank is no slower than `fastest`, times the speed of its stage and of its place on each level.
 */
typedef struct plait_grid {
    plait_mesh mesh;
    int32_t rank_count; /* 0 in process */
    const plait_machine_rank *fastest;
    double *stage_speeds;
    double *speeds[PLAIT_LEVEL_COUNT];
    /* For a level whose speeds differ, whole numbers that grow by each place's. Otherwise NULL. */
    int64_t *marks[PLAIT_LEVEL_COUNT];
    plait_link links[PLAIT_LEVEL_COUNT]; /* as one group has it, while the others use it too */
} plait_grid;

/* Speeds are for work that has `flops`, and reads `bytes` of memory. A mesh of no stages is the
 * controller. */
plait_grid plait_grid_make(const plait_machine *machine, plait_mesh mesh, double flops,
                           double bytes, plait_arena *arena);

int32_t plait_mesh_stage_size(const plait_mesh *mesh);
plait_seat plait_mesh_seat(const plait_mesh *mesh, int32_t rank);
/* The ranks that differ from this one only in their place on the level. */
plait_group plait_mesh_group(const plait_mesh *mesh, plait_level level, int32_t rank);
/* The link between ranks `first` and `last`, while `pairs` such pairs talk side by side. */
plait_link plait_find_link(const plait_machine *machine, int32_t first, int32_t last,
                           int32_t pairs);

/* Part `index` of `count` even ones. The first get the spare units, so there are two lengths. */
plait_stretch plait_deal_evenly(plait_sizes *sizes, plait_size units, int32_t index, int32_t count);
/* Whether every place gets the same constant number, which falls evenly into `parts`. */
bool plait_deals_equally(const plait_grid *grid, plait_level level, plait_size units,
                         int32_t parts);
/* The units of one place on a level. */
plait_stretch plait_deal(plait_sizes *sizes, const plait_grid *grid, plait_level level,
                         plait_size units, int32_t place);

#endif
