#include "launch/job/transport.h"

#include <string.h>

#include "graph/base/integer.h"

/* For all ranks together. Each takes whole recipes, and so may pass its part by one. */
enum { BATCH_BYTES = 16 << 20 };

/* Gives out the data area from its start. */
static plait_status claim(plait_board *board, int64_t *used, int64_t bytes, int64_t *offset,
                          plait_error *error) {
    if (bytes > INT64_MAX / 4)
        return plait_fail(error, PLAIT_SYSTEM, "a tensor is too large to send to the ranks");
    *offset = *used;
    *used = plait_round_up(*used + bytes, PLAIT_BUFFER_ALIGNMENT);
    return plait_board_reserve(board, *used, error);
}

static plait_status post(plait_board *board, int64_t *used, const plait_box *box,
                         const plait_binding *binding, int64_t *offset, plait_error *error) {
    PLAIT_TRY(claim(board, used, box->bytes, offset, error));
    plait_box_fill(box, binding->sources[box->port], board->data + *offset);
    return PLAIT_OK;
}

/* Posts the next few of the `stale` recipes, takes them off that list, and adds them to `batch`. */
static plait_status post_recipes(plait_arena *arena, plait_board *board, int64_t *used,
                                 const plait_share *share, const plait_binding *binding,
                                 plait_message *stale, plait_message *batch, plait_error *error) {
    int64_t *numbers = NULL;
    int64_t end = *used + BATCH_BYTES / board->rank_count;
    for (; stale->number_count > 0 && *used < end; stale->numbers++, stale->number_count--) {
        int64_t recipe = stale->numbers[0];
        if (recipe < 0 || recipe >= share->program->recipe_count)
            return plait_fail(error, PLAIT_RANK, "a rank asked for weights that its plan lacks");
        const plait_routine *routine = &share->program->recipes[recipe].routine;
        PLAIT_PUSH(arena, numbers, batch->number_count, recipe);
        for (int32_t i = 0; i < routine->input_count; i++) {
            plait_box box = plait_box_make(&routine->inputs[i], share->values);
            int64_t offset;
            PLAIT_TRY(post(board, used, &box, binding, &offset, error));
            plait_model_file_release(binding->file, plait_tensor_span(binding->sources[box.port]));
            PLAIT_PUSH(arena, numbers, batch->number_count, offset);
        }
    }
    batch->numbers = numbers;
    return PLAIT_OK;
}

static plait_status send_batches(plait_arena *arena, plait_job *job,
                                 const plait_deployment *deployment, const plait_binding *binding,
                                 plait_message *stale, plait_error *error) {
    plait_board *board = plait_job_board(job);
    plait_message *batches = PLAIT_NEW(arena, plait_message, board->rank_count);
    for (;;) {
        int64_t used = 0;
        bool any = false;
        for (int32_t rank = 0; rank < board->rank_count; rank++) {
            any = any || stale[rank].number_count > 0;
            batches[rank] = (plait_message){.kind = PLAIT_MESSAGE_PIECES, .plan = deployment->id};
            PLAIT_TRY(post_recipes(arena, board, &used, &deployment->shares[rank], binding,
                                   &stale[rank], &batches[rank], error));
        }
        if (!any)
            return PLAIT_OK;
        const plait_message *answers;
        PLAIT_TRY(plait_job_ask(job, batches, &answers, error));
    }
}

plait_status plait_transport_weights(plait_job *job, const plait_deployment *deployment,
                                     const plait_binding *binding, const plait_message *stale,
                                     plait_error *error) {
    /* The lists are answers, which the next exchange frees. */
    plait_arena *arena = plait_arena_create();
    int32_t rank_count = deployment->plan->program_count;
    plait_message *left = plait_arena_copy(arena, stale, (size_t)rank_count * sizeof *stale);
    for (int32_t rank = 0; rank < rank_count; rank++)
        left[rank].numbers = plait_arena_copy(arena, stale[rank].numbers,
                                              (size_t)stale[rank].number_count * sizeof(int64_t));
    plait_status status = send_batches(arena, job, deployment, binding, left, error);
    plait_arena_destroy(arena);
    plait_transport_trim(job);
    return status;
}

/* Not to be kept across a claim, which may move the data area. */
static int64_t *table_of(const plait_board *board, int32_t rank) {
    return (int64_t *)(board->data + board->head->slots[rank].table);
}

static bool is_same_box(const plait_box *a, const plait_box *b) {
    return a->port == b->port && memcmp(a->start, b->start, sizeof a->start) == 0 &&
           memcmp(a->layout.shape, b->layout.shape, sizeof a->layout.shape) == 0 &&
           memcmp(a->layout.strides, b->layout.strides, sizeof a->layout.strides) == 0;
}

static plait_status post_share(plait_board *board, int64_t *used, const plait_share *shares,
                               int32_t rank, const plait_binding *binding, plait_error *error) {
    const plait_share *share = &shares[rank];
    const plait_routine *routine = &share->program->main;
    int64_t table_bytes = (int64_t)sizeof(int64_t) * (routine->input_count + routine->output_count);
    PLAIT_TRY(claim(board, used, table_bytes, &board->head->slots[rank].table, error));
    int64_t offset;
    for (int32_t i = 0; i < routine->input_count; i++) {
        /* An input that every rank reads whole is sent once. */
        if (rank > 0 && i < shares[0].program->main.input_count &&
            is_same_box(&share->inputs[i], &shares[0].inputs[i]))
            offset = table_of(board, 0)[i];
        else
            PLAIT_TRY(post(board, used, &share->inputs[i], binding, &offset, error));
        table_of(board, rank)[i] = offset;
    }
    for (int32_t i = 0; i < routine->output_count; i++) {
        PLAIT_TRY(claim(board, used, share->outputs[i].bytes, &offset, error));
        table_of(board, rank)[routine->input_count + i] = offset;
    }
    return PLAIT_OK;
}

plait_status plait_transport_run(plait_job *job, const plait_deployment *deployment,
                                 const plait_binding *binding, plait_error *error) {
    plait_board *board = plait_job_board(job);
    size_t symbol_bytes = sizeof(int64_t) * (size_t)binding->graph->symbol_count;
    int64_t used = 0;
    int64_t offset;
    PLAIT_TRY(claim(board, &used, (int64_t)symbol_bytes, &offset, error));
    memcpy(board->data + offset, binding->symbols, symbol_bytes);
    for (int32_t rank = 0; rank < board->rank_count; rank++)
        PLAIT_TRY(post_share(board, &used, deployment->shares, rank, binding, error));

    PLAIT_TRY(plait_job_run(job, deployment->id, deployment->epoch, error));

    for (int32_t rank = 0; rank < board->rank_count; rank++) {
        plait_share *share = &deployment->shares[rank];
        share->elapsed_ns = board->head->slots[rank].elapsed_ns;
        const int64_t *offsets = table_of(board, rank) + share->program->main.input_count;
        for (int32_t i = 0; i < share->program->main.output_count; i++)
            plait_box_drain(&share->outputs[i], binding->outputs[share->outputs[i].port],
                            board->data + offsets[i]);
    }
    return PLAIT_OK;
}

void plait_transport_trim(plait_job *job) {
    plait_board_clear(plait_job_board(job));
}
