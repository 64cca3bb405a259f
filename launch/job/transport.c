#include "launch/job/transport.h"

#include <stdlib.h>
#include <string.h>

#include "graph/base/dtype.h"
#include "graph/base/integer.h"

enum {
    /* For all ranks together. Each takes whole recipes, and so may pass its part by one. */
    BATCH_BYTES = 16 << 20,
    /* The most of a weight that is in the controller's memory at a time, if it is in a file. */
    SLAB_BYTES = 4 << 20,
};

/* Gives out the data area from its start. */
static plait_status claim(plait_board *board, int64_t *used, int64_t bytes, int64_t *offset,
                          plait_error *error) {
    if (bytes > INT64_MAX / 16)
        return plait_fail(error, PLAIT_SYSTEM, "a tensor is too large to send to the ranks");
    *offset = *used;
    *used = plait_round_up(*used + bytes, PLAIT_BUFFER_ALIGNMENT);
    return plait_board_reserve(board, *used, error);
}

/* ---- Weights ---- */

typedef struct loading {
    plait_board *board;
    const plait_binding *binding;
    int64_t used;
} loading;

/* The recipes that a rank has yet to run. */
typedef struct backlog {
    const int32_t *recipes;
    int32_t count;
} backlog;

static plait_span span_of(const plait_box *box, plait_tensor whole) {
    (void)plait_box_find(box, &whole, &whole.data);
    memcpy(whole.shape, box->layout.shape, sizeof whole.shape);
    return plait_tensor_span(&whole);
}

/* Halves the box until it is small, and lets go of each part's pages once it is copied. */
static void fill_in_slabs(const loading *work, plait_box box, char *memory, bool is_large) {
    const plait_tensor *source = work->binding->sources[box.port];
    plait_span span = span_of(&box, *source);
    if (span.bytes <= SLAB_BYTES) {
        plait_box_fill(&box, source, memory);
        plait_model_file_release(work->binding->file, span);
        box.layout.data = memory;
        if (is_large)
            plait_board_put_down(work->board, plait_tensor_span(&box.layout));
        return;
    }
    int32_t outer = -1;
    for (int32_t i = 0; i < box.layout.dims; i++)
        if (box.layout.shape[i] > 1 &&
            (outer < 0 || llabs(source->strides[i]) > llabs(source->strides[outer])))
            outer = i;
    int64_t length = box.layout.shape[outer];
    int64_t half = box.layout.shape[outer] = length / 2;
    fill_in_slabs(work, box, memory, is_large);
    box.start[outer] += half;
    box.layout.shape[outer] = length - half;
    memory += half * box.layout.strides[outer] * plait_dtypes[source->dtype].bytes;
    fill_in_slabs(work, box, memory, is_large);
}

/* Posts the next few recipes, up to `end`, takes them off the backlog, and adds them to `batch`. */
static plait_status post_recipes(plait_arena *arena, loading *work, int64_t end,
                                 const plait_share *share, backlog *left, plait_message *batch,
                                 plait_error *error) {
    int64_t *numbers = NULL;
    int64_t start = work->used;
    for (; left->count > 0 && work->used < end; left->recipes++, left->count--) {
        const plait_routine *routine = &share->program->recipes[*left->recipes].routine;
        PLAIT_PUSH(arena, numbers, batch->number_count, *left->recipes);
        for (int32_t i = 0; i < routine->input_count; i++) {
            plait_box box = plait_box_make(&routine->inputs[i], share->values);
            int64_t offset;
            PLAIT_TRY(claim(work->board, &work->used, box.bytes, &offset, error));
            if (box.bytes > 0)
                fill_in_slabs(work, box, work->board->data + offset,
                              work->used > 2 * (int64_t)BATCH_BYTES);
            PLAIT_PUSH(arena, numbers, batch->number_count, offset);
        }
    }
    batch->numbers = numbers;
    batch->route = (plait_route){0, start, work->used, work->used};
    return PLAIT_OK;
}

