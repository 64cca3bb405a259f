#include "tests/support.h"

#include <string.h>

#include "graph/program_codec.h"

#define LIST(arena, type, ...)                                                                     \
    plait_arena_copy(arena, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static plait_routine make_recipe(plait_arena *arena) {
    return (plait_routine){
        LIST(arena, plait_piece, {.port = 7}),
        1,
        LIST(arena, plait_piece, {.bytes = 1}),
        1,
        LIST(arena, plait_buffer, {.place = PLAIT_PLACE_OUTPUT}),
        1,
        LIST(arena, plait_step, {.name = "pack", .driver = -1}),
        1,
    };
}

static plait_routine make_main(plait_arena *arena) {
    plait_buffer resident = {.place = PLAIT_PLACE_RESIDENT};
    plait_buffer above = {PLAIT_PLACE_ARENA, 0, 2, LIST(arena, int32_t, 0), 1};
    plait_step kernel = {PLAIT_STEP_KERNEL,
                         "matmul",
                         true,
                         LIST(arena, int32_t, 3, 2, 0),
                         3,
                         .kernel = 1,
                         .driver = 0,
                         .work = 2,
                         .scratch_bytes = 1};
    plait_step reduce = {PLAIT_STEP_ALL_REDUCE,
                         "sum",
                         false,
                         LIST(arena, int32_t, 0, 1),
                         2,
                         .dtype = PLAIT_F64,
                         .function = PLAIT_FN_MIN,
                         .counts = LIST(arena, plait_ref, 2),
                         .count_count = 1};
    return (plait_routine){
        LIST(arena, plait_piece, {3, PLAIT_F32, 2, {0, 1}, {1, 2}, {2, 0}, 2}),
        1,
        NULL,
        0,
        LIST(arena, plait_buffer, {.place = PLAIT_PLACE_ARENA}, above, resident, {0}),
        4,
        LIST(arena, plait_step, kernel, reduce),
        2,
    };
}

/* It has one of everything. */
static plait_program make_program(plait_arena *arena) {
    plait_formula symbol = {.op = PLAIT_FORMULA_SYMBOL, .value = 1};
    plait_formula constant = {.op = PLAIT_FORMULA_CONSTANT, .value = INT64_MIN};
    return (plait_program){
        2,
        LIST(arena, plait_formula, symbol, constant, {PLAIT_FORMULA_MAX, 1, 0, 0}),
        3,
        LIST(arena, plait_object, {{UINT64_MAX, 5}, "here.so"}),
        1,
        LIST(arena, plait_kernel, {.symbol = "first"},
             {0, "second", LIST(arena, int64_t, 17, INT64_MAX), 2}),
        2,
        LIST(arena, const char *, "out of range"),
        1,
        LIST(arena, plait_recipe, {{8, 9}, make_recipe(arena)}),
        1,
        make_main(arena),
    };
}

static void a_program_comes_back_the_same(void **state) {
    test_fixture *fixture = *state;
    plait_program sent = make_program(fixture->arena), got;
    plait_span encoded = plait_program_encode(fixture->arena, &sent);
    void *wire = plait_arena_copy(fixture->arena, encoded.data, encoded.bytes);
    assert_ok(plait_program_decode(fixture->arena, (plait_span){wire, encoded.bytes}, &got,
                                   &fixture->error),
              &fixture->error);
    memset(wire, 0, encoded.bytes);

    plait_span again = plait_program_encode(fixture->arena, &got);
    assert_int_equal(again.bytes, encoded.bytes);
    assert_memory_equal(again.data, encoded.data, encoded.bytes);
    assert_true(got.symbol_count == 2 && got.formulas[1].value == INT64_MIN);
    assert_true(got.formulas[2].left == 1 && got.formulas[2].right == 0);
    assert_true(got.objects[0].key.low == UINT64_MAX && !got.objects[0].path);
    assert_string_equal(got.kernels[1].symbol, "second");
    assert_true(got.kernels[1].number_count == 2 && got.kernels[1].numbers[1] == INT64_MAX);
    assert_string_equal(got.checks[0], "out of range");
    assert_true(got.recipes[0].key.high == 9 && got.recipes[0].routine.inputs[0].port == 7);
    assert_memory_equal(got.main.inputs, sent.main.inputs, sizeof(plait_piece));
    assert_true(got.main.buffers[1].below_count == 1 && got.main.buffers[1].bytes == 2);
    const plait_step *kernel = &got.main.steps[0], *reduce = &got.main.steps[1];
    assert_true(kernel->waits && kernel->buffers[0] == 3 && kernel->kernel == 1);
    assert_true(kernel->driver == 0 && kernel->work == 2 && kernel->scratch_bytes == 1);
    assert_true(reduce->dtype == PLAIT_F64 && reduce->function == PLAIT_FN_MIN);
    assert_true(!reduce->waits && reduce->counts[0] == 2);
}

static void assert_refused(test_fixture *fixture, plait_span encoded) {
    plait_program got;
    assert_fails(plait_program_decode(fixture->arena, encoded, &got, &fixture->error),
                 &fixture->error, PLAIT_INVALID, "damaged rank program");
}

static void every_index_is_checked(void **state) {
    test_fixture *fixture = *state;
    plait_program sent = make_program(fixture->arena);
    plait_routine *routine = &sent.main, *recipe = &sent.recipes[0].routine;
    /* Each value is the first that is out of range. */
    const struct {
        int32_t *field;
        int32_t value;
    } cases[] = {
        {&sent.symbol_count, 1},
        {&sent.formulas[2].left, 2},
        {&sent.formulas[2].right, -1},
        {&sent.kernels[0].object, 1},
        {&routine->inputs[0].port, -1},
        {&routine->inputs[0].start[1], 3},
        {&routine->inputs[0].shape[1], 3},
        {&routine->inputs[0].strides[1], 3},
        {&routine->inputs[0].bytes, 3},
        {&routine->buffers[0].bytes, 3},
        {&routine->buffers[1].below[0], 1},
        {&routine->buffers[2].index, 1},
        {&routine->buffers[3].index, 1},
        {&routine->steps[0].buffers[2], 4},
        {&routine->steps[0].kernel, 2},
        {&routine->steps[0].driver, 2},
        {&routine->steps[0].driver, -2},
        {&routine->steps[0].work, 3},
        {&routine->steps[0].scratch_bytes, 3},
        {&routine->steps[1].counts[0], 3},
        {&routine->steps[1].count_count, 0},
        {&routine->steps[1].buffer_count, 1},
        {&recipe->output_count, 0},
        {(int32_t *)&recipe->buffers[0].place, PLAIT_PLACE_RESIDENT},
        {(int32_t *)&routine->inputs[0].dtype, PLAIT_DTYPE_COUNT},
    };
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        int32_t right = *cases[i].field;
        *cases[i].field = cases[i].value;
        assert_refused(fixture, plait_program_encode(fixture->arena, &sent));
        *cases[i].field = right;
    }
}

static void a_message_cut_anywhere_is_refused(void **state) {
    test_fixture *fixture = *state;
    plait_program sent = make_program(fixture->arena);
    plait_span encoded = plait_program_encode(fixture->arena, &sent);
    while (encoded.bytes-- > 0)
        assert_refused(fixture, encoded);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_program_comes_back_the_same),
        TEST_WITH_FIXTURE(every_index_is_checked),
        TEST_WITH_FIXTURE(a_message_cut_anywhere_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
