/* Copies the parts of the controller's board that remote ranks read to their own boards, and what
 * they write back, by the routes in the boards' slots. Both functions are collective among those
 * that have a courier, and do nothing on other ranks. */
#ifndef PLAIT_LAUNCH_RELAY_H
#define PLAIT_LAUNCH_RELAY_H

#include "comm/courier.h"
#include "launch/job/board.h"

typedef struct plait_relay {
    plait_courier *courier; /* may be NULL */
    const plait_board *board;
    int32_t rank;
    int32_t first_remote;
} plait_relay;

PLAIT_MUST_CHECK plait_status plait_relay_deliver(const plait_relay *relay, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_relay_collect(const plait_relay *relay, plait_error *error);

#endif
