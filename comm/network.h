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

/* For a channel that was opened or dialled: becomes readable when a connection may have closed,
 * and stays so until the next function is called. */
int plait_network_alarm(const plait_channel *channel);

/* The first rank whose connection over the network has closed, or -1. On a rank's end, 0 stands for
 * the controller. */
int32_t plait_network_find_closed(plait_channel *channel);

#endif
