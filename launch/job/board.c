#include "launch/job/board.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "graph/base/integer.h"
#include "graph/base/status.h"

/* A multiple of every page size. */
enum { GRAIN_BYTES = 64 * 1024 };

static int64_t head_bytes(const plait_board *board) {
    size_t bytes = sizeof(plait_board_head) + (size_t)board->rank_count * sizeof(plait_board_slot);
    return plait_round_up((int64_t)bytes, GRAIN_BYTES);
}

static plait_status fail(plait_error *error) {
    return plait_fail(error, PLAIT_SYSTEM, "cannot share memory with the ranks: %s",
                      strerror(errno));
}

static void *map(const plait_board *board, int64_t offset, int64_t bytes) {
    void *at = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, board->file, offset);
    return at == MAP_FAILED ? NULL : at;
}

plait_status plait_board_attach(plait_board *board, int file, int32_t rank_count,
                                plait_error *error) {
    *board = (plait_board){.file = file, .rank_count = rank_count};
    board->head = map(board, 0, head_bytes(board));
    if (board->head)
        return PLAIT_OK;
    plait_status status = fail(error);
    close(file);
    return status;
}

plait_status plait_board_create(plait_board *board, int32_t rank_count, plait_error *error) {
    int file = memfd_create("plait-board", MFD_CLOEXEC);
    if (file < 0)
        return fail(error);
    PLAIT_TRY(plait_board_attach(board, file, rank_count, error));
    return plait_board_reserve(board, 1, error);
}

void plait_board_close(plait_board *board) {
    if (!board->head)
        return;
    if (board->data)
        munmap(board->data, (size_t)board->mapped_bytes);
    munmap(board->head, (size_t)head_bytes(board));
    close(board->file);
    *board = (plait_board){0};
}

static plait_status map_data(plait_board *board, int64_t bytes, plait_error *error) {
    char *data = map(board, head_bytes(board), bytes);
    if (!data)
        return fail(error);
    if (board->data)
        munmap(board->data, (size_t)board->mapped_bytes);
    board->data = data;
    board->mapped_bytes = bytes;
    return PLAIT_OK;
}

plait_status plait_board_reserve(plait_board *board, int64_t bytes, plait_error *error) {
    if (bytes <= board->mapped_bytes)
        return PLAIT_OK;
    /* Pages that nobody touches cost nothing, and each new mapping faults the others in again. */
    bytes = plait_round_up(bytes + bytes / 2, GRAIN_BYTES);
    if (ftruncate(board->file, head_bytes(board) + bytes) != 0)
        return fail(error);
    PLAIT_TRY(map_data(board, bytes, error));
    board->head->data_bytes = bytes;
    return PLAIT_OK;
}

plait_status plait_board_follow(plait_board *board, plait_error *error) {
    int64_t bytes = board->head->data_bytes;
    return bytes == board->mapped_bytes ? PLAIT_OK : map_data(board, bytes, error);
}

void plait_board_clear(const plait_board *board) {
    madvise(board->data, (size_t)board->mapped_bytes, MADV_REMOVE);
}

void plait_board_put_down(const plait_board *board, plait_span part) {
    int64_t offset = (const char *)part.data - board->data;
    int64_t first = offset - offset % GRAIN_BYTES;
    int64_t end = plait_round_up(offset + (int64_t)part.bytes, GRAIN_BYTES);
    madvise(board->data + first, (size_t)(end - first), MADV_DONTNEED);
}

static void futex(_Atomic uint32_t *word, int op, uint32_t value, const struct timespec *timeout) {
    syscall(SYS_futex, word, op, value, timeout, NULL, 0);
}

void plait_board_ring(const plait_board *board) {
    board->head->bell++;
    futex(&board->head->bell, FUTEX_WAKE, INT_MAX, NULL);
}

void plait_board_sleep(const plait_board *board, uint32_t bell) {
    futex(&board->head->bell, FUTEX_WAIT, bell, NULL);
}

void plait_board_begin_run(const plait_board *board, int64_t plan, int64_t epoch,
                           int32_t local_count) {
    for (int32_t rank = 0; rank < board->rank_count; rank++)
        board->head->slots[rank].deserted = false;
    board->head->plan = plan;
    board->head->epoch = epoch;
    board->head->unfinished = (uint32_t)local_count;
    board->head->halt = false;
    board->head->runs++;
    plait_board_ring(board);
}

void plait_board_finish_run(const plait_board *board) {
    if (--board->head->unfinished == 0)
        futex(&board->head->unfinished, FUTEX_WAKE, 1, NULL);
}

bool plait_board_await_run(const plait_board *board, int32_t timeout_ms) {
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    uint32_t unfinished = board->head->unfinished;
    if (unfinished > 0)
        futex(&board->head->unfinished, FUTEX_WAIT, unfinished, &timeout);
    return board->head->unfinished == 0;
}
