#include "tests/graph/capture/notation.h"

#include <string.h>

#include "graph/base/pack.h"

static plait_status parse(test_fixture *f, const void *data, size_t bytes) {
    plait_unpacker in;
    plait_unpack_start(&in, f->arena, data, bytes);
    return plait_unpack_finish(&in, &f->error);
}

static void values_come_back(void **state) {
    test_fixture *f = *state;
    static const char blob[70000] = {[69999] = 9};
    plait_packer out = {.arena = f->arena};
    plait_pack_map(&out, 1);
    plait_pack_string(&out, "all");
    plait_pack_array(&out, 6);
    plait_pack_bool(&out, true);
    plait_pack_int(&out, INT64_MIN);
    plait_pack_uint(&out, UINT64_MAX);
    plait_pack_real(&out, 0.1);
    plait_pack_string(&out, "text");
    plait_pack_bytes(&out, blob, sizeof blob);

    plait_unpacker in;
    plait_item all =
        plait_item_find(plait_unpack_start(&in, f->arena, out.data, out.length), "all");
    assert_int_equal(plait_unpack_count(&in, all, ""), 6);
    assert_true(plait_unpack_bool(&in, plait_item_at(all, 0), ""));
    assert_true(plait_unpack_int(&in, plait_item_at(all, 1), INT64_MIN, 0, "") == INT64_MIN);
    assert_true(plait_unpack_uint(&in, plait_item_at(all, 2), "") == UINT64_MAX);
    assert_true(plait_unpack_real(&in, plait_item_at(all, 3), "") == 0.1);
    assert_string_equal(plait_unpack_string(&in, plait_item_at(all, 4), ""), "text");
    size_t bytes;
    assert_memory_equal(plait_unpack_bytes(&in, plait_item_at(all, 5), &bytes, ""), blob,
                        sizeof blob);
    assert_int_equal(bytes, sizeof blob);
    assert_ok(plait_unpack_finish(&in, &f->error), &f->error);
}

static void the_first_failure_is_kept(void **state) {
    test_fixture *f = *state;
    plait_span data = test_pack(f->arena, "[12, 'text']");
    plait_unpacker in;
    plait_item root = plait_unpack_start(&in, f->arena, data.data, data.bytes);
    assert_int_equal(plait_unpack_index(&in, plait_item_at(root, 0), 12, "the port"), 0);
    assert_string_equal(plait_unpack_string(&in, plait_item_at(root, 1), "the name"), "");
    assert_int_equal(plait_unpack_count(&in, plait_item_at(root, 2), "the rest"), 0);
    assert_fails(plait_unpack_finish(&in, &f->error), &f->error, PLAIT_INVALID,
                 "the port is 12, outside 0 to 11");
}

static void lengths_that_the_data_cannot_hold_are_refused(void **state) {
    test_fixture *f = *state;
    assert_fails(parse(f, "\xdd\xff\xff\xff\xff", 5), &f->error, PLAIT_INVALID, "cut short");
    assert_fails(parse(f, "\xdf\x7f\xff\xff\xff\x01", 6), &f->error, PLAIT_INVALID, "cut short");
    assert_fails(parse(f, "\x01\x01", 2), &f->error, PLAIT_INVALID, "not msgpack");
    plait_span whole = test_pack_capture(f->arena, &test_dense_layer);
    for (size_t bytes = 0; bytes < whole.bytes; bytes++)
        assert_fails(parse(f, whole.data, bytes), &f->error, PLAIT_INVALID, "cut short");
}

static void deep_nesting_is_refused(void **state) {
    test_fixture *f = *state;
    char nested[100] = {0};
    memset(nested, 0x91, sizeof nested - 1);
    assert_fails(parse(f, nested, sizeof nested), &f->error, PLAIT_INVALID, "nested too deeply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(values_come_back),
        TEST_WITH_FIXTURE(the_first_failure_is_kept),
        TEST_WITH_FIXTURE(lengths_that_the_data_cannot_hold_are_refused),
        TEST_WITH_FIXTURE(deep_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
