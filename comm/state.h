/* What is inside a channel, for channel.c and network.c. */
#ifndef PLAIT_COMM_STATE_H
#define PLAIT_COMM_STATE_H

#include <zmq.h>

#include "comm/network.h"

typedef struct plait_peer {
    plait_span routing_id; /* empty until it has spoken */
    int connection;        /* ZeroMQ's descriptor, if it came over the network; else -1 */
} plait_peer;

struct plait_channel {
    plait_arena *arena;
    void *context;
    void *socket;
    plait_peer *peers; /* NULL on a rank's end */
    int32_t peer_count;

    /* For the network. */
    int connection; /* on a rank's end, ZeroMQ's descriptor */
    void *gate;     /* answers ZAP's question of who may come in */
    const plait_key *guests;
};

/* One that has no socket yet. */
plait_channel *plait_channel_create(void);
/* NULL after a failure. */
void *plait_channel_make_socket(const plait_channel *channel, int type);
bool plait_socket_set(void *socket, int option, int value);
/* With the cause in errno. */
plait_status plait_channel_fail(plait_error *error, plait_status status, const char *doing);

/* Answers the question that is waiting at the gate. */
void plait_network_screen(const plait_channel *channel);
/* Sets `rank` to the sender of a frame, if it came over the network. */
void plait_network_identify(const plait_channel *channel, const zmq_msg_t *frame, int32_t *rank);

#endif
