/* Each member has two panes, which it uses in turn. It comes back to one only after all have shown
 * the turn between, and so have finished reading it. */
#include "comm/window.h"

#include <stdatomic.h>
#include <string.h>

#include "graph/base/integer.h"

enum {
    /* Each member reads what all show. Beyond this much, MPI's trees and rings move less. */
    ALL_BYTES = 64 << 10,
    LINE_BYTES = 64,
    /* A few microseconds of looking, before the wait is left to MPI. */
    LOOKS = 8192,
};

static _Atomic uint64_t *find_pane(const plait_window *window, int member, uint64_t turn) {
    return (_Atomic uint64_t *)(window->starts[member] +
                                turn % 2 * (LINE_BYTES + window->room_bytes));
}

plait_status plait_window_open(plait_window *window, MPI_Comm comm, plait_arena *arena,
                               plait_error *error) {
    *window = (plait_window){.comm = comm};
    MPI_TRY(MPI_Comm_rank, comm, &window->member);
    MPI_TRY(MPI_Comm_size, comm, &window->count);
    window->room_bytes = plait_round_up(ALL_BYTES / window->count, LINE_BYTES);
    window->starts = PLAIT_NEW(arena, char *, window->count);
    MPI_Aint bytes = 2 * (LINE_BYTES + window->room_bytes) + LINE_BYTES;
    char *start;
    MPI_TRY(MPI_Win_allocate_shared, bytes, 1, MPI_INFO_NULL, comm, &start, &window->memory);
    MPI_TRY(MPI_Win_set_errhandler, window->memory, MPI_ERRORS_RETURN);
    for (int member = 0, unit; member < window->count; member++) {
        MPI_TRY(MPI_Win_shared_query, window->memory, member, &bytes, &unit, &start);
        window->starts[member] = start + -(uintptr_t)start % LINE_BYTES;
    }
    for (uint64_t turn = 0; turn < 2; turn++)
        atomic_store(find_pane(window, window->member, turn), 0);
    MPI_TRY(MPI_Barrier, comm);
    return PLAIT_OK;
}

plait_status plait_window_close(plait_window *window, plait_error *error) {
    MPI_TRY(MPI_Win_free, &window->memory);
    return PLAIT_OK;
}

plait_status plait_window_show(plait_window *window, const void *data, int64_t bytes,
                               plait_error *error) {
    uint64_t turn = ++window->turn;
    _Atomic uint64_t *own = find_pane(window, window->member, turn);
    if (bytes > 0)
        memcpy((char *)own + LINE_BYTES, data, (size_t)bytes);
    atomic_store_explicit(own, turn, memory_order_release);
    for (int member = 0, looks = 0, found; member < window->count; member++) {
        const _Atomic uint64_t *pane = find_pane(window, member, turn);
        while (atomic_load_explicit(pane, memory_order_acquire) != turn) {
            /* MPI gives up the core, and keeps this rank's sends moving. */
            if (looks == LOOKS)
                MPI_TRY(MPI_Iprobe, MPI_ANY_SOURCE, MPI_ANY_TAG, window->comm, &found,
                        MPI_STATUS_IGNORE);
            looks += looks < LOOKS;
        }
    }
    return PLAIT_OK;
}

const void *plait_window_see(const plait_window *window, int member) {
    return (const char *)find_pane(window, member, window->turn) + LINE_BYTES;
}