static plait_status send_batch(plait_arena *arena, plait_job *job,
                               const plait_deployment *deployment, const plait_binding *binding,
                               backlog *backlogs, plait_error *error) {
    loading work = {.board = plait_job_board(job), .binding = binding};
    int32_t rank_count = work.board->rank_count;
    plait_message *batches = PLAIT_NEW(arena, plait_message, rank_count);
    int64_t limit = INT64_MAX;
    for (int32_t rank = 0; rank < rank_count; rank++) {
        /* However many ranks are elsewhere, this host holds little for them. */
        if (rank == plait_job_local_count(job))
            limit = work.used + BATCH_BYTES;
        batches[rank] = (plait_message){.kind = PLAIT_MESSAGE_PIECES, .plan = deployment->id};
        PLAIT_TRY(post_recipes(arena, &work, plait_min(work.used + BATCH_BYTES / rank_count, limit),
                               &deployment->shares[rank], &backlogs[rank], &batches[rank], error));
        work.board->head->slots[rank].route = batches[rank].route;
    }
    const plait_message *answers;
    PLAIT_TRY(plait_job_ask(job, batches, &answers, error));
    /* Pages that a rank has read stay in its resident set. A few are worth keeping for the next. */
    if (work.used > 2 * (int64_t)BATCH_BYTES)
        plait_transport_trim(job);
    return PLAIT_OK;
}

static plait_status read_backlog(plait_arena *arena, const plait_share *share,
                                 const plait_message *stale, backlog *left, plait_error *error) {
    int32_t *recipes = PLAIT_NEW(arena, int32_t, stale->number_count);
    for (int32_t i = 0; i < stale->number_count; i++) {
        if (stale->numbers[i] < 0 || stale->numbers[i] >= share->program->recipe_count)
            return plait_fail(error, PLAIT_RANK, "a rank asked for weights that its plan lacks");
        recipes[i] = (int32_t)stale->numbers[i];
    }
    plait_share_order_recipes(share, recipes, stale->number_count);
    *left = (backlog){recipes, stale->number_count};
    return PLAIT_OK;
}

static plait_status send_batches(plait_arena *arena, plait_job *job,
                                 const plait_deployment *deployment, const plait_binding *binding,
                                 const plait_message *stale, plait_error *error) {
    int32_t rank_count = deployment->plan->program_count;
    backlog *backlogs = PLAIT_NEW(arena, backlog, rank_count);
    for (int32_t rank = 0; rank < rank_count; rank++)
        PLAIT_TRY(
            read_backlog(arena, &deployment->shares[rank], &stale[rank], &backlogs[rank], error));
    for (int32_t rank = 0; rank < rank_count; rank++)
        while (backlogs[rank].count > 0) {
            PLAIT_TRY(plait_halt_check(deployment->site->interrupted, error));
            plait_arena *scratch = plait_arena_create();
            plait_status status = send_batch(scratch, job, deployment, binding, backlogs, error);
            plait_arena_destroy(scratch);
            PLAIT_TRY(status);
        }
    return PLAIT_OK;
}

plait_status plait_transport_weights(plait_job *job, const plait_deployment *deployment,
                                     const plait_binding *binding, const plait_message *stale,
                                     plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_status status = send_batches(arena, job, deployment, binding, stale, error);
    plait_arena_destroy(arena);
    plait_transport_trim(job);
    return status;
}

/* ---- Runs ---- */

/* Where a rank's inputs and outputs are. Not to be kept across a claim, which may move the area. */
static int64_t *offsets_of(const plait_board *board, const plait_share *share, int32_t rank) {
    return (int64_t *)(board->data + board->head->slots[rank].route.start) +
           share->program->symbol_count;
}

static bool is_same_box(const plait_box *a, const plait_box *b) {
    return a->port == b->port && memcmp(a->start, b->start, sizeof a->start) == 0 &&
           memcmp(a->layout.shape, b->layout.shape, sizeof a->layout.shape) == 0 &&
           memcmp(a->layout.strides, b->layout.strides, sizeof a->layout.strides) == 0;
}

static plait_status post(plait_board *board, int64_t *used, const plait_box *box,
                         const plait_binding *binding, int64_t *offset, plait_error *error) {
    PLAIT_TRY(claim(board, used, box->bytes, offset, error));
    plait_box_fill(box, binding->sources[box->port], board->data + *offset);
    return PLAIT_OK;
}

