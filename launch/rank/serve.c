#include "launch/rank/serve.h"

#include <poll.h>

#include "executor/clock.h"

static plait_board_slot *slot_of(const plait_rank *rank) {
    return &rank->holdings.board->head->slots[rank->world->rank];
}

static bool is_remote(const plait_rank *rank) {
    return rank->world->rank >= rank->relay.first_remote;
}

static bool spans_hosts(const plait_rank *rank) {
    return rank->relay.first_remote < rank->world->size;
}

/* Has the board's data area reach as far as this rank's route. */
static plait_status map_route(const plait_rank *rank, plait_error *error) {
    plait_board *board = rank->holdings.board;
    return is_remote(rank) ? plait_board_reserve(board, slot_of(rank)->route.end, error)
                           : plait_board_follow(board, error);
}

static plait_status execute(const plait_rank *rank, const plait_held_plan *plan,
                            plait_error *error) {
    const plait_board *board = rank->holdings.board;
    const plait_routine *routine = &plan->program.main;
    const int64_t *symbols = (int64_t *)(board->data + slot_of(rank)->route.start);
    const int64_t *offsets = symbols + plan->program.symbol_count;
    for (int32_t i = 0; i < routine->input_count + routine->output_count; i++)
        plan->pieces[i] = board->data + offsets[i];
    plait_run run = {
        .symbols = symbols,
        .inputs = plan->pieces,
        .outputs = plan->pieces + routine->input_count,
        .stamps = plan->stamps,
        .collectives = &(plait_collectives){rank->world, plait_world_transfer, plait_world_advance},
        .halt = &board->head->halt};
    int64_t start_ns = plait_clock_ns();
    plait_status status = plait_executable_run(plan->executable, &run, error);
    slot_of(rank)->report.elapsed_ns = plait_clock_ns() - start_ns;
    return status;
}

/* Gives every rank the least of each number. That is no traffic of the user's. */
static bool agree(plait_world *world, const int32_t *own, int32_t *least, int32_t count,
                  plait_error *error) {
    int64_t tensor_bytes = world->bytes_sent;
    plait_status status =
        plait_world_all_reduce(world, own, least, count, PLAIT_I32, PLAIT_FN_MIN, error);
    world->bytes_sent = tensor_bytes;
    return status == PLAIT_OK;
}

/* MPI may call a send complete while it still holds some of it, and then sends no more once the
 * rank has gone to sleep. That takes a full socket, or a sender that is far ahead of its peer. */
static bool may_strand_sends(const plait_rank *rank, const plait_routine *routine) {
    bool may = spans_hosts(rank);
    for (int32_t i = 0; i < routine->step_count && !may; i++)
        may = routine->steps[i].kind == PLAIT_STEP_SEND;
    return may;
}

/* Stays in MPI until every rank has all that was sent to it. */
static bool linger(plait_world *world, plait_error *error) {
    return agree(world, &(int32_t){0}, &(int32_t){0}, 1, error);
}

/* A rank without the plan cannot know which collectives to enter, so the ranks first agree that
 * all will run or none. Returns whether this one is still in step with the others. */
static bool run(plait_rank *rank, int64_t id, int64_t epoch, plait_error *result) {
    enum { IS_READY, MAY_LEAVE, VOTE_COUNT };
    const plait_held_plan *plan = NULL;
    if (map_route(rank, result) == PLAIT_OK)
        plan = plait_holdings_find(&rank->holdings, id, epoch, result);
    int32_t own[] = {[IS_READY] = plan != NULL,
                     [MAY_LEAVE] = !plan || !may_strand_sends(rank, &plan->program.main)};
    int32_t all[VOTE_COUNT];
    if (!agree(rank->world, own, all, VOTE_COUNT, result))
        return false;
    if (!plan || !all[IS_READY])
        return true;
    if (plait_relay_deliver(&rank->relay, result) != PLAIT_OK)
        return false;
    plait_status status = execute(rank, plan, result);
    if (status == PLAIT_INVALID || status == PLAIT_SYSTEM)
        return false;
    return plait_relay_collect(&rank->relay, result) == PLAIT_OK &&
           (all[MAY_LEAVE] || linger(rank->world, result));
}

