#include "comm/message.h"

#include "graph/base/pack.h"

enum { KIND, TEXT, PLAN, EPOCH, NUMBERS, BLOBS, FIELD_COUNT };

plait_span plait_message_encode(plait_arena *arena, const plait_message *message) {
    plait_packer packer = {.arena = arena};
    plait_pack_array(&packer, FIELD_COUNT);
    plait_pack_int(&packer, message->kind);
    plait_pack_string(&packer, message->text ? message->text : "");
    plait_pack_int(&packer, message->plan);
    plait_pack_int(&packer, message->epoch);
    plait_pack_array(&packer, message->number_count);
    for (int32_t i = 0; i < message->number_count; i++)
        plait_pack_int(&packer, message->numbers[i]);
    plait_pack_array(&packer, message->blob_count);
    for (int32_t i = 0; i < message->blob_count; i++)
        plait_pack_bytes(&packer, message->blobs[i].data, message->blobs[i].bytes);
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

plait_status plait_message_decode(plait_arena *arena, plait_span encoded, plait_message *message,
                                  plait_error *error) {
    plait_unpacker in;
    plait_item root = plait_unpack_start(&in, arena, encoded.data, encoded.bytes);
    message->kind = (plait_message_kind)plait_unpack_index(&in, plait_item_at(root, KIND),
                                                           PLAIT_MESSAGE_KIND_COUNT, "the kind");
    message->text = plait_unpack_string(&in, plait_item_at(root, TEXT), "the text");
    message->plan = plait_unpack_int(&in, plait_item_at(root, PLAN), 0, INT64_MAX, "the plan");
    message->epoch = plait_unpack_int(&in, plait_item_at(root, EPOCH), 0, INT64_MAX, "the epoch");
    read_lists(&in, root, message);
    if (plait_unpack_finish(&in, error) != PLAIT_OK)
        return plait_error_wrap(error, "a control message is damaged");
    return PLAIT_OK;
}
