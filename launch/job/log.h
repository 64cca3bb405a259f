/* All that mpirun and its ranks print, which is the only news of ranks that have not yet reached
 * the controller. Until one has, it keeps printing a line of the roll, so that the controller can
 * tell a rank that is stuck from those that wait for it. Ranks have mpirun's numbers here. */
#ifndef PLAIT_LAUNCH_LOG_H
#define PLAIT_LAUNCH_LOG_H

#include <stdbool.h>

#include "graph/base/arena.h"

/* A line of the roll is the mark, the rank, its host, and one of the two states. */
#define PLAIT_ROLL_MARK "plait-roll "
#define PLAIT_ROLL_STARTING "starting"
#define PLAIT_ROLL_STARTED "started"

typedef struct plait_log {
    plait_arena *arena;
    int file;
    int64_t read_bytes;
    struct plait_roll_entry *roll;
    int32_t rank_count;
} plait_log;

/* It lives in `arena`, and its file is the caller's to close. */
PLAIT_MUST_CHECK plait_status plait_log_create(plait_arena *arena, int32_t rank_count,
                                               plait_log *log, plait_error *error);

/* Reads what is new after `passed_ms`, and fails if a rank that is starting has fallen silent. */
PLAIT_MUST_CHECK plait_status plait_log_call_roll(plait_log *log, int64_t passed_ms,
                                                  int32_t timeout_ms, plait_error *error);

/* Both fail with one line on what went wrong, as far as the log tells: the first for an mpirun that
 * has ended, the second if ranks are still missing after `seconds`. That passes if all were heard.
 */
PLAIT_MUST_CHECK plait_status plait_log_explain_end(plait_log *log, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_log_explain_delay(const plait_log *log, int32_t seconds,
                                                      plait_error *error);

#endif
