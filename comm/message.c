#include "comm/message.h"

#include "graph/base/pack.h"

enum { KIND, TEXT, PLAN, EPOCH, NUMBERS, BLOBS, ROUTE, REPORT, FIELD_COUNT };

/* Far past any memory, and far from overflow. */
static const int64_t farthest = INT64_C(1) << 60;

static void write_numbers(plait_packer *packer, const int64_t *numbers, int32_t count) {
    plait_pack_array(packer, count);
    for (int32_t i = 0; i < count; i++)
        plait_pack_int(packer, numbers[i]);
}

plait_span plait_message_encode(plait_arena *arena, const plait_message *message) {
    plait_packer packer = {.arena = arena};
    plait_pack_array(&packer, FIELD_COUNT);
    plait_pack_int(&packer, message->kind);
    plait_pack_string(&packer, message->text ? message->text : "");
    plait_pack_int(&packer, message->plan);
    plait_pack_int(&packer, message->epoch);
    write_numbers(&packer, message->numbers, message->number_count);
    plait_pack_array(&packer, message->blob_count);
    for (int32_t i = 0; i < message->blob_count; i++)
        plait_pack_bytes(&packer, message->blobs[i].data, message->blobs[i].bytes);
    const plait_route *route = &message->route;
    const int64_t offsets[] = {route->common, route->start, route->results, route->end};
    write_numbers(&packer, offsets, PLAIT_COUNT_OF(offsets));
    const plait_report *report = &message->report;
    const int64_t counts[] = {report->kernels_run, report->bytes_sent, report->weight_bytes,
                              report->elapsed_ns};
    write_numbers(&packer, counts, PLAIT_COUNT_OF(counts));
    return (plait_span){packer.data, packer.length};
}

static void read_lists(plait_unpacker *in, plait_item root, plait_message *message) {
    plait_item list = plait_item_at(root, NUMBERS);
    message->number_count = plait_unpack_count(in, list, "the list of numbers");
    int64_t *numbers = PLAIT_NEW(in->arena, int64_t, message->number_count);
    for (int32_t i = 0; i < message->number_count; i++)
        numbers[i] = plait_unpack_int(in, plait_item_at(list, i), INT64_MIN, INT64_MAX, "a number");
    message->numbers = numbers;

    list = plait_item_at(root, BLOBS);
    message->blob_count = plait_unpack_count(in, list, "the list of blobs");
    plait_span *blobs = PLAIT_NEW(in->arena, plait_span, message->blob_count);
    for (int32_t i = 0; i < message->blob_count; i++)
        blobs[i].data = plait_unpack_bytes(in, plait_item_at(list, i), &blobs[i].bytes, "a blob");
    message->blobs = blobs;
}

static plait_route read_route(plait_unpacker *in, plait_item list) {
    int64_t offsets[4];
    for (int32_t i = 0; i < PLAIT_COUNT_OF(offsets); i++)
        offsets[i] = plait_unpack_int(in, plait_item_at(list, i), i ? offsets[i - 1] : 0, farthest,
                                      "an offset");
    return (plait_route){offsets[0], offsets[1], offsets[2], offsets[3]};
}

static plait_report read_report(plait_unpacker *in, plait_item list) {
    int64_t counts[4];
    for (int32_t i = 0; i < PLAIT_COUNT_OF(counts); i++)
        counts[i] = plait_unpack_int(in, plait_item_at(list, i), 0, INT64_MAX, "a count");
    return (plait_report){counts[0], counts[1], counts[2], counts[3]};
}

plait_status plait_message_decode(plait_arena *arena, plait_span encoded, plait_message *message,
                                  plait_error *error) {
    plait_unpacker in;
    plait_item root = plait_unpack_start(&in, arena, encoded.data, encoded.bytes);
    *message = (plait_message){0};
    message->kind = (plait_message_kind)plait_unpack_index(&in, plait_item_at(root, KIND),
                                                           PLAIT_MESSAGE_KIND_COUNT, "the kind");
    message->text = plait_unpack_string(&in, plait_item_at(root, TEXT), "the text");
    message->plan = plait_unpack_int(&in, plait_item_at(root, PLAN), 0, INT64_MAX, "the plan");
    message->epoch = plait_unpack_int(&in, plait_item_at(root, EPOCH), 0, INT64_MAX, "the epoch");
    read_lists(&in, root, message);
    if (message->kind != PLAIT_MESSAGE_HELLO) {
        message->route = read_route(&in, plait_item_at(root, ROUTE));
        message->report = read_report(&in, plait_item_at(root, REPORT));
    }
    if (plait_unpack_finish(&in, error) != PLAIT_OK)
        return plait_error_wrap(error, "a control message is damaged");
    return PLAIT_OK;
}
