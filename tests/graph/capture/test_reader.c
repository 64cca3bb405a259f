#include "tests/graph/capture/notation.h"

static void a_capture_is_read_whole(void **state) {
    test_fixture *f = *state;
    const plait_capture *capture = test_read(f, &test_dense_layer);
    assert_int_equal(capture->symbols[0].example, 4);
    assert_int_equal(capture->tensor_count, 6);
    const plait_port *weight = &capture->sources[0];
    assert_int_equal(weight->role, PLAIT_ROLE_WEIGHT);
    assert_true(plait_size_is(weight->strides[0], 1) && plait_size_is(weight->strides[1], 3));
    assert_ptr_equal(capture->outputs[0].strides[1],
                     plait_size_affine(capture->sizes, capture->symbols[0].size, 2, 0));
    const plait_aten_node *last = &capture->nodes[2];
    assert_string_equal(last->origin.line, "net.py:7");
    assert_int_equal(last->first_result, 5);
    assert_string_equal(last->arguments[1].name, "other");
    assert_int_equal(last->arguments[1].kind, PLAIT_ARGUMENT_SIZE);
}

#define X SOURCE("x", "input", "float32", "2", "0")
#define N "{'name':'n','low':1,'high':9,'example':2}"

static void what_makes_no_sense_is_named(void **state) {
    test_fixture *f = *state;
    static const struct {
        test_capture text;
        const char *words;
    } cases[] = {
        {{.sources = SOURCE("x", "input", "complex64", "", "")}, "'complex64' is not a dtype"},
        {{.sources = SOURCE("x", "guest", "bool", "", "")}, "'guest' is not a role"},
        {{.sources = SOURCE("x", "input", "bool", "-2", "0")}, "negative size"},
        {{.sources = SOURCE("x", "input", "bool", "2,2", "1,1")}, "'x' has no valid layout"},
        {{.sources = SOURCE("x", "input", "bool", "1,1,1,1,1,1,1,1,1,1,1,1,1", "")},
         "13 dimensions, and the limit is 12"},
        {{.sources = SOURCE("x", "input", "bool", "2,4294967296,4294967296", "0,1,2")},
         "too large"},
        {{.sources = SOURCE("x", "input", "bool", "0,16777216,16777217", "0,1,2")},
         "the limit is 2^48 elements"},
        {{.symbols = N, .sources = SOURCE("w", "weight", "bool", "{'size':0}", "0")},
         "weight 'w' has a symbolic size"},
        {{.symbols = "{'name':'n','low':3,'high':2,'example':2}"}, "high is 2"},
        {{.symbols = N, .sizes = "['add',{'size':1},1]"}, "a size's number is 1"},
        {{.symbols = N, .sizes = "['div',{'size':0},0]"}, "divides by zero"},
        {{.sizes = "['pow',2,2]"}, "'pow' is not an operation"},
        {{.sources = X, .nodes = NODE("aten.neg.default", "'self':{'tensor':1}", "float32", "2")},
         "a tensor's number is 1"},
        {{.sources = X SOURCE("y", "state", "float32", "3", "0"),
          .outputs = "{'name':'out','tensor':0,'order':[0],'overwrites':1}"},
         "output 'out' cannot overwrite 'y'"},
        {{.sources = X, .outputs = "{'tensor':0,'order':[0]}"}, "name is missing"},
    };
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        const plait_capture *capture;
        assert_fails(test_try_read(f, &cases[i].text, &capture), &f->error, PLAIT_INVALID,
                     cases[i].words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_capture_is_read_whole),
        TEST_WITH_FIXTURE(what_makes_no_sense_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
