/* The memory that the controller shares with the ranks on its host: the signal to run, each rank's
 * result, and a data area through which all pieces of tensors pass.
 *
 * The controller writes to it only while no rank is running or answering a message. */
#ifndef PLAIT_LAUNCH_BOARD_H
#define PLAIT_LAUNCH_BOARD_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "plait/types.h"

typedef struct plait_board_slot {
    /* Where in the data area the offsets of the rank's inputs, and then of its outputs, are. */
    alignas(64) int64_t table;
    int64_t kernels_run;
    int64_t bytes_sent;
    int64_t weight_bytes;
    int64_t elapsed_ns;
    atomic_bool deserted; /* it failed without entering every collective, so others may be stuck */
    plait_error result;
} plait_board_slot;

typedef struct plait_board_head {
    _Atomic uint32_t bell;       /* ranks sleep on this */
    _Atomic uint32_t unfinished; /* ranks still in the run; the controller sleeps on this */
    _Atomic int64_t runs;        /* how many were asked for */
    int64_t plan, epoch;         /* of the latest run, whose symbols begin the data area */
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

/* Wakes the ranks' main threads. They read the bell, look for work, and sleep on what they read. */
void plait_board_ring(const plait_board *board);
void plait_board_sleep(const plait_board *board, uint32_t bell);

void plait_board_begin_run(const plait_board *board, int64_t plan, int64_t epoch);
void plait_board_finish_run(const plait_board *board);
/* Whether every rank has finished. A signal may end the wait early. */
bool plait_board_await_run(const plait_board *board, int32_t timeout_ms);

#endif
