#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/state.h"
#include "graph/base/integer.h"
#include "graph/base/text.h"

enum { DIAL_TICK_MS = 100, DIAL_TICKS = 150, PROBE_SECONDS = 2, LARGEST_ANSWER_BYTES = 64 << 20 };

/* The frames of a request in ZAP, ZeroMQ's protocol for authentication. */
enum { ZAP_REQUEST_ID = 1, ZAP_MECHANISM = 5, ZAP_KEY, ZAP_FRAMES };
enum { ZAP_FRAME_BYTES = 256, KEY_BYTES = 32 };

plait_status plait_network_make_keys(plait_key_pair *keys, plait_error *error) {
    if (zmq_curve_keypair(keys->public.text, keys->secret.text) != 0)
        return plait_channel_fail(error, PLAIT_SYSTEM, "make CURVE keys with this libzmq");
    return PLAIT_OK;
}

static bool set_key(void *socket, int option, const void *key) {
    return zmq_setsockopt(socket, option, key, sizeof(plait_key)) == 0;
}

int plait_network_copy_connection(const plait_channel *channel, int32_t rank) {
    return fcntl(channel->peers ? channel->peers[rank].connection : channel->connection,
                 F_DUPFD_CLOEXEC, 0);
}

/* ---- The controller's end ---- */

void plait_network_identify(const plait_channel *channel, const zmq_msg_t *frame, int32_t *rank) {
    const char *user = zmq_msg_gets(frame, "User-Id");
    if (!user)
        return;
    *rank = (int32_t)strtol(user, NULL, 10);
    channel->peers[*rank].connection = zmq_msg_get(frame, ZMQ_SRCFD);
}

static int32_t find_guest(const plait_channel *channel, const uint8_t *key) {
    plait_key shown;
    zmq_z85_encode(shown.text, key, KEY_BYTES);
    for (int32_t rank = 0; rank < channel->peer_count; rank++)
        if (memcmp(&shown, &channel->guests[rank], sizeof shown) == 0)
            return rank;
    return -1;
}

void plait_network_screen(const plait_channel *channel) {
    char frames[ZAP_FRAMES][ZAP_FRAME_BYTES + 1] = {0};
    for (int i = 0, more = 1; more; i++) {
        (void)TEMP_FAILURE_RETRY(zmq_recv(channel->gate, i < ZAP_FRAMES ? frames[i] : NULL,
                                          i < ZAP_FRAMES ? ZAP_FRAME_BYTES : 0, 0));
        zmq_getsockopt(channel->gate, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }
    int32_t rank = strcmp(frames[ZAP_MECHANISM], "CURVE") == 0
                       ? find_guest(channel, (const uint8_t *)frames[ZAP_KEY])
                       : -1;
    char user[sizeof "-2147483648"];
    (void)snprintf(user, sizeof user, "%d", rank);
    const char *const reply[] = {"1.0", frames[ZAP_REQUEST_ID], rank < 0 ? "400" : "200", "", user,
                                 ""};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(reply); i++)
        (void)TEMP_FAILURE_RETRY(zmq_send(channel->gate, reply[i], strlen(reply[i]),
                                          i + 1 < PLAIT_COUNT_OF(reply) ? ZMQ_SNDMORE : 0));
}

/* Host names often resolve to a loopback address, or not at all, so ranks are given numbers. */
static plait_status list_endpoints(plait_text *text, const char *port, plait_error *error) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return plait_channel_fail(error, PLAIT_SYSTEM, "list this host's addresses");
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
        char number[NI_MAXHOST];
        socklen_t bytes =
            family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        /* A percent sign marks an address that holds only on one link. */
        if ((family == AF_INET || family == AF_INET6) && (at->ifa_flags & IFF_UP) &&
            !(at->ifa_flags & IFF_LOOPBACK) &&
            getnameinfo(at->ifa_addr, bytes, number, sizeof number, NULL, 0, NI_NUMERICHOST) == 0 &&
            !strchr(number, '%'))
            plait_text_printf(text, family == AF_INET ? "%stcp://%s:%s" : "%stcp://[%s]:%s",
                              text->length ? " " : "", number, port);
    }
    freeifaddrs(interfaces);
    return PLAIT_OK;
}

