#include "launch/job/job.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "comm/channel.h"
#include "executor/clock.h"
#include "kernels/isa.h"
#include "launch/job/door.h"
#include "launch/job/environment.h"
#include "launch/job/mpirun.h"

enum { TICK_MS = 20, CAUSE_MS = 2000, STOP_MS = 3000, SILENCE_MS = 30000, START_MS = 120000 };

/* What an event is about, if not a rank's connection. */
enum { AT_DOOR = -1, AT_KEEPER = -2 };

typedef struct member {
    int connection;
    int64_t heard_ms;
    bool answered;
    plait_rank_stats identity;
} member;

struct plait_job {
    plait_arena *arena;
    int32_t rank_count;
    bool lost;
    plait_mpirun mpirun; /* without a keeper under the user's launcher */
    plait_board board;
    plait_channel *channel;
    int door;
    /* Epoll lists events in the order that they came. mpirun kills every rank once one has died,
     * and this is how the first is known afterwards. */
    int events;
    member *members;
    plait_machine_rank *executors;
    plait_message *answers;
    plait_arena *mail; /* holds the answers */
};

static plait_status blame(const plait_job *job, int32_t rank, plait_error *error) {
    return plait_error_wrap(error, "rank %d on %s", rank, job->members[rank].identity.host);
}

static plait_status lose_rank(plait_job *job, int32_t rank, const char *how, plait_error *error) {
    job->lost = true;
    return plait_fail(error, PLAIT_RANK, "rank %d on %s %s", rank, job->members[rank].identity.host,
                      how);
}

static plait_status watch(const plait_job *job, int descriptor, int32_t about, plait_error *error) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = about};
    if (epoll_ctl(job->events, EPOLL_CTL_ADD, descriptor, &event) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot watch the ranks: %s", strerror(errno));
    return PLAIT_OK;
}

static plait_status admit(plait_job *job, plait_error *error) {
    int32_t rank;
    int connection;
    PLAIT_TRY(plait_door_admit(job->door, job->board.file, &rank, &connection, error));
    if (rank < 0 || rank >= job->rank_count || job->members[rank].connection >= 0) {
        close(connection);
        return plait_fail(error, PLAIT_RANK, "a job of %d ranks has no room for this rank %d",
                          job->rank_count, rank);
    }
    job->members[rank].connection = connection;
    return watch(job, connection, rank, error);
}

static plait_status take_event(plait_job *job, plait_error *error) {
    struct epoll_event event;
    if (epoll_wait(job->events, &event, 1, 0) < 1)
        return PLAIT_OK;
    if (event.data.fd == AT_DOOR)
        return admit(job, error);
    if (event.data.fd == AT_KEEPER)
        return plait_fail(error, PLAIT_SYSTEM, "%s",
                          plait_mpirun_complaint(job->arena, &job->mpirun));
    return lose_rank(job, event.data.fd, "died", error);
}

/* After a failure that may only be the first sign of a death, fails with that if it follows. */
static plait_status find_deeper_cause(plait_job *job, plait_error *error) {
    struct pollfd events = {.fd = job->events, .events = POLLIN};
    (void)TEMP_FAILURE_RETRY(poll(&events, 1, CAUSE_MS));
    return take_event(job, error);
}

static plait_status take_message(plait_job *job, plait_error *error) {
    int32_t rank;
    plait_message message;
    PLAIT_TRY(plait_channel_receive(job->channel, job->mail, &rank, &message, error));
    if (rank < 0 || rank >= job->rank_count)
        return plait_fail(error, PLAIT_RANK, "a message came from an unknown rank %d", rank);
    job->members[rank].heard_ms = plait_clock_ms();
    if (message.kind != PLAIT_MESSAGE_HEARTBEAT) {
        job->answers[rank] = message;
        job->members[rank].answered = true;
    }
    return PLAIT_OK;
}

static plait_status take_news(plait_job *job, int32_t wait_ms, plait_error *error) {
    for (; plait_channel_wait(job->channel, job->events, wait_ms); wait_ms = 0)
        PLAIT_TRY(take_message(job, error));
    return take_event(job, error);
}

/* Takes in what has happened, after waiting up to `wait_ms` for something to. */
static plait_status listen_to_ranks(plait_job *job, int32_t wait_ms, int32_t patience_ms,
                                    plait_error *error) {
    int64_t now_ms = plait_clock_ms();
    plait_status status = take_news(job, wait_ms, error);
    for (int32_t rank = 0; rank < job->rank_count && status == PLAIT_OK; rank++)
        if (now_ms - job->members[rank].heard_ms > patience_ms)
            status = lose_rank(
                job, rank,
                plait_arena_printf(job->arena, "has been silent for %d s", patience_ms / 1000),
                error);
    job->lost |= status != PLAIT_OK;
    return status;
}

