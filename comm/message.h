/* The control messages between the controller and a rank, and their msgpack form.
 *
 * A rank speaks first, with a hello. From then on it answers each message with an acknowledgement
 * or an error, and is sent no other until it has. Stops, halts and heartbeats stand apart. */
#ifndef PLAIT_COMM_MESSAGE_H
#define PLAIT_COMM_MESSAGE_H

#include "graph/base/arena.h"
#include "graph/base/file.h"

typedef enum plait_message_kind {
    /* `text` is the sender's version, and rank 0's one blob has every rank's card. The
     * controller's has one number, the threads to start, and is acknowledged with the numbers
     * listed below. Every version must be able to read this much. */
    PLAIT_MESSAGE_HELLO,
    /* Load `plan`, whose blobs are its program and then each of that program's objects. */
    PLAIT_MESSAGE_INSTALL,
    /* Hold `plan` at `epoch`. The numbers are an identity and an epoch for each source. It is
     * acknowledged with the recipes that need their pieces. */
    PLAIT_MESSAGE_WEIGHTS,
    /* Run recipes of `plan`. The numbers are, for each, its own and where each of its inputs is.
     * Remote ranks fetch them by `route`. */
    PLAIT_MESSAGE_PIECES,
    /* Refuse to run `plan` until it is given weights again. */
    PLAIT_MESSAGE_INVALIDATE,
    /* Free `plan`. */
    PLAIT_MESSAGE_RELEASE,
    /* Free what was made from the weights whose identities are the numbers. */
    PLAIT_MESSAGE_FORGET,
    PLAIT_MESSAGE_STOP,
    PLAIT_MESSAGE_ACKNOWLEDGE,
    /* `text` is its message, and the numbers are listed below. */
    PLAIT_MESSAGE_ERROR,
    /* A rank sends each one back at once, however busy it is. */
    PLAIT_MESSAGE_HEARTBEAT,
    /* For rank 0 to pass on to the remote ranks: how to reach the controller. See network.h. */
    PLAIT_MESSAGE_INVITE,
    /* For remote ranks, which cannot see the board: run `plan` at `epoch`, by `route`. */
    PLAIT_MESSAGE_RUN,
    /* Skip the remaining kernels of the run. */
    PLAIT_MESSAGE_HALT,
    PLAIT_MESSAGE_KIND_COUNT,
} plait_message_kind;

/* The numbers that acknowledge a hello: the CPU of each thread comes last. The one blob is the
 * rank's plait_machine_rank. */
enum { PLAIT_HELLO_PID, PLAIT_HELLO_CPUS };

/* The numbers of an error: a status, and whether the rank has left others waiting for it in MPI. */
enum { PLAIT_ERROR_STATUS, PLAIT_ERROR_DESERTED, PLAIT_ERROR_NUMBERS };

/* A rank's parts of the board's data area, as rising offsets. It reads from 0 to `common`, as all
 * ranks do, and from `start` to `results`. It writes from there to `end`. */
typedef struct plait_route {
    int64_t common, start, results, end;
} plait_route;

/* What a rank has done so far. Every answer carries it. */
typedef struct plait_report {
    int64_t kernels_run, bytes_sent, weight_bytes;
    int64_t elapsed_ns; /* of its last run */
} plait_report;

typedef struct plait_message {
    plait_message_kind kind;
    int64_t plan;
    int64_t epoch;
    const char *text; /* NULL is sent as "" */
    const int64_t *numbers;
    int32_t number_count;
    const plait_span *blobs;
    int32_t blob_count;
    plait_route route;
    plait_report report;
} plait_message;

/* The bytes live in `arena`. */
plait_span plait_message_encode(plait_arena *arena, const plait_message *message);

/* The message lives in `arena`, but its blobs point into `encoded`. */
PLAIT_MUST_CHECK plait_status plait_message_decode(plait_arena *arena, plait_span encoded,
                                                   plait_message *message, plait_error *error);

#endif
