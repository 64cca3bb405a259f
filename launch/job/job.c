/* Talking to a job's ranks, and noticing when one has failed. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "executor/clock.h"
#include "graph/base/integer.h"
#include "launch/job/door.h"
#include "launch/job/state.h"

enum { TICK_MS = 20, HEARTBEAT_MS = 250, CAUSE_MS = 2000 };
/* How long ranks may take to heed an interrupt, before they are killed. */
enum { HALT_MS = 2000 };

static plait_status blame(const plait_job *job, int32_t rank, plait_error *error) {
    return plait_error_wrap(error, "rank %d on %s", rank, job->members[rank].identity.host);
}

plait_status plait_job_lose_rank(plait_job *job, int32_t rank, plait_error *error,
                                 const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *how = plait_arena_vprintf(job->arena, format, args);
    va_end(args);
    job->lost = true;
    return plait_fail(error, PLAIT_RANK, "rank %d on %s %s", rank, job->members[rank].identity.host,
                      how);
}

plait_status plait_job_watch(const plait_job *job, int descriptor, int32_t about,
                             plait_error *error) {
    struct epoll_event event = {.events = about < 0 ? EPOLLIN : EPOLLRDHUP, .data.fd = about};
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
    return plait_job_watch(job, connection, rank, error);
}

static plait_status take_event(plait_job *job, plait_error *error) {
    struct epoll_event event;
    if (epoll_wait(job->events, &event, 1, 0) < 1)
        return PLAIT_OK;
    int32_t about = event.data.fd;
    if (about == PLAIT_AT_DOOR)
        return admit(job, error);
    if (about == PLAIT_AT_KEEPER)
        return plait_log_explain_end(&job->mpirun.log, error);
    return plait_job_lose_rank(job, about, error, "died");
}

plait_status plait_job_find_deeper_cause(plait_job *job, plait_error *error) {
    struct pollfd events = {.fd = job->events, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&events, 1, CAUSE_MS)) > 0 ? take_event(job, error) : PLAIT_OK;
}

/* So that the board tells how every rank fared, however it said so. */
static void post_answer(plait_board_slot *slot, const plait_message *answer) {
    slot->report = answer->report;
    slot->result.status = PLAIT_OK;
    slot->deserted = false;
    if (answer->kind != PLAIT_MESSAGE_ERROR)
        return;
    bool is_whole = answer->number_count == PLAIT_ERROR_NUMBERS;
    plait_error_set(&slot->result, is_whole ? answer->numbers[PLAIT_ERROR_STATUS] : PLAIT_RANK,
                    "%s", answer->text);
    slot->deserted = !is_whole || answer->numbers[PLAIT_ERROR_DESERTED];
}

static plait_status take_message(plait_job *job, plait_error *error) {
    int32_t rank;
    plait_message message;
    PLAIT_TRY(plait_channel_receive(job->channel, job->mail, &rank, &message, error));
    plait_member *member = &job->members[rank];
    member->quiet_ms = 0;
    if (message.kind != PLAIT_MESSAGE_HEARTBEAT) {
        job->answers[rank] = message;
        member->answered = true;
        post_answer(&job->board.head->slots[rank], &message);
    }
    if (member->connection < 0) {
        member->connection = plait_network_copy_connection(job->channel, rank);
        if (plait_job_watch(job, member->connection, rank, error) != PLAIT_OK)
            return plait_job_lose_rank(job, rank, error, "died");
    }
    return PLAIT_OK;
}

static plait_status take_news(plait_job *job, int32_t wait_ms, plait_error *error) {
    for (; plait_channel_wait(job->channel, job->events, wait_ms); wait_ms = 0)
        PLAIT_TRY(take_message(job, error));
    return take_event(job, error);
}

plait_status plait_job_take_news(plait_job *job, plait_error *error) {
    return take_news(job, TICK_MS, error);
}

int64_t plait_job_count_time(plait_job *job) {
    int64_t passed_ms = plait_clock_ms() - job->counted_ms;
    if (passed_ms < HEARTBEAT_MS)
        return 0;
    job->counted_ms += passed_ms;
    return plait_min(passed_ms, HEARTBEAT_MS + 2 * TICK_MS);
}

/* Also those that have answered: others may be waiting for their last words over MPI. */
static plait_status check_pulses(plait_job *job, int64_t passed_ms, plait_error *error) {
    const plait_message heartbeat = {.kind = PLAIT_MESSAGE_HEARTBEAT};
    int32_t timeout_ms = job->request.timeout_ms;
    for (int32_t rank = 0; rank < job->rank_count; rank++) {
        if ((job->members[rank].quiet_ms += passed_ms) > timeout_ms)
            return plait_job_lose_rank(job, rank, error, "has been silent for %g s",
                                       timeout_ms / 1e3);
        PLAIT_TRY(plait_channel_send(job->channel, rank, &heartbeat, error));
    }
    /* Ranks that Plait did not start could not be replaced. */
    if (job->request.launcher && plait_halt_is_set(job->request.interrupted) &&
        (job->interrupted_ms += passed_ms) > HALT_MS)
        return plait_halt_check(job->request.interrupted, error);
    return PLAIT_OK;
}

/* Takes in what has happened, after waiting up to `wait_ms` for something to. */
static plait_status listen_to_ranks(plait_job *job, int32_t wait_ms, plait_error *error) {
    plait_status status = take_news(job, wait_ms, error);
    int64_t passed_ms = plait_job_count_time(job);
    if (status == PLAIT_OK && passed_ms > 0)
        status = check_pulses(job, passed_ms, error);
    job->lost |= status != PLAIT_OK;
    return status;
}

