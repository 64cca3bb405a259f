/* Starting a job, and ending it. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "graph/base/integer.h"
#include "kernels/isa.h"
#include "launch/job/card.h"
#include "launch/job/door.h"
#include "launch/job/environment.h"
#include "launch/job/state.h"

/* A short time-out is for silence, and should not cut a slow start short. */
enum { SHORTEST_START_MS = 30000, COMPLAINT_MS = 1000, STOP_MS = 3000 };

static plait_status fail_late(plait_job *job, int32_t rank, int64_t waited_ms, plait_error *error) {
    int32_t seconds = (int32_t)(waited_ms / 1000);
    if (rank > 0)
        return plait_job_lose_rank(job, rank, error, "has not reached the controller in %d s",
                                   seconds);
    if (job->request.launcher)
        PLAIT_TRY(plait_log_explain_delay(&job->mpirun.log, seconds, error));
    return plait_fail(error, PLAIT_RANK,
                      "MPI has not connected the ranks in %d s: one may be stopped, or MPI may be "
                      "trying a network that does not join the hosts (see btl_tcp_if_include)",
                      seconds);
}

/* Waits until each of the first `count` ranks has spoken. */
static plait_status await_ranks(plait_job *job, int32_t count, plait_error *error) {
    int32_t timeout_ms = job->request.timeout_ms;
    int64_t waited_ms = 0;
    for (int32_t rank = 0; rank < count; rank++)
        while (!job->members[rank].answered) {
            PLAIT_TRY(plait_job_take_news(job, error));
            int64_t passed_ms = plait_job_count_time(job);
            if (job->request.launcher && passed_ms > 0) {
                PLAIT_TRY(plait_halt_check(job->request.interrupted, error));
                PLAIT_TRY(plait_log_call_roll(&job->mpirun.log, passed_ms, timeout_ms, error));
            }
            if ((waited_ms += passed_ms) > plait_max(timeout_ms, SHORTEST_START_MS))
                return fail_late(job, rank, waited_ms, error);
        }
    return PLAIT_OK;
}

static plait_status refuse_version(plait_job *job, int32_t rank, const char *theirs,
                                   const char *ours, plait_error *error) {
    return plait_job_lose_rank(job, rank, error, "is Plait %s, but the controller is Plait %s",
                               theirs, ours);
}

/* Learns where the ranks are, and the keys of those on other hosts. */
static plait_status read_cards(plait_job *job, plait_key *keys, plait_error *error) {
    const plait_message *hello = &job->answers[0];
    if (strcmp(hello->text, PLAIT_VERSION) != 0)
        return refuse_version(job, 0, hello->text, PLAIT_VERSION, error);
    if (hello->blob_count != 1 ||
        hello->blobs[0].bytes != (size_t)job->rank_count * sizeof(plait_card))
        return plait_job_lose_rank(job, 0, error, "is not one of %d ranks", job->rank_count);
    plait_card *cards = plait_arena_copy(job->arena, hello->blobs[0].data, hello->blobs[0].bytes);
    for (int32_t rank = 0, host = 0; rank < job->rank_count; rank++) {
        plait_card *card = &cards[rank];
        card->edition[sizeof card->edition - 1] = card->host[sizeof card->host - 1] = '\0';
        job->members[rank].identity.host = card->host;
        if (strcmp(card->edition, PLAIT_EDITION) != 0)
            return refuse_version(job, rank, card->edition, PLAIT_EDITION, error);
        host += rank > 0 && card->local_rank == 0;
        job->executors[rank].host = host;
        job->local_count += host == 0;
        keys[rank] = card->key;
    }
    return PLAIT_OK;
}

static plait_status invite(plait_job *job, const plait_key *keys, plait_error *error) {
    plait_message invitation;
    /* Ranks bear with a dead link for longer than the controller, which then knows whom to name. */
    int32_t patience_ms = 2 * job->request.timeout_ms + STOP_MS;
    PLAIT_TRY(plait_network_open(job->channel, keys, patience_ms, &invitation, error));
    job->members[0].answered = false;
    return plait_channel_send(job->channel, 0, &invitation, error);
}

static plait_status gather_ranks(plait_job *job, plait_error *error) {
    plait_job_begin_exchange(job);
    PLAIT_TRY(await_ranks(job, 1, error));
    plait_key *keys = PLAIT_NEW(job->arena, plait_key, job->rank_count);
    PLAIT_TRY(read_cards(job, keys, error));
    if (job->local_count < job->rank_count)
        PLAIT_TRY(invite(job, keys, error));
    return await_ranks(job, job->rank_count, error);
}