/* Whether rank 0's input is also that of other ranks, and of all that have any. */
static bool is_common(const plait_share *shares, int32_t rank_count, int32_t input) {
    int32_t readers = 0;
    for (int32_t rank = 1; rank < rank_count; rank++) {
        int32_t count = shares[rank].program->main.input_count;
        if (count > 0 &&
            (input >= count || !is_same_box(&shares[rank].inputs[input], &shares[0].inputs[input])))
            return false;
        readers += count > 0;
    }
    return readers > 0;
}

/* `common` has the offset of each of rank 0's inputs that is posted for all, and -1 for others. */
static plait_status post_share(plait_board *board, int64_t *used, const plait_share *shares,
                               int32_t rank, const plait_binding *binding, const int64_t *common,
                               plait_error *error) {
    const plait_share *share = &shares[rank];
    const plait_routine *routine = &share->program->main;
    plait_route *route = &board->head->slots[rank].route;
    int64_t symbol_count = share->program->symbol_count;
    int64_t words = symbol_count + routine->input_count + routine->output_count;
    PLAIT_TRY(claim(board, used, words * (int64_t)sizeof(int64_t), &route->start, error));
    for (int64_t i = 0; i < symbol_count; i++)
        ((int64_t *)(board->data + route->start))[i] = binding->symbols[i];
    for (int32_t i = 0; i < routine->input_count; i++) {
        int64_t offset = i < shares[0].program->main.input_count ? common[i] : -1;
        if (offset < 0)
            PLAIT_TRY(post(board, used, &share->inputs[i], binding, &offset, error));
        offsets_of(board, share, rank)[i] = offset;
    }
    route->results = *used;
    for (int32_t i = 0; i < routine->output_count; i++) {
        int64_t offset;
        PLAIT_TRY(claim(board, used, share->outputs[i].bytes, &offset, error));
        offsets_of(board, share, rank)[routine->input_count + i] = offset;
    }
    route->end = *used;
    return PLAIT_OK;
}

static plait_status post_inputs(plait_board *board, const plait_share *shares,
                                const plait_binding *binding, int64_t *common, plait_error *error) {
    int64_t used = 0;
    for (int32_t i = 0; i < shares[0].program->main.input_count; i++) {
        common[i] = -1;
        if (is_common(shares, board->rank_count, i))
            PLAIT_TRY(post(board, &used, &shares[0].inputs[i], binding, &common[i], error));
    }
    for (int32_t rank = 0; rank < board->rank_count; rank++)
        board->head->slots[rank].route.common = used;
    for (int32_t rank = 0; rank < board->rank_count; rank++)
        PLAIT_TRY(post_share(board, &used, shares, rank, binding, common, error));
    return PLAIT_OK;
}

plait_status plait_transport_run(plait_job *job, const plait_deployment *deployment,
                                 const plait_binding *binding, plait_error *error) {
    plait_board *board = plait_job_board(job);
    PLAIT_TRY(post_inputs(board, deployment->shares, binding, deployment->local, error));
    PLAIT_TRY(plait_job_run(job, deployment->id, deployment->epoch, error));
    for (int32_t rank = 0; rank < board->rank_count; rank++) {
        plait_share *share = &deployment->shares[rank];
        share->elapsed_ns = board->head->slots[rank].report.elapsed_ns;
        const int64_t *offsets = offsets_of(board, share, rank) + share->program->main.input_count;
        for (int32_t i = 0; i < share->program->main.output_count; i++)
            plait_box_drain(&share->outputs[i], binding->outputs[share->outputs[i].port],
                            board->data + offsets[i]);
    }
    return PLAIT_OK;
}

void plait_transport_prepare(plait_deployment *deployment) {
    if (!deployment->local)
        deployment->local = PLAIT_NEW(deployment->plan->arena, int64_t,
                                      deployment->shares[0].program->main.input_count);
}

void plait_transport_trim(plait_job *job) {
    plait_board_clear(plait_job_board(job));
}
