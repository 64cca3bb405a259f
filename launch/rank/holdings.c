#include "launch/rank/holdings.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/base/text.h"
#include "graph/program_codec.h"

/* One message, while it is being obeyed. */
typedef struct order {
    plait_holdings *holdings;
    plait_arena *arena;
    const plait_message *message;
    plait_held_plan **link; /* to the plan that it names, or the NULL one at the end of the list */
    plait_message *answer;
} order;

static plait_held_plan **find_link(plait_holdings *holdings, int64_t id) {
    plait_held_plan **link = &holdings->plans;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static plait_status refuse(const order *given, plait_error *error) {
    return plait_fail(error, PLAIT_RANK, "a control message of kind %d makes no sense here",
                      given->message->kind);
}

static plait_status hello(order *given, plait_error *error) {
    plait_holdings *holdings = given->holdings;
    if (holdings->executor || given->message->number_count != 1)
        return refuse(given, error);
    holdings->placement.threads = (int32_t)given->message->numbers[0];
    PLAIT_TRY(plait_executor_create(&holdings->placement, true, &holdings->executor, error));
    const plait_placement *placement = plait_executor_placement(holdings->executor);
    int64_t *numbers = PLAIT_NEW(given->arena, int64_t, PLAIT_HELLO_CPUS + placement->threads);
    numbers[PLAIT_HELLO_PID] = getpid();
    for (int32_t i = 0; i < placement->threads; i++)
        numbers[PLAIT_HELLO_CPUS + i] = placement->cpus[i];
    plait_machine_rank description = plait_placement_describe(placement);
    plait_span blob = {plait_arena_copy(given->arena, &description, sizeof description),
                       sizeof description};
    given->answer->blobs = plait_arena_copy(given->arena, &blob, sizeof blob);
    given->answer->blob_count = 1;
    given->answer->numbers = numbers;
    given->answer->number_count = PLAIT_HELLO_CPUS + placement->threads;
    return PLAIT_OK;
}

/* The object stays in memory, so a rank needs no folder. The loader knows objects by their paths,
 * and descriptors are used again, so each path spells a new number in steps that lead nowhere. */
static plait_status unpack_object(const order *given, plait_span contents, plait_object *object,
                                  plait_arena *arena, int *file, plait_error *error) {
    *file = memfd_create("plait-kernels", MFD_CLOEXEC);
    plait_text path = {.arena = arena};
    plait_text_printf(&path, "/proc/self/fd/");
    for (uint64_t bits = ++given->holdings->objects_seen; bits; bits >>= 1)
        plait_text_printf(&path, "%s", bits & 1 ? "./" : "/");
    plait_text_printf(&path, "%d", *file);
    object->path = plait_text_string(&path);
    if (*file < 0 || write(*file, contents.data, contents.bytes) != (ssize_t)contents.bytes)
        return plait_fail(error, PLAIT_SYSTEM, "cannot store compiled kernels: %s",
                          strerror(errno));
    return PLAIT_OK;
}

static plait_status load(const order *given, plait_held_plan *plan, plait_error *error) {
    const plait_span *blobs = given->message->blobs;
    plait_program *program = &plan->program;
    PLAIT_TRY(plait_program_decode(plan->arena, blobs[0], program, error));
    if (given->message->blob_count != 1 + program->object_count)
        return refuse(given, error);
    int *files = PLAIT_NEW(given->arena, int, program->object_count);
    int32_t count = 0;
    plait_status status = PLAIT_OK;
    for (; count < program->object_count && status == PLAIT_OK; count++)
        status = unpack_object(given, blobs[1 + count], &program->objects[count], plan->arena,
                               &files[count], error);
    if (status == PLAIT_OK)
        status =
            plait_executable_create(given->holdings->executor, program, &plan->executable, error);
    for (int32_t i = 0; i < count; i++)
        close(files[i]);
    return status;
}

static plait_status install(order *given, plait_error *error) {
    if (*given->link || given->message->blob_count < 1)
        return refuse(given, error);
    plait_arena *arena = plait_arena_create();
    plait_held_plan *plan = PLAIT_NEW(arena, plait_held_plan, 1);
    *plan = (plait_held_plan){.arena = arena, .id = given->message->plan};
    if (load(given, plan, error) != PLAIT_OK) {
        plait_arena_destroy(arena);
        return error->status;
    }
    const plait_routine *routine = &plan->program.main;
    plan->pieces = PLAIT_NEW(arena, void *, routine->input_count + routine->output_count);
    *given->link = plan;
    return PLAIT_OK;
}

static plait_status weights(order *given, plait_error *error) {
    const plait_message *message = given->message;
    plait_held_plan *plan = *given->link;
    int32_t count = message->number_count / 2;
    if (!plan || (plan->stamps && count != plan->stamp_count))
        return refuse(given, error);
    if (!plan->stamps)
        plan->stamps = PLAIT_NEW(plan->arena, plait_weight_stamp, count);
    plan->stamp_count = count;
    memcpy(plan->stamps, message->numbers, (size_t)count * sizeof *plan->stamps);
    plan->epoch = message->epoch;

    int32_t *stale = PLAIT_NEW(given->arena, int32_t, plan->program.recipe_count);
    int32_t stale_count = plait_executable_find_stale(plan->executable, plan->stamps, stale);
    int64_t *numbers = PLAIT_NEW(given->arena, int64_t, stale_count);
    for (int32_t i = 0; i < stale_count; i++)
        numbers[i] = stale[i];
    given->answer->numbers = numbers;
    given->answer->number_count = stale_count;
    return PLAIT_OK;
}

static plait_status pieces(order *given, plait_error *error) {
    const plait_held_plan *plan = *given->link;
    const plait_board *board = given->holdings->board;
    if (!plan || !plan->stamps)
        return refuse(given, error);
    const int64_t *at = given->message->numbers;
    for (const int64_t *end = at + given->message->number_count; at < end;) {
        int64_t recipe = *at++;
        if (recipe < 0 || recipe >= plan->program.recipe_count ||
            plan->program.recipes[recipe].routine.input_count > end - at)
            return refuse(given, error);
        int32_t count = plan->program.recipes[recipe].routine.input_count;
        void **memory = PLAIT_NEW(given->arena, void *, count);
        for (int32_t i = 0; i < count; i++)
            memory[i] = board->data + *at++;
        PLAIT_TRY(plait_executable_make_resident(plan->executable, (int32_t)recipe, plan->stamps,
                                                 memory, NULL, error));
    }
    return PLAIT_OK;
}

static void release(plait_held_plan **link) {
    plait_held_plan *plan = *link;
    *link = plan->next;
    plait_executable_destroy(plan->executable);
    plait_arena_destroy(plan->arena);
}

static plait_status obey(order *given, plait_error *error) {
    const plait_message *message = given->message;
    if (message->kind == PLAIT_MESSAGE_HELLO)
        return hello(given, error);
    if (!given->holdings->executor)
        return refuse(given, error);
    switch (message->kind) {
    case PLAIT_MESSAGE_INSTALL:
        return install(given, error);
    case PLAIT_MESSAGE_WEIGHTS:
        return weights(given, error);
    case PLAIT_MESSAGE_PIECES:
        return pieces(given, error);
    case PLAIT_MESSAGE_INVALIDATE:
        if (*given->link)
            (*given->link)->epoch = 0;
        return PLAIT_OK;
    case PLAIT_MESSAGE_RELEASE:
        if (*given->link)
            release(given->link);
        return PLAIT_OK;
    case PLAIT_MESSAGE_FORGET:
        for (int32_t i = 0; i < message->number_count; i++)
            plait_executor_forget(given->holdings->executor, (uint64_t)message->numbers[i]);
        return PLAIT_OK;
    default:
        return refuse(given, error);
    }
}

plait_status plait_holdings_obey(plait_holdings *holdings, plait_arena *arena,
                                 const plait_message *message, plait_message *answer,
                                 plait_error *error) {
    order given = {holdings, arena, message, find_link(holdings, message->plan), answer};
    return obey(&given, error);
}

const plait_held_plan *plait_holdings_find(plait_holdings *holdings, int64_t id, int64_t epoch,
                                           plait_error *error) {
    const plait_held_plan *plan = *find_link(holdings, id);
    if (plan && epoch != 0 && plan->epoch == epoch)
        return plan;
    plait_error_set(error, PLAIT_RANK,
                    "refused to run: it does not hold plan %" PRId64 " at epoch %" PRId64, id,
                    epoch);
    return NULL;
}

void plait_holdings_free(plait_holdings *holdings) {
    while (holdings->plans)
        release(&holdings->plans);
    plait_executor_destroy(holdings->executor);
}
