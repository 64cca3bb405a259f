#include "launch/rank/relay.h"

#include "graph/base/integer.h"

/* Rank 0 keeps the pages that it passes on in its resident set only if they are few. */
enum { CHUNK_BYTES = 4 << 20, KEPT_BYTES = 8 << 20 };

typedef enum way { TO_ALL, TO_ONE, FROM_ONE } way;

static plait_status move_chunk(const plait_relay *relay, way how, int32_t remote, char *data,
                               int32_t bytes, plait_error *error) {
    if (how == TO_ALL)
        return plait_courier_broadcast(relay->courier, data, bytes, error);
    int32_t peer = relay->rank == 0 ? remote : 0;
    return (how == TO_ONE) == (relay->rank == 0)
               ? plait_courier_send(relay->courier, peer, data, bytes, error)
               : plait_courier_receive(relay->courier, peer, data, bytes, error);
}

static plait_status move(const plait_relay *relay, way how, int32_t remote, int64_t start,
                         int64_t end, plait_error *error) {
    const plait_board *board = relay->board;
    int64_t kept_end = board->head->slots[relay->first_remote].route.start + KEPT_BYTES;
    for (int64_t at = start; at < end; at += CHUNK_BYTES) {
        int32_t bytes = (int32_t)plait_min(end - at, CHUNK_BYTES);
        PLAIT_TRY(move_chunk(relay, how, remote, board->data + at, bytes, error));
        if (relay->rank == 0 && at + bytes > kept_end)
            plait_board_put_down(board, (plait_span){board->data + at, (size_t)bytes});
    }
    return PLAIT_OK;
}

static plait_status move_each(const plait_relay *relay, way how, plait_error *error) {
    const plait_board *board = relay->board;
    int32_t first = relay->rank == 0 ? relay->first_remote : relay->rank;
    int32_t end = relay->rank == 0 ? board->rank_count : first + 1;
    for (int32_t rank = first; rank < end; rank++) {
        const plait_route *route = &board->head->slots[rank].route;
        PLAIT_TRY(how == TO_ONE ? move(relay, how, rank, route->start, route->results, error)
                                : move(relay, how, rank, route->results, route->end, error));
    }
    return PLAIT_OK;
}

plait_status plait_relay_deliver(const plait_relay *relay, plait_error *error) {
    if (!relay->courier)
        return PLAIT_OK;
    PLAIT_TRY(
        move(relay, TO_ALL, 0, 0, relay->board->head->slots[relay->rank].route.common, error));
    return move_each(relay, TO_ONE, error);
}

plait_status plait_relay_collect(const plait_relay *relay, plait_error *error) {
    return relay->courier ? move_each(relay, FROM_ONE, error) : PLAIT_OK;
}
