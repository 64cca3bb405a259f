/* A rank's control thread. It alone talks to the controller, so heartbeats are answered however
 * long the main thread computes or waits in MPI. It never calls MPI. */
#ifndef PLAIT_LAUNCH_CONTROL_H
#define PLAIT_LAUNCH_CONTROL_H

#include "comm/channel.h"
#include "launch/job/board.h"

typedef struct plait_control plait_control;

/* All of these are borrowed. */
typedef struct plait_control_request {
    plait_channel *channel; /* for the thread alone, until it is destroyed */
    int lifeline;           /* a connection that hangs up when the controller is gone */
    const plait_board *board;
    plait_span cards; /* for the hello of rank 0 */
    /* If not 0, the process is killed this long after the job is over, even if it is stuck. */
    unsigned grace_s;
} plait_control_request;

/* Says hello. From then on it rings the board's bell for each message, and at the end of the job.
 */
PLAIT_MUST_CHECK plait_status plait_control_start(const plait_control_request *request,
                                                  plait_control **control, plait_error *error);

/* Whether the controller has said stop, or is gone. */
bool plait_control_is_over(const plait_control *control);

/* The message that awaits an answer, or NULL. What the answer points to goes in `arena`, which
 * lasts until it has been sent. */
const plait_message *plait_control_take(plait_control *control, plait_arena **arena);
void plait_control_answer(plait_control *control, const plait_message *answer);

/* For a control that is over, and whose last message, if it was taken, has been answered. */
void plait_control_destroy(plait_control *control);

#endif
