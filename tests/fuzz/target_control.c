/* The readers of control messages, and of the programs that they carry. */
#include <stdlib.h>
#include <string.h>

#include "comm/message.h"
#include "graph/program_codec.h"
#include "tests/fuzz/target.h"

static plait_span encode_program(plait_arena *arena) {
    plait_formula formulas[] = {{.op = PLAIT_FORMULA_SYMBOL},
                                {.op = PLAIT_FORMULA_CONSTANT, .value = 64},
                                {.op = PLAIT_FORMULA_MUL, .right = 1},
                                {.op = PLAIT_FORMULA_DIV, .left = 2, .right = 1}};
    plait_piece piece = {.dtype = PLAIT_F32, .dims = 2, .shape = {0, 1}, .bytes = 2};
    int32_t under = 1;
    plait_buffer *buffers = PLAIT_NEW(arena, plait_buffer, 4);
    buffers[0].place = PLAIT_PLACE_OUTPUT;
    buffers[1] = (plait_buffer){.place = PLAIT_PLACE_ARENA, .bytes = 2};
    buffers[2] =
        (plait_buffer){.place = PLAIT_PLACE_ARENA, .bytes = 3, .below = &under, .below_count = 1};
    buffers[3].place = PLAIT_PLACE_RESIDENT;
    int32_t operands[] = {1, 0};
    plait_step steps[] = {
        {.name = "loop", .buffers = operands, .buffer_count = 2, .driver = -1, .loop_steps = 1},
        {.kind = PLAIT_STEP_ALL_REDUCE,
         .name = "sum",
         .buffers = operands,
         .buffer_count = 2,
         .counts = operands,
         .count_count = 1}};
    plait_program program = {
        .symbol_count = 1,
        .formulas = formulas,
        .formula_count = PLAIT_COUNT_OF(formulas),
        .objects = &(plait_object){.key = {1, 2}},
        .object_count = 1,
        .kernels = &(plait_kernel){.symbol = "k", .numbers = &(int64_t){17}, .number_count = 1},
        .kernel_count = 1,
        .checks = (const char *[]){"out of range"},
        .check_count = 1,
        .recipes = &(plait_recipe){.routine = {&piece, 1, &piece, 1, buffers, 3, steps, 1}},
        .recipe_count = 1,
        .main = {&piece, 1, &piece, 1, buffers, 4, steps, 2}};
    return plait_program_encode(arena, &program);
}

test_seeds test_fuzz_seeds(plait_arena *arena) {
    test_seeds seeds = {0};
    const plait_span blobs[] = {encode_program(arena), {"object", 6}};
    PLAIT_PUSH(arena, seeds.at, seeds.count, blobs[0]);
    for (int kind = 0; kind < PLAIT_MESSAGE_KIND_COUNT; kind++) {
        plait_message message = {.kind = (plait_message_kind)kind,
                                 .plan = kind,
                                 .text = "words",
                                 .numbers = (int64_t[]){-1, INT64_MAX},
                                 .number_count = kind % 3,
                                 .blobs = blobs,
                                 .blob_count = kind == PLAIT_MESSAGE_INSTALL ? 2 : 0,
                                 .route = {64, 128, 128, 4096}};
        PLAIT_PUSH(arena, seeds.at, seeds.count, plait_message_encode(arena, &message));
    }
    return seeds;
}

static void assert_same(plait_span a, plait_span b) {
    if (a.bytes != b.bytes || memcmp(a.data, b.data, a.bytes) != 0)
        abort();
}

static void place(plait_arena *arena, const plait_routine *routine, const int64_t *values) {
    (void)plait_routine_place(routine, values, PLAIT_NEW(arena, int64_t, routine->buffer_count));
}

/* What is accepted must come back the same, and be safe to give sizes. */
static void read_program(plait_arena *arena, plait_span encoded) {
    plait_program program;
    plait_program again;
    plait_error error;
    if (plait_program_decode(arena, encoded, &program, &error) != PLAIT_OK)
        return;
    encoded = plait_program_encode(arena, &program);
    if (plait_program_decode(arena, encoded, &again, &error) != PLAIT_OK)
        abort();
    assert_same(encoded, plait_program_encode(arena, &again));
    int64_t *symbols = PLAIT_NEW(arena, int64_t, program.symbol_count);
    for (int32_t i = 0; i < program.symbol_count; i++)
        symbols[i] = 3 + i;
    int64_t *values = PLAIT_NEW(arena, int64_t, program.formula_count);
    if (plait_program_evaluate(&program, symbols, values, &error) != PLAIT_OK)
        return;
    place(arena, &program.main, values);
    for (int32_t i = 0; i < program.recipe_count; i++)
        place(arena, &program.recipes[i].routine, values);
}

static void read_message(plait_arena *arena, plait_span encoded) {
    plait_message message;
    plait_message again;
    plait_error error;
    if (plait_message_decode(arena, encoded, &message, &error) != PLAIT_OK)
        return;
    encoded = plait_message_encode(arena, &message);
    if (plait_message_decode(arena, encoded, &again, &error) != PLAIT_OK)
        abort();
    assert_same(encoded, plait_message_encode(arena, &again));
    if (message.blob_count > 0)
        read_program(arena, message.blobs[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    plait_arena *arena = plait_arena_create();
    read_message(arena, (plait_span){data, bytes});
    read_program(arena, (plait_span){data, bytes});
    plait_arena_destroy(arena);
    return 0;
}
