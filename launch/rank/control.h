/* A rank's control thread. It alone talks to the controller, so heartbeats go on however long the
 * main thread computes or waits in MPI. It never calls MPI. */
#ifndef PLAIT_LAUNCH_CONTROL_H
#define PLAIT_LAUNCH_CONTROL_H

#include "comm/message.h"
#include "launch/job/board.h"

typedef struct plait_control plait_control;

/* Says hello. From then on it rings the board's bell for each message, and at the end of the job.
 * `connection` is the one to the job's door; it and the board are borrowed. */
PLAIT_MUST_CHECK plait_status plait_control_start(const char *folder, int32_t rank, int connection,
                                                  const plait_board *board, plait_control **control,
                                                  plait_error *error);

/* Whether the controller has said stop, or is gone. */
bool plait_control_is_over(const plait_control *control);

/* The message that awaits an answer, or NULL. What the answer points to goes in `arena`, which
 * lasts until it has been sent. */
const plait_message *plait_control_take(plait_control *control, plait_arena **arena);
void plait_control_answer(plait_control *control, const plait_message *answer);

/* For a control that is over, and whose last message, if it was taken, has been answered. */
void plait_control_destroy(plait_control *control);

#endif
