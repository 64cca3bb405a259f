/* The control messages between the controller and a rank, and their msgpack form.
 *
 * A rank speaks first, with a hello. From then on it answers each message but a stop with an
 * acknowledgement or an error, in order, and sends heartbeats in between. */
#ifndef PLAIT_COMM_MESSAGE_H
#define PLAIT_COMM_MESSAGE_H

#include "graph/base/arena.h"
#include "graph/base/file.h"

typedef enum plait_message_kind {
    /* `text` is the sender's version. The controller's has one number, the threads to start, and
     * is acknowledged with the rank's host as `text`, and the numbers listed below. */
    PLAIT_MESSAGE_HELLO,
    /* Load `plan`, whose blobs are its program and then each of that program's objects. */
    PLAIT_MESSAGE_INSTALL,
    /* Hold `plan` at `epoch`. The numbers are an identity and an epoch for each source. It is
     * acknowledged with the recipes that need their pieces. */
    PLAIT_MESSAGE_WEIGHTS,
    /* Run recipes of `plan`. The numbers are, for each, its own and where each of its inputs is. */
    PLAIT_MESSAGE_PIECES,
    /* Refuse to run `plan` until it is given weights again. */
    PLAIT_MESSAGE_INVALIDATE,
    /* Free `plan`. */
    PLAIT_MESSAGE_RELEASE,
    /* Free what was made from the weights whose identities are the numbers. */
    PLAIT_MESSAGE_FORGET,
    PLAIT_MESSAGE_STOP,
    PLAIT_MESSAGE_ACKNOWLEDGE,
    /* The one number is a status, and `text` its message. */
    PLAIT_MESSAGE_ERROR,
    PLAIT_MESSAGE_HEARTBEAT,
    PLAIT_MESSAGE_KIND_COUNT,
} plait_message_kind;

/* The numbers that acknowledge a hello. The CPU of each thread comes last. */
enum {
    PLAIT_HELLO_PID,
    PLAIT_HELLO_ISA,
    PLAIT_HELLO_L1,
    PLAIT_HELLO_L2,
    PLAIT_HELLO_L3,
    PLAIT_HELLO_CPUS
};

typedef struct plait_message {
    plait_message_kind kind;
    int64_t plan;
    int64_t epoch;
    const char *text; /* NULL is sent as "" */
    const int64_t *numbers;
    int32_t number_count;
    const plait_span *blobs;
    int32_t blob_count;
} plait_message;

/* The bytes live in `arena`. */
plait_span plait_message_encode(plait_arena *arena, const plait_message *message);

/* The message lives in `arena`, but its blobs point into `encoded`. */
PLAIT_MUST_CHECK plait_status plait_message_decode(plait_arena *arena, plait_span encoded,
                                                   plait_message *message, plait_error *error);

#endif