plait_status plait_network_open(plait_channel *channel, const plait_key *guests, int32_t timeout_ms,
                                plait_message *invitation, plait_error *error) {
    plait_arena *arena = channel->arena;
    plait_key_pair *keys = PLAIT_NEW(arena, plait_key_pair, 1);
    PLAIT_TRY(plait_network_make_keys(keys, error));
    void *socket = channel->socket;
    channel->guests = guests;
    channel->gate = plait_channel_make_socket(channel, ZMQ_REP);
    int64_t largest = LARGEST_ANSWER_BYTES;
    char bound[NI_MAXHOST];
    /* The gate comes first: without it, any key would do. Options hold only for later binds. */
    if (!channel->gate || zmq_bind(channel->gate, "inproc://zeromq.zap.01") != 0 ||
        !plait_socket_set(socket, ZMQ_CURVE_SERVER, 1) ||
        !set_key(socket, ZMQ_CURVE_SECRETKEY, &keys->secret) ||
        zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest) != 0 ||
        !plait_socket_set(socket, ZMQ_IPV6, 1) ||
        !plait_socket_set(socket, ZMQ_BACKLOG, SOMAXCONN) || zmq_bind(socket, "tcp://*:*") != 0 ||
        zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound}) != 0)
        return plait_channel_fail(error, PLAIT_SYSTEM, "listen for ranks on other hosts");
    plait_text endpoints = {.arena = arena};
    PLAIT_TRY(list_endpoints(&endpoints, strrchr(bound, ':') + 1, error));
    plait_span key = {&keys->public, sizeof keys->public};
    *invitation =
        (plait_message){.kind = PLAIT_MESSAGE_INVITE,
                        .text = plait_text_string(&endpoints),
                        .numbers = plait_arena_copy(arena, &(int64_t){timeout_ms}, sizeof(int64_t)),
                        .number_count = 1,
                        .blobs = plait_arena_copy(arena, &key, sizeof key),
                        .blob_count = 1};
    return PLAIT_OK;
}

/* ---- A rank's end ---- */

/* A socket for each address, and beside it its monitor. */
typedef struct attempts {
    void **sockets;
    zmq_pollitem_t *monitors;
    int32_t count;
} attempts;

/* NULL after a failure. */
static void *watch_socket(const plait_channel *channel, void *socket) {
    const char *name = plait_arena_printf(channel->arena, "inproc://monitor-%p", socket);
    int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                 ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_DISCONNECTED;
    void *monitor = plait_channel_make_socket(channel, ZMQ_PAIR);
    if (monitor && zmq_socket_monitor(socket, name, events) == 0 && zmq_connect(monitor, name) == 0)
        return monitor;
    zmq_close(monitor);
    return NULL;
}

/* 0 if none is waiting. */
static int take_event(void *monitor, int *value) {
    struct __attribute__((packed)) {
        uint16_t event;
        int32_t value;
    } frame;
    if (TEMP_FAILURE_RETRY(zmq_recv(monitor, &frame, sizeof frame, ZMQ_DONTWAIT)) < 0)
        return 0;
    (void)TEMP_FAILURE_RETRY(zmq_recv(monitor, NULL, 0, 0));
    *value = frame.value;
    return frame.event;
}

