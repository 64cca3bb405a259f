/* What a rank holds for its controller: an executor, and plans with their epochs. It changes only
 * through control messages, on the rank's main thread. */
#ifndef PLAIT_LAUNCH_HOLDINGS_H
#define PLAIT_LAUNCH_HOLDINGS_H

#include "comm/message.h"
#include "executor/executor.h"
#include "launch/job/board.h"

typedef struct plait_held_plan {
    struct plait_held_plan *next;
    plait_arena *arena;
    int64_t id;
    int64_t epoch; /* 0 while it may not run */
    plait_program program;
    plait_executable *executable;
    plait_weight_stamp *stamps; /* for each source, once it has had an epoch */
    int32_t stamp_count;
    void **pieces; /* room for the memory of main's inputs and then of its outputs */
} plait_held_plan;

/* Start one with the first two fields set. */
typedef struct plait_holdings {
    plait_placement_request placement;
    plait_board *board;
    plait_executor *executor; /* NULL before the controller's hello */
    plait_held_plan *plans;
    uint64_t objects_seen;
} plait_holdings;

/* Does what a message asks, and adds to `answer` any numbers, which are in `arena`. Pieces must be
 * on the board by now. */
PLAIT_MUST_CHECK plait_status plait_holdings_obey(plait_holdings *holdings, plait_arena *arena,
                                                  const plait_message *message,
                                                  plait_message *answer, plait_error *error);

/* NULL, with an error, unless that plan is held at that epoch. */
const plait_held_plan *plait_holdings_find(plait_holdings *holdings, int64_t id, int64_t epoch,
                                           plait_error *error);

void plait_holdings_free(plait_holdings *holdings);

#endif
