#include "tests/graph/capture/notation.h"

#include "graph/capture/guards.h"
#include "graph/capture/lower.h"

static plait_status try_create(test_fixture *f, const test_capture *text,
                               const plait_guards **guards) {
    const plait_capture *capture = test_read(f, text);
    plait_graph *graph;
    PLAIT_TRY(plait_capture_lower(capture, &graph, &f->error));
    return plait_guards_create(capture, graph, guards, &f->error);
}

static plait_tensor matrix(int64_t rows, int64_t columns) {
    return (plait_tensor){.dtype = PLAIT_F32, .dims = 2, .shape = {rows, columns}};
}

static void symbols_are_bound_whatever_the_strides(void **state) {
    test_fixture *f = *state;
    const plait_guards *guards = NULL;
    assert_ok(try_create(f, &test_dense_layer, &guards), &f->error);
    plait_tensor x = matrix(100, 3);
    x.strides[1] = -5;
    int64_t n = 0;
    assert_ok(plait_guards_bind(guards, &x, 1, (int64_t[]){50}, 1, &n, &f->error), &f->error);
    assert_int_equal(n, 50);
}

static void a_miss_names_the_input_and_the_value(void **state) {
    test_fixture *f = *state;
    const plait_guards *guards = NULL;
    assert_ok(try_create(f, &test_dense_layer, &guards), &f->error);
    const struct {
        plait_tensor x;
        int64_t times;
        const char *words;
    } cases[] = {
        {{.dtype = PLAIT_I64, .dims = 2}, 2, "input 'x' has dtype int64, but must have float32"},
        {{.dtype = PLAIT_F32, .dims = 40}, 2, "input 'x' has 40 dimensions, but must have 2"},
        {matrix(4, 5), 2, "input 'x' has size 5 in dimension 1, but must have 3"},
        {matrix(5, 3), 2, "input 'x' has size 5 in dimension 0, but it must be 2n+0"},
        {matrix(102, 3), 51, "n must be from 1 to 50"},
        {matrix(INT64_MIN, 3), 2, "n must be from 1 to 50"},
        {matrix(4, 3), 3, "argument 'times' is 3, but must be 2"},
        {matrix(14, 3), 7, "dimension 0 of input 'x' gives n = 7: the model needs n != 7"},
    };
    int64_t n;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++)
        assert_fails(plait_guards_bind(guards, &cases[i].x, 1, &cases[i].times, 1, &n, &f->error),
                     &f->error, PLAIT_INVALID, cases[i].words);
    assert_fails(plait_guards_bind(guards, NULL, 0, NULL, 0, &n, &f->error), &f->error,
                 PLAIT_INVALID, "takes 1 inputs, but was given 0");
}

static void the_conditions_of_the_lowered_graph_are_checked(void **state) {
    test_fixture *f = *state;
    const test_capture fifth_row = {
        .symbols = "{'name':'n','low':1,'high':50,'example':9}",
        .sources = SOURCE("x", "input", "float32", "{'size':0},3", "0,1"),
        .nodes = NODE("aten.select.int", "'self':{'tensor':0},'dim':0,'index':4", "float32", "3"),
        .outputs = OUTPUT(1, "0"),
    };
    const plait_guards *guards = NULL;
    assert_ok(try_create(f, &fifth_row, &guards), &f->error);
    plait_tensor enough = matrix(5, 3), too_few = matrix(4, 3);
    int64_t n;
    assert_ok(plait_guards_bind(guards, &enough, 1, NULL, 0, &n, &f->error), &f->error);
    assert_fails(plait_guards_bind(guards, &too_few, 1, NULL, 0, &n, &f->error), &f->error,
                 PLAIT_INVALID, "aten.select.int of block at net.py:7");
}

static void a_symbol_that_no_call_binds_is_refused(void **state) {
    test_fixture *f = *state;
    const test_capture loose = {.symbols = "{'name':'n','low':1,'high':50,'example':9}"};
    const plait_guards *guards;
    assert_fails(try_create(f, &loose, &guards), &f->error, PLAIT_INVALID, "gives the size n");
}

static void a_port_is_described_unless_it_overflows(void **state) {
    test_fixture *f = *state;
    const plait_port *output = &test_read(f, &test_dense_layer)->outputs[0];
    plait_tensor y;
    int64_t bytes;
    assert_ok(plait_port_describe(output, (int64_t[]){5}, &y, &bytes, &f->error), &f->error);
    assert_true(y.shape[0] == 10 && y.shape[1] == 2 && y.strides[0] == 1 && y.strides[1] == 10);
    assert_int_equal(bytes, 80);
    assert_fails(plait_port_describe(output, (int64_t[]){INT64_MAX / 4}, &y, &bytes, &f->error),
                 &f->error, PLAIT_INVALID, "too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(symbols_are_bound_whatever_the_strides),
        TEST_WITH_FIXTURE(a_miss_names_the_input_and_the_value),
        TEST_WITH_FIXTURE(the_conditions_of_the_lowered_graph_are_checked),
        TEST_WITH_FIXTURE(a_symbol_that_no_call_binds_is_refused),
        TEST_WITH_FIXTURE(a_port_is_described_unless_it_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