void plait_job_begin_exchange(plait_job *job) {
    for (int32_t rank = 0; rank < job->rank_count; rank++) {
        job->members[rank].quiet_ms = 0;
        job->members[rank].answered = false;
    }
    job->counted_ms = plait_clock_ms();
    job->interrupted_ms = 0;
    plait_arena_destroy(job->mail);
    job->mail = plait_arena_create();
}

static plait_status send_to(plait_job *job, int32_t rank, const plait_message *message,
                            plait_error *error) {
    if (plait_channel_send(job->channel, rank, message, error) == PLAIT_OK)
        return PLAIT_OK;
    job->lost = true;
    PLAIT_TRY(plait_job_find_deeper_cause(job, error));
    return blame(job, rank, error);
}

static plait_status result_of(plait_job *job, int32_t rank, plait_error *error) {
    const plait_error *result = &job->board.head->slots[rank].result;
    if (result->status == PLAIT_OK)
        return PLAIT_OK;
    *error = *result;
    /* A rank that its system has failed, mostly for want of memory, is best replaced. */
    if (error->status == PLAIT_SYSTEM) {
        error->status = PLAIT_RANK;
        job->lost |= job->request.launcher != NULL;
    }
    return blame(job, rank, error);
}

static plait_status first_failure(plait_job *job, plait_error *error) {
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        PLAIT_TRY(result_of(job, rank, error));
    return PLAIT_OK;
}

/* The others may wait for such a rank for ever, unless they have all done the same. */
static plait_status check_deserters(plait_job *job, bool all_may, plait_error *error) {
    int32_t count = 0;
    int32_t deserter = 0;
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        if (job->board.head->slots[rank].deserted && count++ == 0)
            deserter = rank;
    job->lost = count > 0 && !(all_may && count == job->rank_count);
    return job->lost ? result_of(job, deserter, error) : PLAIT_OK;
}

/* `step` is 0 to send the same message to all. */
static plait_status exchange(plait_job *job, const plait_message *messages, size_t step,
                             plait_error *error) {
    plait_job_begin_exchange(job);
    for (int32_t rank = 0; rank < job->rank_count; rank++, messages += step) {
        job->board.head->slots[rank].deserted = false;
        PLAIT_TRY(send_to(job, rank, messages, error));
    }
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        while (!job->members[rank].answered) {
            PLAIT_TRY(listen_to_ranks(job, TICK_MS, error));
            PLAIT_TRY(check_deserters(job, false, error));
        }
    return first_failure(job, error);
}

plait_status plait_job_ask(plait_job *job, const plait_message *messages,
                           const plait_message **answers, plait_error *error) {
    *answers = job->answers;
    return exchange(job, messages, 1, error);
}

plait_status plait_job_tell(plait_job *job, const plait_message *message, plait_error *error) {
    return exchange(job, message, 0, error);
}

static plait_status tell_remote_ranks(plait_job *job, plait_message message, plait_error *error) {
    for (int32_t rank = job->local_count; rank < job->rank_count; rank++) {
        message.route = job->board.head->slots[rank].route;
        PLAIT_TRY(send_to(job, rank, &message, error));
    }
    return PLAIT_OK;
}

static plait_status tend_run(plait_job *job, int32_t wait_ms, plait_error *error) {
    if (plait_halt_is_set(job->request.interrupted) &&
        !atomic_exchange(&job->board.head->halt, true))
        PLAIT_TRY(tell_remote_ranks(job, (plait_message){.kind = PLAIT_MESSAGE_HALT}, error));
    PLAIT_TRY(listen_to_ranks(job, wait_ms, error));
    return check_deserters(job, true, error);
}

plait_status plait_job_run(plait_job *job, int64_t plan, int64_t epoch, plait_error *error) {
    plait_job_begin_exchange(job);
    PLAIT_TRY(tell_remote_ranks(
        job, (plait_message){.kind = PLAIT_MESSAGE_RUN, .plan = plan, .epoch = epoch}, error));
    plait_board_begin_run(&job->board, plan, epoch, job->local_count);
    while (!plait_board_await_run(&job->board, TICK_MS))
        PLAIT_TRY(tend_run(job, 0, error));
    for (int32_t rank = job->local_count; rank < job->rank_count; rank++)
        while (!job->members[rank].answered)
            PLAIT_TRY(tend_run(job, TICK_MS, error));
    PLAIT_TRY(check_deserters(job, true, error));
    /* What halted ranks passed on may have failed checks on the others. */
    PLAIT_TRY(plait_halt_check(&job->board.head->halt, error));
    return first_failure(job, error);
}

bool plait_job_is_lost(const plait_job *job) {
    return job->lost;
}

plait_board *plait_job_board(plait_job *job) {
    return &job->board;
}

int32_t plait_job_local_count(const plait_job *job) {
    return job->local_count;
}

const plait_machine_rank *plait_job_executors(const plait_job *job) {
    return job->executors;
}

plait_rank_stats plait_job_report(const plait_job *job, int32_t rank) {
    const plait_report *report = &job->board.head->slots[rank].report;
    plait_rank_stats stats = job->members[rank].identity;
    stats.kernels_run = report->kernels_run;
    stats.bytes_sent = report->bytes_sent;
    stats.weight_bytes = report->weight_bytes;
    return stats;
}
