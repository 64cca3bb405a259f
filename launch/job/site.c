#include "launch/job/site.h"

#include <unistd.h>

#include "graph/program_codec.h"
#include "launch/job/transport.h"

typedef struct job_site {
    plait_site base;
    plait_arena *arena;
    plait_job_request request;
    plait_job *job;
    pid_t owner;          /* the process that started the job */
    plait_keeper leaving; /* that of a lost job, until it has been waited for */
    plait_error loss;     /* why the launcher's ranks are gone */
} job_site;

static void drop_job(job_site *site) {
    site->job = NULL;
    site->base.executor_count = 0;
    site->base.generation++;
}

/* The job that is running for this process, or NULL. A forked child leaves its parent's alone. */
static plait_job *job_of(plait_site *base) {
    job_site *site = (job_site *)base;
    if (site->owner != getpid()) {
        site->leaving = (plait_keeper){0};
        if (site->job)
            drop_job(site);
    }
    return site->job;
}

/* Passes a status on, and clears away the job if it has been lost. */
static plait_status settle(plait_site *base, plait_status status, plait_error *error) {
    job_site *site = (job_site *)base;
    if (status == PLAIT_OK || !plait_job_is_lost(site->job))
        return status;
    site->leaving = plait_job_abandon(site->job);
    drop_job(site);
    if (status != PLAIT_INTERRUPTED)
        error->status = PLAIT_RANK;
    if (!site->request.launcher)
        site->loss = *error;
    return error->status;
}

static plait_status start(plait_site *base, plait_error *error) {
    job_site *site = (job_site *)base;
    if (job_of(base))
        return PLAIT_OK;
    if (site->loss.status != PLAIT_OK)
        return plait_fail(error, PLAIT_RANK, "%s, and only the launcher can start its ranks again",
                          site->loss.message);
    if (!site->request.launcher && site->owner)
        return plait_fail(error, PLAIT_RANK, "a forked process cannot use the launcher's ranks");
    plait_keeper_wait(&site->leaving);
    site->request.interrupted = base->interrupted;
    if (plait_job_create(&site->request, &site->job, error) != PLAIT_OK) {
        if (!site->request.launcher)
            site->loss = *error;
        return error->status;
    }
    site->owner = getpid();
    base->executors = plait_job_executors(site->job);
    base->executor_count = site->request.rank_count;
    return PLAIT_OK;
}

/* Carries each object's contents, so that ranks need neither a compiler nor the cache. */
static plait_status pack_program(plait_arena *arena, const plait_program *program,
                                 plait_message *message, plait_error *error) {
    plait_span *blobs = PLAIT_NEW(arena, plait_span, 1 + program->object_count);
    blobs[0] = plait_program_encode(arena, program);
    for (int32_t i = 0; i < program->object_count; i++) {
        plait_span file;
        PLAIT_TRY(plait_file_map(program->objects[i].path, &file, error));
        blobs[1 + i] = (plait_span){plait_arena_copy(arena, file.data, file.bytes), file.bytes};
        plait_file_unmap(file);
    }
    message->blobs = blobs;
    message->blob_count = 1 + program->object_count;
    return PLAIT_OK;
}

/* For what cannot fail as far as the caller goes: ranks that are lost hold nothing. */
static void notify(plait_site *base, const plait_message *message) {
    plait_job *job = job_of(base);
    plait_error error;
    if (job && settle(base, plait_job_tell(job, message, &error), &error) == PLAIT_OK)
        plait_transport_trim(job);
}

static void release(plait_deployment *deployment) {
    notify(deployment->site,
           &(plait_message){.kind = PLAIT_MESSAGE_RELEASE, .plan = deployment->id});
}

static void forget(plait_site *base, const int64_t *identities, int32_t count) {
    notify(base, &(plait_message){
                     .kind = PLAIT_MESSAGE_FORGET, .numbers = identities, .number_count = count});
}

static plait_status install(plait_deployment *deployment, plait_error *error) {
    const plait_plan *plan = deployment->plan;
    plait_transport_prepare(deployment);
    plait_arena *arena = plait_arena_create();
    plait_message *messages = PLAIT_NEW(arena, plait_message, plan->program_count);
    plait_status status = PLAIT_OK;
    for (int32_t rank = 0; rank < plan->program_count && status == PLAIT_OK; rank++) {
        messages[rank] = (plait_message){.kind = PLAIT_MESSAGE_INSTALL, .plan = deployment->id};
        status = pack_program(arena, &plan->programs[rank], &messages[rank], error);
    }
    const plait_message *answers;
    if (status == PLAIT_OK)
        status = plait_job_ask(job_of(deployment->site), messages, &answers, error);
    plait_arena_destroy(arena);
    status = settle(deployment->site, status, error);
    if (status != PLAIT_OK)
        release(deployment);
    return status;
}

static plait_status send_weights(plait_arena *arena, plait_deployment *deployment,
                                 const plait_binding *binding, plait_error *error) {
    int32_t rank_count = deployment->plan->program_count;
    plait_message *messages = PLAIT_NEW(arena, plait_message, rank_count);
    for (int32_t rank = 0; rank < rank_count; rank++)
        messages[rank] = (plait_message){.kind = PLAIT_MESSAGE_WEIGHTS,
                                         .plan = deployment->id,
                                         .epoch = deployment->epoch,
                                         .numbers = (const int64_t *)binding->stamps,
                                         .number_count = 2 * binding->graph->source_count};
    plait_job *job = job_of(deployment->site);
    const plait_message *stale;
    PLAIT_TRY(plait_job_ask(job, messages, &stale, error));
    int64_t stale_count = 0;
    for (int32_t rank = 0; rank < rank_count; rank++)
        stale_count += stale[rank].number_count;
    deployment->site->clock += stale_count;
    return stale_count ? plait_transport_weights(job, deployment, binding, stale, error) : PLAIT_OK;
}

static plait_status supply(plait_deployment *deployment, const plait_binding *binding,
                           plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_status status = send_weights(arena, deployment, binding, error);
    plait_arena_destroy(arena);
    return settle(deployment->site, status, error);
}

static plait_status invalidate(plait_deployment *deployment, plait_error *error) {
    plait_job *job = job_of(deployment->site);
    plait_message message = {.kind = PLAIT_MESSAGE_INVALIDATE, .plan = deployment->id};
    return job ? settle(deployment->site, plait_job_tell(job, &message, error), error) : PLAIT_OK;
}

static plait_status run(plait_deployment *deployment, const plait_binding *binding,
                        plait_error *error) {
    plait_job *job = ((job_site *)deployment->site)->job;
    return settle(deployment->site, plait_transport_run(job, deployment, binding, error), error);
}

static plait_rank_stats report(plait_site *base, int32_t rank) {
    return plait_job_report(((job_site *)base)->job, rank);
}

static void destroy(plait_site *base) {
    plait_job_destroy(job_of(base));
    plait_keeper_wait(&((job_site *)base)->leaving);
    plait_arena_destroy(((job_site *)base)->arena);
}

plait_site *plait_job_site_create(const plait_job_request *request) {
    static const plait_site_ops ops = {.start = start,
                                       .install = install,
                                       .supply = supply,
                                       .invalidate = invalidate,
                                       .run = run,
                                       .release = release,
                                       .forget = forget,
                                       .report = report,
                                       .destroy = destroy};
    plait_arena *arena = plait_arena_create();
    job_site *site = PLAIT_NEW(arena, job_site, 1);
    site->base = (plait_site){.ops = &ops, .generation = 1};
    site->arena = arena;
    site->request = *request;
    return &site->base;
}
