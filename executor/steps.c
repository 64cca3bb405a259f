#include "executor/steps.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "executor/clock.h"
#include "graph/base/integer.h"

/* What the threads share during one run. */
typedef struct progress {
    const plait_steps *steps;
    plait_pool *pool; /* NULL if the caller works alone */
    plait_fault fault;
    plait_status status; /* of the transfers, and so only thread 0's */
    int32_t under_way;   /* sends and receives; only thread 0's too */
    plait_error *error;
} progress;

static void run_transfer(progress *run, int32_t number) {
    const plait_collectives *table = run->steps->collectives;
    const plait_step *step = &run->steps->binding->routine->steps[number];
    const plait_bound_step *bound = &run->steps->binding->steps[number];
    plait_transfer transfer = {step->kind,    step->group, bound->buffers,
                               bound->counts, step->dtype, step->function};
    run->under_way += step->kind == PLAIT_STEP_SEND || step->kind == PLAIT_STEP_RECEIVE;
    run->under_way -= step->kind == PLAIT_STEP_AWAIT;
    if (run->status == PLAIT_OK)
        run->status = table->transfer(table->context, &transfer, run->error);
}

static void advance_transfers(progress *run) {
    const plait_collectives *table = run->steps->collectives;
    if (run->under_way > 0 && run->status == PLAIT_OK)
        run->status = table->advance(table->context, run->error);
}

/* A kernel is right for any number of threads and waits for none, so one thread can stand in for
 * `count` of them. */
static void run_shares(plait_kernel_function *kernel, plait_call call, int32_t count,
                       const plait_rounds *rounds) {
    int32_t parts = rounds ? rounds->count : 1;
    call.thread *= parts;
    call.threads *= parts;
    for (int32_t i = 0; i < count * parts; i++, call.thread++) {
        kernel(&call);
        if (rounds)
            rounds->after(rounds->context);
    }
}

static void run_step(progress *run, int32_t number, plait_call *call) {
    const plait_bound_step *bound = &run->steps->binding->steps[number];
    if (call->thread >= bound->threads)
        return;
    if (!bound->kernel) {
        run_transfer(run, number);
    } else if (!run->steps->collectives_only && !plait_halt_is_set(run->steps->halt)) {
        call->buffers = bound->buffers;
        call->symbols = bound->symbols ? bound->symbols : run->steps->symbols;
        call->numbers = bound->numbers;
        call->driver = bound->driver;
        call->threads = bound->threads;
        /* Alone, the caller keeps the shares as they are, so that sums keep their order. */
        run_shares(bound->kernel, *call, run->pool ? 1 : bound->threads, run->steps->rounds);
        if (call->thread == 0)
            advance_transfers(run);
    }
}

static void meet(progress *run, const plait_call *call) {
    if (run->pool)
        plait_pool_barrier(run->pool, call->thread);
}

static void time_step(progress *run, int32_t number, plait_call *call) {
    int64_t start = plait_clock_ns();
    run_step(run, number, call);
    meet(run, call);
    if (call->thread == 0)
        run->steps->step_ns[number] += plait_clock_ns() - start;
}

static void take_step(progress *run, int32_t number, plait_call *call) {
    if (run->steps->step_ns) {
        time_step(run, number, call);
        return;
    }
    if (run->steps->binding->steps[number].barrier)
        meet(run, call);
    run_step(run, number, call);
}

static void run_loop(progress *run, int32_t first, plait_call *call) {
    const plait_binding *binding = run->steps->binding;
    int32_t end = first + binding->routine->steps[first].loop_steps;
    meet(run, call);
    for (call->trip = 0; call->trip < binding->steps[first].trips; call->trip++)
        for (int32_t i = first; i < end; i++)
            take_step(run, i, call);
    meet(run, call);
}

static void run_thread(void *context, int32_t thread) {
    progress *run = context;
    const plait_steps *steps = run->steps;
    plait_call call = {
        .scratch = steps->scratch + thread * steps->scratch_stride_bytes,
        .fault = &run->fault,
        .thread = thread,
    };
    const plait_routine *routine = steps->binding->routine;
    for (int32_t i = 0; i < routine->step_count;
         i += (int32_t)plait_max(1, routine->steps[i].loop_steps))
        (routine->steps[i].loop_steps ? run_loop : take_step)(run, i, &call);
}

static plait_status report_fault(const plait_program *program, const plait_fault *fault,
                                 plait_error *error) {
    bool known = fault->check >= 0 && fault->check < program->check_count;
    return plait_fail(error, PLAIT_CHECK, "%s (the value is %" PRId64 ")",
                      known ? program->checks[fault->check] : "a check failed", fault->value);
}

plait_status plait_steps_run(const plait_steps *steps, plait_pool *pool, plait_error *error) {
    const plait_binding *binding = steps->binding;
    bool is_shared = binding->uses_pool && (binding->repays_waking || !plait_pool_declines(pool));
    progress run = {.steps = steps, .pool = is_shared ? pool : NULL, .error = error};
    if (run.pool)
        PLAIT_TRY(plait_pool_run(pool, run_thread, &run, error));
    else
        run_thread(&run, 0);
    PLAIT_TRY(run.status);
    PLAIT_TRY(plait_halt_check(steps->halt, error));
    return atomic_load(&run.fault.raised) ? report_fault(steps->program, &run.fault, error)
                                          : PLAIT_OK;
}