static plait_report update_report(const plait_rank *rank) {
    plait_report *report = &slot_of(rank)->report;
    if (rank->holdings.executor) {
        plait_executor_counters counters = plait_executor_count(rank->holdings.executor);
        report->kernels_run = counters.kernels_run;
        report->weight_bytes = counters.resident_bytes;
    }
    report->bytes_sent = rank->world->bytes_sent;
    return *report;
}

static void run_from_board(plait_rank *rank) {
    const plait_board *board = rank->holdings.board;
    plait_board_slot *slot = slot_of(rank);
    slot->result.status = PLAIT_OK;
    slot->deserted = !run(rank, board->head->plan, board->head->epoch, &slot->result);
    update_report(rank);
    plait_board_finish_run(board);
}

/* Sets `error` after a failure. Returns whether this rank is still in step with the others. */
static bool obey(plait_rank *rank, plait_arena *arena, const plait_message *message,
                 plait_message *answer, plait_error *error) {
    if (is_remote(rank))
        slot_of(rank)->route = message->route;
    if (message->kind == PLAIT_MESSAGE_RUN)
        return run(rank, message->plan, message->epoch, error);
    if (message->kind == PLAIT_MESSAGE_INVITE && rank->relay.courier) {
        plait_span news = plait_message_encode(arena, message);
        rank->has_invited = true;
        return plait_courier_announce(rank->relay.courier, arena, &news, error) == PLAIT_OK;
    }
    if (message->kind == PLAIT_MESSAGE_PIECES &&
        (map_route(rank, error) != PLAIT_OK ||
         plait_relay_deliver(&rank->relay, error) != PLAIT_OK ||
         (spans_hosts(rank) && !linger(rank->world, error))))
        return false;
    error->status = plait_holdings_obey(&rank->holdings, arena, message, answer, error);
    /* The controller does this for its own host. */
    if (is_remote(rank))
        plait_board_clear(rank->holdings.board);
    return true;
}

static void answer_message(plait_rank *rank, plait_arena *arena, const plait_message *message) {
    plait_message answer = {.kind = PLAIT_MESSAGE_ACKNOWLEDGE};
    plait_error *error = PLAIT_NEW(arena, plait_error, 1);
    bool in_step = obey(rank, arena, message, &answer, error);
    if (error->status != PLAIT_OK) {
        int64_t numbers[] = {
            [PLAIT_ERROR_STATUS] = error->status, [PLAIT_ERROR_DESERTED] = !in_step};
        answer = (plait_message){.kind = PLAIT_MESSAGE_ERROR,
                                 .text = error->message,
                                 .numbers = plait_arena_copy(arena, numbers, sizeof numbers),
                                 .number_count = PLAIT_ERROR_NUMBERS};
    }
    answer.report = update_report(rank);
    plait_control_answer(rank->control, &answer);
}

void plait_rank_serve(plait_rank *rank) {
    const plait_board *board = rank->holdings.board;
    for (int64_t runs = 0;;) {
        uint32_t bell = board->head->bell;
        /* Read before the runs: if any rank sees a last run of a dead controller, all do. */
        bool is_over = plait_control_is_over(rank->control);
        plait_arena *arena;
        const plait_message *message = plait_control_take(rank->control, &arena);
        if (message) {
            answer_message(rank, arena, message);
        } else if (runs < board->head->runs) {
            runs++;
            run_from_board(rank);
        } else if (is_over) {
            return;
        } else if (spans_hosts(rank) && !rank->holdings.executor) {
            /* Until the controller has heard from all, a first message to a rank may be waiting
             * here for MPI to connect. A failure shows as that rank's absence. */
            (void)!plait_world_advance(rank->world, &(plait_error){0});
            poll(NULL, 0, 1);
        } else {
            plait_board_sleep(board, bell);
        }
    }
}
