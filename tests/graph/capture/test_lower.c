/* The values of each op are compared with PyTorch's in tests/python/test_operators.py. */
#include "tests/graph/capture/notation.h"

#include "graph/capture/lower.h"
#include "tests/harness/harness.h"

static plait_graph *lower(test_fixture *f, const test_capture *text) {
    plait_graph *graph = NULL;
    assert_ok(plait_capture_lower(test_read(f, text), &graph, &f->error), &f->error);
    return graph;
}

static void a_layer_computes_what_it_says(void **state) {
    test_fixture *f = *state;
    plait_graph *graph = lower(f, &test_dense_layer);
    test_array sources[] = {
        {2, {3, 2}, 6, (double[]){1, 0, 0, 1, 1, -1}},
        {2, {4, 3}, 12, (double[]){1, 2, 3, 4, 5, 6, -7, 8, 0, 0, 0, 0}},
        {1, {2}, 2, (double[]){0.5, 0.25}},
    };
    test_array *values = test_interpret(graph, sources, (int64_t[]){2}, f->arena);
    const double expected[] = {9, 0, 21, 0, 0, 16.5, 1, 0.5};
    assert_memory_equal(values[graph->outputs[0].value->id].at, expected, sizeof expected);
    assert_int_equal(graph->condition_count, 0);
}

#define TABLE SOURCE("table", "weight", "float32", "4,3", "0,1")
#define LOOK_UP                                                                                    \
    NODE("aten.embedding.default", "'weight':{'tensor':0},'indices':{'tensor':1}", "float32", "4,3")

static void only_an_index_that_may_be_bad_is_checked(void **state) {
    test_fixture *f = *state;
    const test_capture given = {
        .sources = TABLE SOURCE("ids", "input", "int32", "4", "0"),
        .nodes = LOOK_UP,
        .outputs = OUTPUT(2, "0,1"),
    };
    plait_graph *graph = lower(f, &given);
    assert_int_equal(graph->effect_count, 1);
    assert_int_equal(graph->effects[0]->args[0]->shape.dims, 1);
    const test_capture counted = {
        .sources = TABLE,
        .nodes = NODE("aten.arange.start_step", "'start':0,'end':4,'step':1", "int64", "4") LOOK_UP,
        .outputs = OUTPUT(2, "0,1"),
    };
    assert_int_equal(lower(f, &counted)->effect_count, 0);
}

#define ON(op, tensor) NODE(op, "'self':{'tensor':" #tensor "}", "float32", "4,3")

static void segments_are_the_runs_between_missing_ops(void **state) {
    test_fixture *f = *state;
    const test_capture text = {
        .sources = TABLE,
        .nodes = ON("aten._fft_r2c.default", 0) ON("aten.neg.default", 1) ON("aten.exp.default", 2)
            ON("mine.neg.default", 3) ON("aten._fft_r2c.default", 4) ON("aten.abs.default", 5),
    };
    const plait_capture *capture = test_read(f, &text);
    int32_t segments[6];
    assert_ok(plait_capture_split(capture, false, segments, &f->error), &f->error);
    assert_memory_equal(segments, ((int32_t[]){-1, 0, 0, -1, -1, 1}), sizeof segments);
    assert_fails(plait_capture_split(capture, true, segments, &f->error), &f->error,
                 PLAIT_UNSUPPORTED, "aten._fft_r2c.default of block at net.py:7");
}

static void what_is_not_exactly_right_is_declined(void **state) {
    test_fixture *f = *state;
    static const char *const cases[][2] = {
        {NODE("aten.neg.default", "'self':{'tensor':0}", "float32", "4,2"), "size of the result"},
        {NODE("aten.view.default", "'self':{'tensor':0}", "int32", "12"), "the result's type"},
        {NODE("aten.neg.default", "", "float32", "4,3"), "missing or is not a tensor"},
        {NODE("aten.amax.default", "'self':{'tensor':0},'dim':[2]", "float32", "4"), "a dimension"},
        {NODE("aten.full.default", "'fill_value':300", "uint8", "4"), "range of its type"},
        {"{'op':'aten.neg.default','module':'','line':'','arguments':{},'results':[],"
         "'obstacle':'it is sparse'}",
         "it is sparse"},
    };
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        const plait_capture *capture =
            test_read(f, &(test_capture){.sources = TABLE, .nodes = cases[i][0]});
        plait_graph *graph;
        assert_fails(plait_capture_lower(capture, &graph, &f->error), &f->error, PLAIT_UNSUPPORTED,
                     cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_layer_computes_what_it_says),
        TEST_WITH_FIXTURE(only_an_index_that_may_be_bad_is_checked),
        TEST_WITH_FIXTURE(segments_are_the_runs_between_missing_ops),
        TEST_WITH_FIXTURE(what_is_not_exactly_right_is_declined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