static plait_status describe_rank(plait_job *job, int32_t rank, plait_error *error) {
    const plait_message *answer = &job->answers[rank];
    const int64_t *numbers = answer->numbers;
    int32_t threads = answer->number_count - PLAIT_HELLO_CPUS;
    plait_machine_rank said = {0};
    if (answer->blob_count == 1 && answer->blobs[0].bytes == sizeof said)
        memcpy(&said, answer->blobs[0].data, sizeof said);
    if (threads < 1 || said.threads != threads || said.cpu.isa < 0 ||
        said.cpu.isa >= plait_isa_count)
        return plait_job_lose_rank(job, rank, error, "did not describe itself");
    int32_t *cpus = PLAIT_NEW(job->arena, int32_t, threads);
    for (int32_t i = 0; i < threads; i++)
        cpus[i] = (int32_t)numbers[PLAIT_HELLO_CPUS + i];
    plait_rank_stats *identity = &job->members[rank].identity;
    identity->pid = numbers[PLAIT_HELLO_PID];
    identity->cpus = cpus;
    identity->cpu_count = threads;
    said.host = job->executors[rank].host;
    job->executors[rank] = said;
    return PLAIT_OK;
}

static plait_status greet(plait_job *job, plait_error *error) {
    int64_t threads = job->request.threads;
    plait_message hello = {
        .kind = PLAIT_MESSAGE_HELLO, .text = PLAIT_VERSION, .numbers = &threads, .number_count = 1};
    PLAIT_TRY(plait_job_tell(job, &hello, error));
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        PLAIT_TRY(describe_rank(job, rank, error));
    return PLAIT_OK;
}

static plait_status start(plait_job *job, plait_error *error) {
    const plait_job_request *request = &job->request;
    PLAIT_TRY(plait_board_create(&job->board, job->rank_count, error));
    const char *folder = getenv(PLAIT_FOLDER_VARIABLE);
    if (request->launcher) {
        PLAIT_TRY(plait_mpirun_start(job->arena, request->launcher, request->executable,
                                     job->rank_count, &job->mpirun, error));
        PLAIT_TRY(plait_job_watch(job, job->mpirun.keeper.leash, PLAIT_AT_KEEPER, error));
        folder = job->mpirun.folder;
    }
    if (plait_door_open(folder, &job->door, error) != PLAIT_OK ||
        plait_channel_listen(folder, job->rank_count, &job->channel, error) != PLAIT_OK) {
        /* If mpirun failed at once, the keeper has removed the folder, and has the true cause. */
        PLAIT_TRY(plait_job_find_deeper_cause(job, error));
        return error->status;
    }
    PLAIT_TRY(plait_job_watch(job, job->door, PLAIT_AT_DOOR, error));
    plait_status status = gather_ranks(job, error);
    if (!request->launcher)
        return status == PLAIT_OK ? greet(job, error) : status;
    if (status == PLAIT_OK) {
        /* From here on the ranks' own connections tell more. */
        epoll_ctl(job->events, EPOLL_CTL_DEL, job->mpirun.keeper.leash, NULL);
        return greet(job, error);
    }
    /* A rank that was seen to die may only have followed one that had no connection yet. */
    if (job->lost && plait_mpirun_await(&job->mpirun, COMPLAINT_MS))
        return plait_log_explain_end(&job->mpirun.log, error);
    return status;
}

plait_status plait_job_create(const plait_job_request *request, plait_job **job,
                              plait_error *error) {
    plait_arena *arena = plait_arena_create();
    int32_t count = request->rank_count;
    plait_job *made = PLAIT_NEW(arena, plait_job, 1);
    *made = (plait_job){.arena = arena,
                        .request = *request,
                        .rank_count = count,
                        .door = -1,
                        .events = epoll_create1(EPOLL_CLOEXEC),
                        .members = PLAIT_NEW(arena, plait_member, count),
                        .executors = PLAIT_NEW(arena, plait_machine_rank, count),
                        .answers = PLAIT_NEW(arena, plait_message, count)};
    struct utsname *system = PLAIT_NEW(arena, struct utsname, 1);
    uname(system);
    for (int32_t rank = 0; rank < count; rank++)
        made->members[rank] = (plait_member){.connection = -1, .identity.host = system->nodename};
    if (start(made, error) != PLAIT_OK) {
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

plait_keeper plait_job_abandon(plait_job *job) {
    plait_keeper keeper = job->mpirun.keeper;
    if (keeper.pid)
        plait_mpirun_dismiss(&job->mpirun);
    /* This stops the launcher's ranks, whether or not they were told to. */
    for (int32_t rank = 0; rank < job->rank_count; rank++)
        close_if_open(job->members[rank].connection);
    close_if_open(job->door);
    close_if_open(job->events);
    plait_channel_destroy(job->channel);
    plait_board_close(&job->board);
    plait_arena_destroy(job->mail);
    plait_arena_destroy(job->arena);
    return keeper;
}

void plait_job_destroy(plait_job *job) {
    if (!job)
        return;
    plait_error ignored;
    const plait_message stop = {.kind = PLAIT_MESSAGE_STOP};
    for (int32_t rank = 0; rank < job->rank_count && !job->lost; rank++)
        job->lost = plait_channel_send(job->channel, rank, &stop, &ignored) != PLAIT_OK;
    if (job->mpirun.keeper.pid && !job->lost)
        plait_mpirun_await(&job->mpirun, STOP_MS);
    plait_keeper keeper = plait_job_abandon(job);
    plait_keeper_wait(&keeper);
}
