#include "comm/channel.h"

#include <errno.h>
#include <unistd.h>
#include <zmq.h>

enum { SEND_TIMEOUT_MS = 10000, RECONNECT_MS = 10 };

struct plait_channel {
    plait_arena *arena;
    void *context;
    void *socket;
    bool is_router;
};

/* ZeroMQ keeps the routing ids that start with a zero byte for itself. */
typedef struct routing_id {
    char tag[4];
    int32_t rank;
} routing_id;

static routing_id id_of(int32_t rank) {
    return (routing_id){{'r', 'a', 'n', 'k'}, rank};
}

static plait_status fail(plait_error *error, plait_status status, const char *doing) {
    return plait_fail(error, status, "cannot %s: %s", doing, zmq_strerror(errno));
}

static bool set_option(const plait_channel *channel, int option, int value) {
    return zmq_setsockopt(channel->socket, option, &value, sizeof value) == 0;
}

static bool attach(const plait_channel *channel, const char *folder, int32_t rank) {
    if (!channel->socket || !set_option(channel, ZMQ_LINGER, 0) ||
        !set_option(channel, ZMQ_SNDTIMEO, SEND_TIMEOUT_MS))
        return false;
    const char *endpoint = plait_arena_printf(channel->arena, "ipc://%s/control", folder);
    if (channel->is_router)
        return set_option(channel, ZMQ_ROUTER_MANDATORY, 1) &&
               zmq_bind(channel->socket, endpoint) == 0;
    routing_id id = id_of(rank);
    return zmq_setsockopt(channel->socket, ZMQ_ROUTING_ID, &id, sizeof id) == 0 &&
           set_option(channel, ZMQ_RECONNECT_IVL, RECONNECT_MS) &&
           zmq_connect(channel->socket, endpoint) == 0;
}

static plait_status open_channel(int type, const char *folder, int32_t rank,
                                 plait_channel **channel, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_channel *made = PLAIT_NEW(arena, plait_channel, 1);
    *made = (plait_channel){arena, zmq_ctx_new(), .is_router = type == ZMQ_ROUTER};
    made->socket = zmq_socket(made->context, type);
    if (!attach(made, folder, rank)) {
        plait_status status = fail(error, PLAIT_SYSTEM, "open the control channel");
        plait_channel_destroy(made);
        return status;
    }
    *channel = made;
    return PLAIT_OK;
}

plait_status plait_channel_listen(const char *folder, plait_channel **channel, plait_error *error) {
    return open_channel(ZMQ_ROUTER, folder, 0, channel, error);
}

plait_status plait_channel_connect(const char *folder, int32_t rank, plait_channel **channel,
                                   plait_error *error) {
    return open_channel(ZMQ_DEALER, folder, rank, channel, error);
}

void plait_channel_destroy(plait_channel *channel) {
    if (!channel)
        return;
    zmq_close(channel->socket);
    (void)TEMP_FAILURE_RETRY(zmq_ctx_term(channel->context));
    plait_arena_destroy(channel->arena);
}

static bool send_frame(const plait_channel *channel, plait_span frame, int flags) {
    return TEMP_FAILURE_RETRY(zmq_send(channel->socket, frame.data, frame.bytes, flags)) >= 0;
}

plait_status plait_channel_send(plait_channel *channel, int32_t rank, const plait_message *message,
                                plait_error *error) {
    bool may_drop = message->kind == PLAIT_MESSAGE_HEARTBEAT;
    routing_id id = id_of(rank);
    plait_arena *arena = plait_arena_create();
    plait_span body = plait_message_encode(arena, message);
    bool sent =
        (!channel->is_router || send_frame(channel, (plait_span){&id, sizeof id}, ZMQ_SNDMORE)) &&
        send_frame(channel, body, may_drop ? ZMQ_DONTWAIT : 0);
    plait_status status =
        sent || may_drop ? PLAIT_OK : fail(error, PLAIT_RANK, "send a control message");
    plait_arena_destroy(arena);
    return status;
}

bool plait_channel_wait(plait_channel *channel, int descriptor, int32_t timeout_ms) {
    zmq_pollitem_t items[] = {{.socket = channel->socket, .events = ZMQ_POLLIN},
                              {.fd = descriptor, .events = ZMQ_POLLIN}};
    return zmq_poll(items, descriptor < 0 ? 1 : 2, timeout_ms) > 0 && items[0].revents != 0;
}

static plait_status receive_frame(const plait_channel *channel, plait_arena *arena,
                                  plait_span *frame, plait_error *error) {
    zmq_msg_t part;
    zmq_msg_init(&part);
    if (TEMP_FAILURE_RETRY(zmq_msg_recv(&part, channel->socket, ZMQ_DONTWAIT)) < 0)
        return fail(error, PLAIT_SYSTEM, "receive a control message");
    frame->bytes = zmq_msg_size(&part);
    frame->data = plait_arena_copy(arena, zmq_msg_data(&part), frame->bytes);
    zmq_msg_close(&part);
    return PLAIT_OK;
}

plait_status plait_channel_receive(plait_channel *channel, plait_arena *arena, int32_t *rank,
                                   plait_message *message, plait_error *error) {
    plait_span frame;
    if (channel->is_router) {
        PLAIT_TRY(receive_frame(channel, arena, &frame, error));
        *rank = frame.bytes == sizeof(routing_id) ? ((const routing_id *)frame.data)->rank : -1;
    }
    PLAIT_TRY(receive_frame(channel, arena, &frame, error));
    return plait_message_decode(arena, frame, message, error);
}