/* Nobody listens between exchanges, so silence counts from the start of one. */
static void begin_exchange(plait_job *job) {
    int64_t now_ms = plait_clock_ms();
    for (int32_t rank = 0; rank < job->rank_count; rank++) {
        job->members[rank].heard_ms = now_ms;
        job->members[rank].answered = false;
    }
    plait_arena_destroy(job->mail);
    job->mail = plait_arena_create();
}

static plait_status await_answers(plait_job *job, int32_t patience_ms, plait_error *error) {
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        while (!job->members[rank].answered)
            PLAIT_TRY(listen_to_ranks(job, TICK_MS, patience_ms, error));
    for (int32_t rank = 0; rank < job->rank_count; rank++) {
        const plait_message *answer = &job->answers[rank];
        if (answer->kind == PLAIT_MESSAGE_ERROR) {
            plait_status status = answer->number_count ? answer->numbers[0] : PLAIT_RANK;
            plait_error_set(error, status, "%s", answer->text);
            return blame(job, rank, error);
        }
    }
    return PLAIT_OK;
}

/* `step` is 0 to send the same message to all. */
static plait_status exchange(plait_job *job, const plait_message *messages, size_t step,
                             plait_error *error) {
    begin_exchange(job);
    for (int32_t rank = 0; rank < job->rank_count; rank++, messages += step)
        if (plait_channel_send(job->channel, rank, messages, error) != PLAIT_OK) {
            job->lost = true;
            PLAIT_TRY(find_deeper_cause(job, error));
            return blame(job, rank, error);
        }
    return await_answers(job, SILENCE_MS, error);
}

plait_status plait_job_ask(plait_job *job, const plait_message *messages,
                           const plait_message **answers, plait_error *error) {
    *answers = job->answers;
    return exchange(job, messages, 1, error);
}

plait_status plait_job_tell(plait_job *job, const plait_message *message, plait_error *error) {
    return exchange(job, message, 0, error);
}

static plait_status result_of(const plait_job *job, int32_t rank, plait_error *error) {
    const plait_error *result = &job->board.head->slots[rank].result;
    if (result->status == PLAIT_OK)
        return PLAIT_OK;
    *error = *result;
    return blame(job, rank, error);
}

/* Unless all did the same, a rank that left out collectives has put the others out of step. */
static plait_status check_deserters(plait_job *job, plait_error *error) {
    int32_t count = 0;
    int32_t deserter = 0;
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        if (job->board.head->slots[rank].deserted && count++ == 0)
            deserter = rank;
    job->lost = count > 0 && count < job->rank_count;
    return job->lost ? result_of(job, deserter, error) : PLAIT_OK;
}

plait_status plait_job_run(plait_job *job, int64_t plan, int64_t epoch, plait_error *error) {
    plait_board_begin_run(&job->board, plan, epoch);
    for (bool first = true; !plait_board_await_run(&job->board, TICK_MS); first = false) {
        if (first)
            begin_exchange(job);
        PLAIT_TRY(listen_to_ranks(job, 0, SILENCE_MS, error));
        PLAIT_TRY(check_deserters(job, error));
    }
    PLAIT_TRY(check_deserters(job, error));
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        PLAIT_TRY(result_of(job, rank, error));
    return PLAIT_OK;
}

static plait_status describe_rank(plait_job *job, int32_t rank, plait_error *error) {
    const plait_message *answer = &job->answers[rank];
    const int64_t *numbers = answer->numbers;
    int32_t threads = answer->number_count - PLAIT_HELLO_CPUS;
    if (threads < 1 || numbers[PLAIT_HELLO_ISA] < 0 || numbers[PLAIT_HELLO_ISA] >= plait_isa_count)
        return lose_rank(job, rank, "did not describe itself", error);
    int32_t *cpus = PLAIT_NEW(job->arena, int32_t, threads);
    for (int32_t i = 0; i < threads; i++)
        cpus[i] = (int32_t)numbers[PLAIT_HELLO_CPUS + i];
    job->members[rank].identity =
        (plait_rank_stats){.pid = numbers[PLAIT_HELLO_PID],
                           .host = plait_arena_printf(job->arena, "%s", answer->text),
                           .cpus = cpus,
                           .cpu_count = threads};
    job->executors[rank] =
        (plait_machine_rank){.cpu = {(int32_t)numbers[PLAIT_HELLO_ISA], numbers[PLAIT_HELLO_L1],
                                     numbers[PLAIT_HELLO_L2], numbers[PLAIT_HELLO_L3]},
                             .threads = threads};
    return PLAIT_OK;
}

