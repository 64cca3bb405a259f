#include "comm/channel.h"
#include "tests/support.h"

enum { PATIENCE_MS = 20000 };

static const int64_t numbers[] = {INT64_MIN, -1, 0, INT64_MAX};
static const plait_span blobs[] = {{"a\0b", 3}, {"", 0}};
static const plait_message full = {.kind = PLAIT_MESSAGE_INSTALL,
                                   .plan = 7,
                                   .epoch = INT64_MAX,
                                   .text = "words",
                                   .numbers = numbers,
                                   .number_count = PLAIT_COUNT_OF(numbers),
                                   .blobs = blobs,
                                   .blob_count = PLAIT_COUNT_OF(blobs)};

static plait_message receive(test_fixture *f, plait_channel *channel, int32_t *rank) {
    plait_message message;
    assert_true(plait_channel_wait(channel, -1, PATIENCE_MS));
    assert_ok(plait_channel_receive(channel, f->arena, rank, &message, &f->error), &f->error);
    return message;
}

static void a_message_reaches_only_its_rank_and_whole(void **state) {
    test_fixture *f = *state;
    plait_channel *ranks[2];
    const plait_message hello = {.kind = PLAIT_MESSAGE_HELLO};
    for (int32_t i = 0; i < 2; i++) {
        assert_ok(plait_channel_connect(f->folder, i, &ranks[i], &f->error), &f->error);
        assert_ok(plait_channel_send(ranks[i], 0, &hello, &f->error), &f->error);
    }
    plait_channel *controller;
    assert_ok(plait_channel_listen(f->folder, 2, &controller, &f->error), &f->error);
    int32_t senders[2];
    for (int32_t i = 0; i < 2; i++)
        assert_int_equal(receive(f, controller, &senders[i]).kind, PLAIT_MESSAGE_HELLO);
    assert_int_equal(1 << senders[0] | 1 << senders[1], 3);

    assert_ok(plait_channel_send(controller, 1, &full, &f->error), &f->error);
    plait_message got = receive(f, ranks[1], NULL);
    assert_true(got.kind == full.kind && got.plan == full.plan && got.epoch == full.epoch);
    assert_string_equal(got.text, full.text);
    assert_true(got.number_count == full.number_count && got.blob_count == full.blob_count);
    assert_memory_equal(got.numbers, numbers, sizeof numbers);
    assert_true(got.blobs[0].bytes == 3 && got.blobs[1].bytes == 0);
    assert_memory_equal(got.blobs[0].data, blobs[0].data, 3);
    assert_false(plait_channel_wait(ranks[0], -1, 0));
    plait_channel_destroy(controller);
    plait_channel_destroy(ranks[0]);
    plait_channel_destroy(ranks[1]);
}

static void a_message_for_an_absent_rank_is_an_error(void **state) {
    test_fixture *f = *state;
    plait_channel *controller;
    assert_ok(plait_channel_listen(f->folder, 2, &controller, &f->error), &f->error);
    assert_fails(plait_channel_send(controller, 0, &full, &f->error), &f->error, PLAIT_RANK,
                 "cannot send");
    plait_channel_destroy(controller);
    assert_fails(plait_channel_listen(test_path(f, "missing"), 2, &controller, &f->error),
                 &f->error, PLAIT_SYSTEM, "control channel");
}

static void heartbeats_that_nobody_reads_never_block(void **state) {
    test_fixture *f = *state;
    plait_channel *rank;
    assert_ok(plait_channel_connect(f->folder, 0, &rank, &f->error), &f->error);
    const plait_message heartbeat = {.kind = PLAIT_MESSAGE_HEARTBEAT};
    for (int i = 0; i < 3000; i++)
        assert_ok(plait_channel_send(rank, 0, &heartbeat, &f->error), &f->error);
    plait_channel_destroy(rank);
}

static void every_cut_of_a_message_is_refused(void **state) {
    test_fixture *f = *state;
    plait_span encoded = plait_message_encode(f->arena, &full);
    plait_message message;
    while (encoded.bytes-- > 0)
        assert_fails(plait_message_decode(f->arena, encoded, &message, &f->error), &f->error,
                     PLAIT_INVALID, "damaged");
    encoded = plait_message_encode(f->arena, &(plait_message){.kind = PLAIT_MESSAGE_KIND_COUNT});
    assert_fails(plait_message_decode(f->arena, encoded, &message, &f->error), &f->error,
                 PLAIT_INVALID, "the kind");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_message_reaches_only_its_rank_and_whole),
        TEST_WITH_FIXTURE(a_message_for_an_absent_rank_is_an_error),
        TEST_WITH_FIXTURE(heartbeats_that_nobody_reads_never_block),
        TEST_WITH_FIXTURE(every_cut_of_a_message_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
