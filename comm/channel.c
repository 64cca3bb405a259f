#include <errno.h>
#include <unistd.h>

#include "comm/state.h"

enum { SEND_TIMEOUT_MS = 10000, RECONNECT_MS = 10 };

/* How a rank on the controller's host says which it is. ZeroMQ keeps the routing ids that start
 * with a zero byte for itself. */
typedef struct local_id {
    char tag[4];
    int32_t rank;
} local_id;

plait_status plait_channel_fail(plait_error *error, plait_status status, const char *doing) {
    return plait_fail(error, status, "cannot %s: %s", doing, zmq_strerror(errno));
}

bool plait_socket_set(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

plait_channel *plait_channel_create(void) {
    plait_arena *arena = plait_arena_create();
    plait_channel *channel = PLAIT_NEW(arena, plait_channel, 1);
    *channel = (plait_channel){.arena = arena, .context = zmq_ctx_new(), .connection = -1};
    return channel;
}

void *plait_channel_make_socket(const plait_channel *channel, int type) {
    void *socket = zmq_socket(channel->context, type);
    if (socket) {
        plait_socket_set(socket, ZMQ_LINGER, 0);
        plait_socket_set(socket, ZMQ_SNDTIMEO, SEND_TIMEOUT_MS);
    }
    return socket;
}

static const char *endpoint_in(const plait_channel *channel, const char *folder) {
    return plait_arena_printf(channel->arena, "ipc://%s/control", folder);
}

static plait_status finish(plait_channel *made, bool is_open, plait_channel **channel,
                           plait_error *error) {
    if (is_open) {
        *channel = made;
        return PLAIT_OK;
    }
    plait_status status = plait_channel_fail(error, PLAIT_SYSTEM, "open the control channel");
    plait_channel_destroy(made);
    return status;
}

plait_status plait_channel_listen(const char *folder, int32_t rank_count, plait_channel **channel,
                                  plait_error *error) {
    plait_channel *made = plait_channel_create();
    made->peers = PLAIT_NEW(made->arena, plait_peer, rank_count);
    for (; made->peer_count < rank_count; made->peer_count++)
        made->peers[made->peer_count].connection = -1;
    void *socket = made->socket = plait_channel_make_socket(made, ZMQ_ROUTER);
    bool is_open = socket && plait_socket_set(socket, ZMQ_ROUTER_MANDATORY, 1) &&
                   zmq_bind(socket, endpoint_in(made, folder)) == 0;
    return finish(made, is_open, channel, error);
}

plait_status plait_channel_connect(const char *folder, int32_t rank, plait_channel **channel,
                                   plait_error *error) {
    plait_channel *made = plait_channel_create();
    void *socket = made->socket = plait_channel_make_socket(made, ZMQ_DEALER);
    local_id id = {{'r', 'a', 'n', 'k'}, rank};
    bool is_open = socket && zmq_setsockopt(socket, ZMQ_ROUTING_ID, &id, sizeof id) == 0 &&
                   plait_socket_set(socket, ZMQ_RECONNECT_IVL, RECONNECT_MS) &&
                   zmq_connect(socket, endpoint_in(made, folder)) == 0;
    return finish(made, is_open, channel, error);
}

void plait_channel_destroy(plait_channel *channel) {
    if (!channel)
        return;
    zmq_close(channel->socket);
    zmq_close(channel->gate);
    (void)TEMP_FAILURE_RETRY(zmq_ctx_term(channel->context));
    plait_arena_destroy(channel->arena);
}

static bool send_frame(const plait_channel *channel, plait_span frame, int flags) {
    return TEMP_FAILURE_RETRY(zmq_send(channel->socket, frame.data, frame.bytes, flags)) >= 0;
}

plait_status plait_channel_send(plait_channel *channel, int32_t rank, const plait_message *message,
                                plait_error *error) {
    bool may_drop = message->kind == PLAIT_MESSAGE_HEARTBEAT;
    int flags = may_drop ? ZMQ_DONTWAIT : 0;
    plait_arena *arena = plait_arena_create();
    plait_span body = plait_message_encode(arena, message);
    bool sent = (!channel->peers ||
                 send_frame(channel, channel->peers[rank].routing_id, flags | ZMQ_SNDMORE)) &&
                send_frame(channel, body, flags);
    plait_status status = sent || may_drop
                              ? PLAIT_OK
                              : plait_channel_fail(error, PLAIT_RANK, "send a control message");
    plait_arena_destroy(arena);
    return status;
}

bool plait_channel_wait(plait_channel *channel, int descriptor, int32_t timeout_ms) {
    zmq_pollitem_t items[] = {{.socket = channel->socket, .events = ZMQ_POLLIN},
                              {.fd = descriptor, .events = ZMQ_POLLIN},
                              {.socket = channel->gate, .fd = -1, .events = ZMQ_POLLIN}};
    if (zmq_poll(items, PLAIT_COUNT_OF(items), timeout_ms) <= 0)
        return false;
    if (items[2].revents)
        plait_network_screen(channel);
    return items[0].revents != 0;
}

/* `rank` is NULL unless the frame may tell who sent it. */
static plait_status receive_frame(plait_channel *channel, plait_arena *arena, int32_t *rank,
                                  plait_span *frame, plait_error *error) {
    zmq_msg_t part;
    zmq_msg_init(&part);
    if (TEMP_FAILURE_RETRY(zmq_msg_recv(&part, channel->socket, ZMQ_DONTWAIT)) < 0)
        return plait_channel_fail(error, PLAIT_SYSTEM, "receive a control message");
    frame->bytes = zmq_msg_size(&part);
    frame->data = plait_arena_copy(arena, zmq_msg_data(&part), frame->bytes);
    if (rank)
        plait_network_identify(channel, &part, rank);
    zmq_msg_close(&part);
    return PLAIT_OK;
}

static plait_status receive_from_rank(plait_channel *channel, plait_arena *arena, int32_t *rank,
                                      plait_span *body, plait_error *error) {
    plait_span id;
    PLAIT_TRY(receive_frame(channel, arena, NULL, &id, error));
    *rank = id.bytes == sizeof(local_id) ? ((const local_id *)id.data)->rank : -1;
    PLAIT_TRY(receive_frame(channel, arena, rank, body, error));
    if (*rank < 0 || *rank >= channel->peer_count)
        return plait_fail(error, PLAIT_RANK, "a message came from an unknown rank %d", *rank);
    plait_span *known = &channel->peers[*rank].routing_id;
    if (!known->data)
        *known = (plait_span){plait_arena_copy(channel->arena, id.data, id.bytes), id.bytes};
    return PLAIT_OK;
}

plait_status plait_channel_receive(plait_channel *channel, plait_arena *arena, int32_t *rank,
                                   plait_message *message, plait_error *error) {
    plait_span body = {0};
    PLAIT_TRY(channel->peers ? receive_from_rank(channel, arena, rank, &body, error)
                             : receive_frame(channel, arena, NULL, &body, error));
    return plait_message_decode(arena, body, message, error);
}
