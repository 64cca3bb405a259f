/* The symbols of one rank's graph. After those of the call come two for each kind of axis that a
 * level cuts: where the rank's share starts, and how long it is if that can vary. Ranks whose
 * shares differ in nothing else therefore have one graph, and one set of kernels. */
#ifndef PLAIT_SCHEDULER_FRAME_H
#define PLAIT_SCHEDULER_FRAME_H

#include "scheduler/split/split.h"

typedef struct plait_slot {
    plait_level level;
    int32_t kind;
} plait_slot;

typedef struct plait_slots {
    plait_slot *at;
    int32_t count;
} plait_slots;

/* The kinds of axis that a split cuts, on each level. */
plait_slots plait_find_slots(const plait_split *split, plait_arena *arena);

typedef struct plait_frame {
    const plait_split *split;
    plait_slots slots;
    plait_seat seat;
    plait_stretch *shares; /* by slot, in units */
    int32_t symbol_count;
    bool *is_fixed;   /* by symbol: it is the same in every call and micro-batch */
    int64_t *typical; /* by symbol: the values to tune for */
} plait_frame;

plait_frame plait_frame_make(const plait_split *split, plait_slots slots, int32_t rank,
                             plait_arena *arena);

/* The rank's share of a dimension of `extent`, on an axis. */
plait_stretch plait_frame_share(const plait_frame *frame, const plait_axis *axis,
                                plait_size extent);

/* What the symbols after the call's stand for in one micro-batch, in terms of the call's. */
plait_size *plait_frame_define(const plait_frame *frame, int32_t micro_batch, plait_arena *arena);

#endif
