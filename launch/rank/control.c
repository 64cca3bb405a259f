#include "launch/rank/control.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct plait_control {
    plait_arena *arena;
    plait_control_request given;
    pthread_t thread;
    int events; /* an epoll of `answered`, and of the lifeline */
    atomic_bool over;

    /* The controller waits for each answer, so there is one message at a time. */
    bool is_busy;
    plait_arena *mail;
    plait_message message;
    atomic_bool has_message;
    const plait_message *_Atomic answer;
    int answered; /* an eventfd */
};

/* Like the next few, returns whether the job goes on. */
static bool post(const plait_control *control, const plait_message *message) {
    plait_error ignored;
    return plait_channel_send(control->given.channel, 0, message, &ignored) == PLAIT_OK;
}

/* May exchange `arena`, which holds the message, for one that is no longer needed. */
static bool obey(plait_control *control, const plait_message *message, plait_arena **arena) {
    const plait_board *board = control->given.board;
    if (message->kind == PLAIT_MESSAGE_HEARTBEAT)
        return post(control, message);
    /* In the order of their messages, so that a late halt cannot hit the next run. */
    if (message->kind == PLAIT_MESSAGE_HALT || message->kind == PLAIT_MESSAGE_RUN)
        board->head->halt = message->kind == PLAIT_MESSAGE_HALT;
    if (message->kind == PLAIT_MESSAGE_HALT)
        return true;
    if (message->kind == PLAIT_MESSAGE_STOP || control->is_busy)
        return false;
    plait_arena *spent = control->mail;
    control->mail = *arena;
    *arena = spent;
    control->message = *message;
    control->is_busy = true;
    control->has_message = true;
    plait_board_ring(board);
    return true;
}

static bool take_message(plait_control *control) {
    plait_arena *arena = plait_arena_create();
    plait_message message;
    plait_error ignored;
    bool going = plait_channel_receive(control->given.channel, arena, NULL, &message, &ignored) ==
                     PLAIT_OK &&
                 obey(control, &message, &arena);
    plait_arena_destroy(arena);
    return going;
}

static bool take_event(plait_control *control) {
    struct epoll_event event;
    if (epoll_wait(control->events, &event, 1, 0) < 1)
        return true;
    if (event.data.fd != control->answered)
        return false;
    control->is_busy = false;
    eventfd_t count;
    return eventfd_read(control->answered, &count) == 0 && post(control, control->answer);
}

static void *serve(void *argument) {
    plait_control *control = argument;
    const plait_control_request *given = &control->given;
    bool going = post(control, &(plait_message){.kind = PLAIT_MESSAGE_HELLO,
                                                .text = PLAIT_VERSION,
                                                .blobs = &given->cards,
                                                .blob_count = given->cards.data != NULL});
    while (going)
        going = plait_channel_wait(given->channel, control->events, -1) ? take_message(control)
                                                                        : take_event(control);
    given->board->head->halt = true;
    alarm(given->grace_s);
    control->over = true;
    plait_board_ring(given->board);
    return NULL;
}

static void free_control(plait_control *control) {
    close(control->events);
    close(control->answered);
    plait_arena_destroy(control->mail);
    plait_arena_destroy(control->arena);
}

static bool watch(const plait_control *control, int descriptor, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    return descriptor >= 0 && epoll_ctl(control->events, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

plait_status plait_control_start(const plait_control_request *request, plait_control **control,
                                 plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_control *made = PLAIT_NEW(arena, plait_control, 1);
    made->arena = arena;
    made->given = *request;
    made->events = epoll_create1(EPOLL_CLOEXEC);
    made->answered = eventfd(0, EFD_CLOEXEC);
    int cause = watch(made, made->answered, EPOLLIN) && watch(made, request->lifeline, EPOLLRDHUP)
                    ? pthread_create(&made->thread, NULL, serve, made)
                    : errno;
    if (cause == 0) {
        *control = made;
        return PLAIT_OK;
    }
    free_control(made);
    return plait_fail(error, PLAIT_SYSTEM, "cannot start the control thread: %s", strerror(cause));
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
