/* Memory that the ranks of one host share, through which they show each other a little data. It
 * spares small collectives MPI's matching and its system calls. Every function is collective. */
#ifndef PLAIT_COMM_WINDOW_H
#define PLAIT_COMM_WINDOW_H

#include "comm/checked.h"
#include "graph/base/arena.h"

typedef struct plait_window {
    MPI_Comm comm;
    MPI_Win memory;
    int member, count;
    char **starts;      /* of each member's memory */
    int64_t room_bytes; /* the most that a member may show */
    uint64_t turn;
} plait_window;

/* The communicator is borrowed, and its ranks share a host. */
PLAIT_MUST_CHECK plait_status plait_window_open(plait_window *window, MPI_Comm comm,
                                                plait_arena *arena, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_window_close(plait_window *window, plait_error *error);

/* Shows this rank's data, and waits until every member has shown its own. */
PLAIT_MUST_CHECK plait_status plait_window_show(plait_window *window, const void *data,
                                                int64_t bytes, plait_error *error);
/* What a member showed. It stays until this rank shows something else. Not collective. */
const void *plait_window_see(const plait_window *window, int member);

#endif
