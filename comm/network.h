/* The control channel between hosts: TCP, encrypted with CURVE, and open only to listed keys.
 *
 * Every process makes its own keys for each job, and no secret key ever leaves its process. */
#ifndef PLAIT_COMM_NETWORK_H
#define PLAIT_COMM_NETWORK_H

#include "comm/channel.h"

typedef struct plait_key {
    char text[41];
} plait_key;

typedef struct plait_key_pair {
    plait_key public, secret;
} plait_key_pair;

PLAIT_MUST_CHECK plait_status plait_network_make_keys(plait_key_pair *keys, plait_error *error);

/* Has the controller's end listen on a port too. `guests` is borrowed, and has the public key of
 * each rank, or zeros for one that may not come that way. Guests are let in while the channel
 * waits. The invitation lives as long as the channel; those who take it give up a connection that
 * has been dead for `timeout_ms`. */
PLAIT_MUST_CHECK plait_status plait_network_open(plait_channel *channel, const plait_key *guests,
                                                 int32_t timeout_ms, plait_message *invitation,
                                                 plait_error *error);

/* A rank's end, by whichever address in the invitation answers first. */
PLAIT_MUST_CHECK plait_status plait_network_dial(const plait_message *invitation,
                                                 const plait_key_pair *keys,
                                                 plait_channel **channel, plait_error *error);

/* A copy of the connection to a rank that has just spoken over the network; on a rank's end, that
 * which was just dialled. It is the caller's, and only for watching: it hangs up when the other
 * process ends, without the delay of ZeroMQ's thread. -1 if it has gone already. */
int plait_network_copy_connection(const plait_channel *channel, int32_t rank);

#endif
