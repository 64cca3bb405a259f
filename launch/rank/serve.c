#include "launch/rank/serve.h"

#include <unistd.h>

#include "executor/clock.h"
#include "launch/job/door.h"
#include "launch/rank/control.h"
#include "launch/rank/holdings.h"

static plait_status all_reduce(void *world, const void *input, void *output, int64_t count,
                               plait_dtype dtype, plait_function function, plait_error *error) {
    return plait_world_all_reduce(world, input, output, count, dtype, function, error);
}

static plait_status all_gather(void *world, const void *input, void *output, const int64_t *counts,
                               plait_dtype dtype, plait_error *error) {
    return plait_world_all_gather(world, input, output, counts, dtype, error);
}

static plait_status execute(plait_world *world, const plait_board *board,
                            const plait_held_plan *plan, plait_error *error) {
    const plait_routine *routine = &plan->program.main;
    const int64_t *offsets = (int64_t *)(board->data + board->head->slots[world->rank].table);
    for (int32_t i = 0; i < routine->input_count + routine->output_count; i++)
        plan->pieces[i] = board->data + offsets[i];
    plait_run run = {.symbols = (int64_t *)board->data,
                     .inputs = plan->pieces,
                     .outputs = plan->pieces + routine->input_count,
                     .stamps = plan->stamps,
                     .collectives = &(plait_collectives){world, all_reduce, all_gather}};
    return plait_executable_run(plan->executable, &run, error);
}

/* A rank without the plan cannot know which collectives to enter, so the ranks first agree that
 * all will run or none. Returns whether this one is still in step with the others. */
static bool run(plait_world *world, plait_holdings *holdings, plait_error *result) {
    plait_board *board = holdings->board;
    const plait_held_plan *plan = NULL;
    result->status = PLAIT_OK;
    if (plait_board_follow(board, result) == PLAIT_OK)
        plan = plait_holdings_find(holdings, board->head->plan, board->head->epoch, result);
    int32_t ready = plan != NULL;
    int32_t all_ready;
    int64_t tensor_bytes = world->bytes_sent;
    if (plait_world_all_reduce(world, &ready, &all_ready, 1, PLAIT_I32, PLAIT_FN_MIN, result) !=
        PLAIT_OK)
        return false;
    world->bytes_sent = tensor_bytes;
    if (!plan || !all_ready)
        return true;
    int64_t start_ns = plait_clock_ns();
    plait_status status = execute(world, board, plan, result);
    board->head->slots[world->rank].elapsed_ns = plait_clock_ns() - start_ns;
    return status == PLAIT_OK || status == PLAIT_CHECK || status == PLAIT_RANK;
}

static void publish_counts(const plait_world *world, const plait_holdings *holdings) {
    if (!holdings->executor)
        return;
    plait_board_slot *slot = &holdings->board->head->slots[world->rank];
    plait_executor_counters counters = plait_executor_count(holdings->executor);
    slot->kernels_run = counters.kernels_run;
    slot->weight_bytes = counters.resident_bytes;
    slot->bytes_sent = world->bytes_sent;
}

static void work(plait_world *world, plait_holdings *holdings, plait_control *control) {
    const plait_board *board = holdings->board;
    plait_board_slot *slot = &board->head->slots[world->rank];
    for (int64_t runs = 0;;) {
        uint32_t bell = board->head->bell;
        /* Read before the runs: if any rank sees a last run of a dead controller, all do. */
        bool is_over = plait_control_is_over(control);
        plait_arena *arena;
        const plait_message *message = plait_control_take(control, &arena);
        if (message) {
            plait_message answer = plait_holdings_obey(holdings, arena, message);
            publish_counts(world, holdings);
            plait_control_answer(control, &answer);
        } else if (runs < board->head->runs) {
            runs++;
            slot->deserted = !run(world, holdings, &slot->result);
            publish_counts(world, holdings);
            plait_board_finish_run(board);
        } else if (is_over) {
            return;
        } else {
            plait_board_sleep(board, bell);
        }
    }
}

static plait_status join_controller(plait_world *world, plait_holdings *holdings,
                                    plait_error *error) {
    int connection;
    int file;
    if (!plait_door_knock(holdings->folder, world->rank, &connection, &file))
        return PLAIT_OK;
    plait_control *control;
    plait_status status = plait_board_attach(holdings->board, file, world->size, error);
    if (status == PLAIT_OK)
        status = plait_control_start(holdings->folder, world->rank, connection, holdings->board,
                                     &control, error);
    if (status == PLAIT_OK) {
        work(world, holdings, control);
        plait_control_destroy(control);
        plait_holdings_free(holdings);
    }
    plait_board_close(holdings->board);
    close(connection);
    return status;
}

plait_status plait_rank_serve(plait_world *world, const char *folder, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    uint64_t fingerprint = plait_affinity_fingerprint();
    uint64_t *fingerprints = PLAIT_NEW(arena, uint64_t, world->size);
    int64_t *ones = PLAIT_NEW(arena, int64_t, world->size);
    for (int32_t i = 0; i < world->size; i++)
        ones[i] = 1;
    plait_board board = {0};
    plait_holdings holdings = {.folder = folder,
                               .placement = {.local_rank = world->rank,
                                             .local_ranks = world->size,
                                             .fingerprints = fingerprints},
                               .board = &board};
    plait_status status =
        plait_world_all_gather(world, &fingerprint, fingerprints, ones, PLAIT_I64, error);
    world->bytes_sent = 0;
    if (status == PLAIT_OK)
        status = join_controller(world, &holdings, error);
    plait_arena_destroy(arena);
    return status;
}
