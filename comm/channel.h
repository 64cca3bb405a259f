/* Control messages over ZeroMQ: one ROUTER in the controller, and a DEALER in each rank.
 *
 * The messages carry native code. Ranks on the controller's host meet it at a socket file inside
 * `folder`, which must be private to its user; comm/network.h is for the others. A channel belongs
 * to one thread at a time. */
#ifndef PLAIT_COMM_CHANNEL_H
#define PLAIT_COMM_CHANNEL_H

#include <stdbool.h>

#include "comm/message.h"

typedef struct plait_channel plait_channel;

/* The controller's end. */
PLAIT_MUST_CHECK plait_status plait_channel_listen(const char *folder, int32_t rank_count,
                                                   plait_channel **channel, plait_error *error);
/* A rank's end. What it sends is kept until the controller listens. */
PLAIT_MUST_CHECK plait_status plait_channel_connect(const char *folder, int32_t rank,
                                                    plait_channel **channel, plait_error *error);
/* Messages that have not left yet are dropped. */
void plait_channel_destroy(plait_channel *channel);

/* The controller names the `rank`, which must have spoken first; a rank's end ignores it. Fails
 * with PLAIT_RANK if that rank is not connected, or the queue stays full. A heartbeat is dropped
 * instead. */
PLAIT_MUST_CHECK plait_status plait_channel_send(plait_channel *channel, int32_t rank,
                                                 const plait_message *message, plait_error *error);

/* Sleeps until a message is waiting, `descriptor` can be read, or the time is up; a signal or a
 * caller at the network's gate may end it sooner. Returns whether a message is waiting. A negative
 * descriptor is ignored. */
bool plait_channel_wait(plait_channel *channel, int descriptor, int32_t timeout_ms);

/* Takes a message that is waiting, into `arena`. On the controller's end, `rank` is its sender; on
 * a rank's, it is left alone. */
PLAIT_MUST_CHECK plait_status plait_channel_receive(plait_channel *channel, plait_arena *arena,
                                                    int32_t *rank, plait_message *message,
                                                    plait_error *error);

#endif