static bool attempt(const plait_channel *channel, const plait_message *invitation,
                    const plait_key_pair *keys, const char *endpoint, attempts *made) {
    void *socket = made->sockets[made->count] = plait_channel_make_socket(channel, ZMQ_DEALER);
    if (!socket)
        return false;
    void *monitor = watch_socket(channel, socket);
    made->monitors[made->count++] = (zmq_pollitem_t){.socket = monitor, .events = ZMQ_POLLIN};
    /* The system's own probes find a dead link even while the rank has nothing to say. */
    int timeout_ms = (int)plait_min(invitation->numbers[0], INT32_MAX);
    return monitor && set_key(socket, ZMQ_CURVE_SERVERKEY, invitation->blobs[0].data) &&
           set_key(socket, ZMQ_CURVE_PUBLICKEY, &keys->public) &&
           set_key(socket, ZMQ_CURVE_SECRETKEY, &keys->secret) &&
           plait_socket_set(socket, ZMQ_TCP_KEEPALIVE, 1) &&
           plait_socket_set(socket, ZMQ_TCP_KEEPALIVE_IDLE, PROBE_SECONDS) &&
           plait_socket_set(socket, ZMQ_TCP_KEEPALIVE_INTVL, PROBE_SECONDS) &&
           plait_socket_set(socket, ZMQ_TCP_MAXRT, timeout_ms) &&
           plait_socket_set(socket, ZMQ_IPV6, strchr(endpoint, '[') != NULL) &&
           zmq_connect(socket, endpoint) == 0;
}

/* Moves the first socket that gets in to the channel. */
static plait_status await_handshake(plait_channel *channel, const attempts *made,
                                    const char *endpoints, plait_error *error) {
    int *connections = PLAIT_NEW(channel->arena, int, made->count);
    for (int32_t tick = 0; tick < DIAL_TICKS;) {
        tick += zmq_poll(made->monitors, made->count, DIAL_TICK_MS) <= 0;
        for (int32_t i = 0; i < made->count; i++) {
            int value = -1;
            int event = take_event(made->monitors[i].socket, &value);
            if (event == ZMQ_EVENT_CONNECTED)
                connections[i] = value;
            if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
                return plait_fail(error, PLAIT_RANK, "the controller has refused this rank's key");
            /* Something else has that address here, and will hang up on every attempt. */
            tick += event == ZMQ_EVENT_DISCONNECTED;
            if (event != ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
                continue;
            channel->socket = made->sockets[i];
            channel->connection = connections[i];
            return PLAIT_OK;
        }
    }
    return plait_fail(error, PLAIT_RANK, "cannot reach the controller at any of: %s", endpoints);
}

static plait_status dial(plait_channel *channel, const plait_message *invitation,
                         const plait_key_pair *keys, plait_error *error) {
    if (invitation->kind != PLAIT_MESSAGE_INVITE || invitation->number_count != 1 ||
        invitation->blob_count != 1 || invitation->blobs[0].bytes != sizeof(plait_key))
        return plait_fail(error, PLAIT_INVALID, "the controller's invitation is damaged");
    plait_arena *arena = channel->arena;
    size_t most = strlen(invitation->text);
    attempts made = {PLAIT_NEW(arena, void *, most), PLAIT_NEW(arena, zmq_pollitem_t, most), 0};
    plait_status status = PLAIT_OK;
    for (char *rest = plait_arena_printf(arena, "%s", invitation->text);
         rest && *rest && status == PLAIT_OK;)
        if (!attempt(channel, invitation, keys, strsep(&rest, " "), &made))
            status = plait_channel_fail(error, PLAIT_SYSTEM, "connect to the controller");
    if (status == PLAIT_OK)
        status = await_handshake(channel, &made, invitation->text, error);
    for (int32_t i = 0; i < made.count; i++) {
        /* An event for a monitor that has gone would block ZeroMQ's thread. */
        zmq_socket_monitor(made.sockets[i], NULL, 0);
        zmq_close(made.monitors[i].socket);
        if (made.sockets[i] != channel->socket)
            zmq_close(made.sockets[i]);
    }
    return status;
}

plait_status plait_network_dial(const plait_message *invitation, const plait_key_pair *keys,
                                plait_channel **channel, plait_error *error) {
    plait_channel *made = plait_channel_create();
    plait_status status = dial(made, invitation, keys, error);
    if (status == PLAIT_OK)
        *channel = made;
    else
        plait_channel_destroy(made);
    return status;
}