static plait_status greet(plait_job *job, int64_t threads, plait_error *error) {
    begin_exchange(job);
    PLAIT_TRY(await_answers(job, START_MS, error));
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        if (strcmp(job->answers[rank].text, PLAIT_VERSION) != 0)
            return plait_fail(error, PLAIT_INVALID, "rank %d is Plait %s, and this is Plait %s",
                              rank, job->answers[rank].text, PLAIT_VERSION);
    plait_message hello = {
        .kind = PLAIT_MESSAGE_HELLO, .text = PLAIT_VERSION, .numbers = &threads, .number_count = 1};
    PLAIT_TRY(plait_job_tell(job, &hello, error));
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        PLAIT_TRY(describe_rank(job, rank, error));
    return PLAIT_OK;
}

static plait_status start(plait_job *job, const plait_job_request *request, plait_error *error) {
    PLAIT_TRY(plait_board_create(&job->board, job->rank_count, error));
    const char *folder = getenv(PLAIT_FOLDER_VARIABLE);
    if (request->launcher) {
        PLAIT_TRY(plait_mpirun_start(job->arena, request->launcher, request->executable,
                                     job->rank_count, &job->mpirun, error));
        PLAIT_TRY(watch(job, job->mpirun.keeper.leash, AT_KEEPER, error));
        folder = job->mpirun.folder;
    }
    if (plait_door_open(folder, &job->door, error) != PLAIT_OK ||
        plait_channel_listen(folder, &job->channel, error) != PLAIT_OK) {
        /* If mpirun failed at once, the keeper has removed the folder, and has the true cause. */
        PLAIT_TRY(find_deeper_cause(job, error));
        return error->status;
    }
    PLAIT_TRY(watch(job, job->door, AT_DOOR, error));
    PLAIT_TRY(greet(job, request->threads, error));
    /* From here on the ranks' own connections tell more. */
    if (request->launcher)
        epoll_ctl(job->events, EPOLL_CTL_DEL, job->mpirun.keeper.leash, NULL);
    return PLAIT_OK;
}

plait_status plait_job_create(const plait_job_request *request, plait_job **job,
                              plait_error *error) {
    plait_arena *arena = plait_arena_create();
    int32_t count = request->rank_count;
    plait_job *made = PLAIT_NEW(arena, plait_job, 1);
    *made = (plait_job){.arena = arena,
                        .rank_count = count,
                        .door = -1,
                        .events = epoll_create1(EPOLL_CLOEXEC),
                        .members = PLAIT_NEW(arena, member, count),
                        .executors = PLAIT_NEW(arena, plait_machine_rank, count),
                        .answers = PLAIT_NEW(arena, plait_message, count)};
    struct utsname *system = PLAIT_NEW(arena, struct utsname, 1);
    uname(system);
    for (int32_t rank = 0; rank < count; rank++)
        made->members[rank] = (member){.connection = -1, .identity.host = system->nodename};
    if (start(made, request, error) != PLAIT_OK) {
        made->lost = true;
        plait_job_destroy(made);
        return plait_error_wrap(error, "cannot start %d ranks", count);
    }
    *job = made;
    return PLAIT_OK;
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

void plait_job_destroy(plait_job *job) {
    if (!job)
        return;
    plait_error ignored;
    const plait_message stop = {.kind = PLAIT_MESSAGE_STOP};
    for (int32_t rank = 0; rank < job->rank_count && !job->lost; rank++)
        job->lost = plait_channel_send(job->channel, rank, &stop, &ignored) != PLAIT_OK;
    if (job->mpirun.keeper.pid)
        plait_mpirun_stop(&job->mpirun, job->lost ? 0 : STOP_MS);
    /* This stops the launcher's ranks even if the message is dropped. */
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        close_if_open(job->members[rank].connection);
    close_if_open(job->door);
    close_if_open(job->events);
    plait_channel_destroy(job->channel);
    plait_board_close(&job->board);
    plait_arena_destroy(job->mail);
    plait_arena_destroy(job->arena);
}

bool plait_job_is_lost(const plait_job *job) {
    return job->lost;
}

plait_board *plait_job_board(plait_job *job) {
    return &job->board;
}

const plait_machine_rank *plait_job_executors(const plait_job *job) {
    return job->executors;
}

plait_rank_stats plait_job_report(const plait_job *job, int32_t rank) {
    const plait_board_slot *slot = &job->board.head->slots[rank];
    plait_rank_stats stats = job->members[rank].identity;
    stats.kernels_run = slot->kernels_run;
    stats.bytes_sent = slot->bytes_sent;
    stats.weight_bytes = slot->weight_bytes;
    return stats;
}
