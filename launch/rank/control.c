#include "launch/rank/control.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "comm/channel.h"

enum { HEARTBEAT_MS = 500 };

struct plait_control {
    plait_arena *arena;
    const plait_board *board;
    int connection;
    plait_channel *channel;
    pthread_t thread;
    atomic_bool over;

    /* The controller waits for each answer, so there is one message at a time. */
    plait_arena *mail;
    plait_message message;
    atomic_bool has_message;
    const plait_message *_Atomic answer;
    int answered; /* an eventfd */
};

static bool post(const plait_control *control, const plait_message *message) {
    plait_error ignored;
    return plait_channel_send(control->channel, 0, message, &ignored) == PLAIT_OK;
}

/* Returns false if the controller is gone. */
static bool beat(const plait_control *control) {
    struct pollfd door = {.fd = control->connection, .events = POLLIN};
    return poll(&door, 1, 0) <= 0 &&
           post(control, &(plait_message){.kind = PLAIT_MESSAGE_HEARTBEAT});
}

static bool await_answer(plait_control *control) {
    struct pollfd events[] = {{.fd = control->answered, .events = POLLIN},
                              {.fd = control->connection, .events = POLLIN}};
    while (poll(events, PLAIT_COUNT_OF(events), HEARTBEAT_MS) <= 0 || !events[0].revents)
        if (!beat(control))
            return false;
    eventfd_t count;
    return eventfd_read(control->answered, &count) == 0 && post(control, control->answer);
}

/* Returns whether the job goes on. */
static bool relay(plait_control *control) {
    if (!plait_channel_wait(control->channel, control->connection, HEARTBEAT_MS))
        return beat(control);
    plait_arena_destroy(control->mail);
    control->mail = plait_arena_create();
    plait_error ignored;
    if (plait_channel_receive(control->channel, control->mail, NULL, &control->message, &ignored) !=
            PLAIT_OK ||
        control->message.kind == PLAIT_MESSAGE_STOP)
        return false;
    control->has_message = true;
    plait_board_ring(control->board);
    return await_answer(control);
}

static void *serve(void *argument) {
    plait_control *control = argument;
    bool going =
        post(control, &(plait_message){.kind = PLAIT_MESSAGE_HELLO, .text = PLAIT_VERSION});
    while (going)
        going = relay(control);
    control->over = true;
    plait_board_ring(control->board);
    return NULL;
}

static void free_control(plait_control *control) {
    plait_channel_destroy(control->channel);
    close(control->answered);
    plait_arena_destroy(control->mail);
    plait_arena_destroy(control->arena);
}

static plait_status start(plait_control *control, const char *folder, int32_t rank,
                          plait_error *error) {
    int cause = control->answered < 0 ? errno : 0;
    PLAIT_TRY(plait_channel_connect(folder, rank, &control->channel, error));
    if (cause == 0)
        cause = pthread_create(&control->thread, NULL, serve, control);
    if (cause != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot start the control thread: %s",
                          strerror(cause));
    return PLAIT_OK;
}

plait_status plait_control_start(const char *folder, int32_t rank, int connection,
                                 const plait_board *board, plait_control **control,
                                 plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_control *made = PLAIT_NEW(arena, plait_control, 1);
    made->arena = arena;
    made->board = board;
    made->connection = connection;
    made->answered = eventfd(0, EFD_CLOEXEC);
    plait_status status = start(made, folder, rank, error);
    if (status == PLAIT_OK)
        *control = made;
    else
        free_control(made);
    return status;
}

bool plait_control_is_over(const plait_control *control) {
    return control->over;
}

const plait_message *plait_control_take(plait_control *control, plait_arena **arena) {
    if (!atomic_exchange(&control->has_message, false))
        return NULL;
    *arena = control->mail;
    return &control->message;
}

void plait_control_answer(plait_control *control, const plait_message *answer) {
    control->answer = plait_arena_copy(control->mail, answer, sizeof *answer);
    eventfd_write(control->answered, 1);
}

void plait_control_destroy(plait_control *control) {
    pthread_join(control->thread, NULL);
    free_control(control);
}
