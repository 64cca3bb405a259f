/* The memory that the controller shares with the ranks on its host: the signal to run, each rank's
 * result, and a data area through which all pieces of tensors pass. A rank on another host has a
 * board of its own, in which its parts of the data area lie at the same offsets.
 *
 * The controller writes to it only while no rank is running or answering a message. */
#ifndef PLAIT_LAUNCH_BOARD_H
#define PLAIT_LAUNCH_BOARD_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "comm/message.h"

typedef struct plait_board_slot {
    /* For a run, it starts with the symbols, and the offsets of the inputs and of the outputs. */
    alignas(64) plait_route route;
    plait_report report;
    atomic_bool deserted; /* it failed without entering every collective, so others may be stuck */
    plait_error result;
} plait_board_slot;

typedef struct plait_board_head {
    _Atomic uint32_t bell;       /* ranks sleep on this */
    _Atomic uint32_t unfinished; /* this host's ranks in the run; the controller sleeps on this */
    _Atomic int64_t runs;        /* how many were asked for */
    int64_t plan, epoch;         /* of the latest run */
    atomic_bool halt;            /* its remaining kernels are to be skipped */
    int64_t data_bytes;
    plait_board_slot slots[];
} plait_board_head;

/* One process's view. It is closed if it is all zeros. */
typedef struct plait_board {
    int file;
    int32_t rank_count;
    plait_board_head *head;
    char *data; /* moves when the area grows */
    int64_t mapped_bytes;
} plait_board;

PLAIT_MUST_CHECK plait_status plait_board_create(plait_board *board, int32_t rank_count,
                                                 plait_error *error);
/* Takes over `file`, which is a copy of the controller's. */
PLAIT_MUST_CHECK plait_status plait_board_attach(plait_board *board, int file, int32_t rank_count,
                                                 plait_error *error);
void plait_board_close(plait_board *board);

/* The controller grows the data area, and a rank follows before it reads there. */
PLAIT_MUST_CHECK plait_status plait_board_reserve(plait_board *board, int64_t bytes,
                                                  plait_error *error);
PLAIT_MUST_CHECK plait_status plait_board_follow(plait_board *board, plait_error *error);
/* Gives the data area's pages back to the system, in every process. */
void plait_board_clear(const plait_board *board);
/* Takes the pages around `part` out of this process's resident set. They keep their contents. */
void plait_board_put_down(const plait_board *board, plait_span part);

/* Wakes the ranks' main threads. They read the bell, look for work, and sleep on what they read. */
void plait_board_ring(const plait_board *board);
void plait_board_sleep(const plait_board *board, uint32_t bell);

/* The first `local_count` ranks share the board. */
void plait_board_begin_run(const plait_board *board, int64_t plan, int64_t epoch,
                           int32_t local_count);
void plait_board_finish_run(const plait_board *board);
/* Whether all of those have finished. A signal may end the wait early. */
bool plait_board_await_run(const plait_board *board, int32_t timeout_ms);

#endif
