#include "graph/base/pack.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_DEPTH = 16, MAX_VALUES = 50000000 };

static int append(void *target, const char *data, size_t bytes) {
    plait_packer *packer = target;
    if (bytes == 0)
        return 0;
    if (bytes > packer->capacity - packer->length) {
        packer->capacity = 2 * packer->length + bytes + 256;
        char *grown = plait_arena_alloc(packer->arena, packer->capacity);
        packer->data = packer->length ? memcpy(grown, packer->data, packer->length) : grown;
    }
    memcpy(packer->data + packer->length, data, bytes);
    packer->length += bytes;
    return 0;
}

#define WRITER(packer) (&(msgpack_packer){packer, append})

void plait_pack_nil(plait_packer *packer) {
    msgpack_pack_nil(WRITER(packer));
}

void plait_pack_bool(plait_packer *packer, bool value) {
    (value ? msgpack_pack_true : msgpack_pack_false)(WRITER(packer));
}

void plait_pack_int(plait_packer *packer, int64_t value) {
    msgpack_pack_int64(WRITER(packer), value);
}

void plait_pack_uint(plait_packer *packer, uint64_t value) {
    msgpack_pack_uint64(WRITER(packer), value);
}

void plait_pack_real(plait_packer *packer, double value) {
    msgpack_pack_double(WRITER(packer), value);
}

void plait_pack_string(plait_packer *packer, const char *text) {
    msgpack_pack_str_with_body(WRITER(packer), text, strlen(text));
}

void plait_pack_bytes(plait_packer *packer, const void *data, size_t bytes) {
    msgpack_pack_bin_with_body(WRITER(packer), data, bytes);
}

void plait_pack_array(plait_packer *packer, int32_t count) {
    msgpack_pack_array(WRITER(packer), (size_t)count);
}

void plait_pack_map(plait_packer *packer, int32_t count) {
    msgpack_pack_map(WRITER(packer), (size_t)count);
}

/* What follows a tag byte: a big-endian length, then fixed bytes, and for each unit of the length
 * either one byte or some values. */
typedef struct layout {
    uint8_t length_bytes;
    uint8_t fixed_bytes;
    uint8_t values_each;
} layout;

enum { FIXED_MAP = 0x80, FIXED_ARRAY = 0x90, FIXED_STRING = 0xa0, TAGGED = 0xc0, NEGATIVE = 0xe0 };

static const layout tagged_layouts[NEGATIVE - TAGGED] = {
    {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0},             /* nil, unused, false, true */
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
    {1, 1, 0}, {2, 1, 0}, {4, 1, 0},                        /* ext */
    {0, 4, 0}, {0, 8, 0},                                   /* float */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* str */
    {2, 0, 1}, {4, 0, 1},                                   /* array */
    {2, 0, 2}, {4, 0, 2},                                   /* map */
};

static layout layout_of(uint8_t tag, uint64_t *length) {
    *length = 0;
    if (tag < FIXED_MAP || tag >= NEGATIVE)
        return (layout){0};
    if (tag >= TAGGED)
        return tagged_layouts[tag - TAGGED];
    *length = tag & (tag >= FIXED_STRING ? 0x1f : 0x0f);
    return (layout){.values_each = tag >= FIXED_STRING ? 0 : tag >= FIXED_ARRAY ? 1 : 2};
}

/* Moves `at` past one value, less its contents, and gives the number of those. */
static bool skip_head(const uint8_t *data, size_t bytes, uint64_t *at, uint64_t *items,
                      uint64_t *values) {
    if (*at >= bytes)
        return false;
    uint64_t length;
    layout next = layout_of(data[(*at)++], &length);
    if (next.length_bytes > bytes - *at)
        return false;
    for (int i = 0; i < next.length_bytes; i++)
        length = length << 8 | data[(*at)++];
    *at += next.fixed_bytes + (next.values_each ? 0 : length);
    *items = next.values_each ? length : 0;
    *values = next.values_each * length;
    return true;
}

/* msgpack-c allocates what an array's header asks for before it has seen the contents, and 24 bytes
 * for a value of one. */
static void check_limits(plait_unpacker *unpacker, const uint8_t *data, size_t bytes) {
    uint64_t at = 0, total = 0, items, values, pending[MAX_DEPTH + 1] = {1};
    int32_t depth = 0;
    while (depth >= 0 && plait_unpack_ok(unpacker) &&
           skip_head(data, bytes, &at, &items, &values) && values <= bytes) {
        pending[depth]--;
        total += values;
        if (items > PLAIT_MAX_ITEMS)
            plait_unpack_fail(unpacker, "a list has %" PRIu64 " items, and the limit is %d", items,
                              PLAIT_MAX_ITEMS);
        else if (total > MAX_VALUES)
            plait_unpack_fail(unpacker, "the data has more than the limit of %d values",
                              MAX_VALUES);
        else if (values && depth == MAX_DEPTH)
            plait_unpack_fail(unpacker, "the data is nested too deeply: the limit is %d",
                              MAX_DEPTH);
        else if (values)
            pending[++depth] = values;
        while (depth >= 0 && pending[depth] == 0)
            depth--;
    }
    if (depth >= 0 || at != bytes)
        plait_unpack_fail(unpacker, "the data is cut short or is not msgpack");
}

plait_item plait_unpack_start(plait_unpacker *unpacker, plait_arena *arena, const void *data,
                              size_t bytes) {
    *unpacker = (plait_unpacker){.arena = arena};
    msgpack_unpacked_init(&unpacker->tree);
    if (bytes > INT32_MAX)
        plait_unpack_fail(unpacker, "the data has %zu bytes, and the limit is 2 GiB", bytes);
    check_limits(unpacker, data, bytes);
    if (!plait_unpack_ok(unpacker))
        return NULL;
    size_t offset = 0;
    msgpack_unpack_return result = msgpack_unpack_next(&unpacker->tree, data, bytes, &offset);
    if (result == MSGPACK_UNPACK_SUCCESS)
        return &unpacker->tree.data;
    if (result == MSGPACK_UNPACK_NOMEM_ERROR)
        plait_error_set(&unpacker->error, PLAIT_SYSTEM, "no memory to read %zu bytes of data",
                        bytes);
    plait_unpack_fail(unpacker, "the data is not msgpack");
    return NULL;
}

plait_status plait_unpack_finish(plait_unpacker *unpacker, plait_error *error) {
    msgpack_unpacked_destroy(&unpacker->tree);
    if (!plait_unpack_ok(unpacker))
        *error = unpacker->error;
    return unpacker->error.status;
}

void plait_unpack_fail(plait_unpacker *unpacker, const char *format, ...) {
    if (!plait_unpack_ok(unpacker))
        return;
    va_list args;
    va_start(args, format);
    plait_error_setv(&unpacker->error, PLAIT_INVALID, format, args);
    va_end(args);
}

static bool has_type(plait_item item, msgpack_object_type type) {
    return item && item->type == type;
}

plait_item plait_item_find(plait_item map, const char *key) {
    if (!has_type(map, MSGPACK_OBJECT_MAP))
        return NULL;
    size_t length = strlen(key);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && pair->key.via.str.size == length &&
            memcmp(pair->key.via.str.ptr, key, length) == 0)
            return &pair->val;
    }
    return NULL;
}

plait_item plait_item_at(plait_item array, int32_t index) {
    if (!has_type(array, MSGPACK_OBJECT_ARRAY) || (uint32_t)index >= array->via.array.size)
        return NULL;
    return &array->via.array.ptr[index];
}

static bool expect(plait_unpacker *unpacker, plait_item item, msgpack_object_type type,
                   const char *what) {
    if (!has_type(item, type))
        plait_unpack_fail(unpacker, "%s %s", what, item ? "has the wrong type" : "is missing");
    return item && plait_unpack_ok(unpacker);
}

int32_t plait_unpack_count(plait_unpacker *unpacker, plait_item item, const char *what) {
    return expect(unpacker, item, MSGPACK_OBJECT_ARRAY, what) ? (int32_t)item->via.array.size : 0;
}

bool plait_unpack_bool(plait_unpacker *unpacker, plait_item item, const char *what) {
    return expect(unpacker, item, MSGPACK_OBJECT_BOOLEAN, what) && item->via.boolean;
}

int64_t plait_unpack_int(plait_unpacker *unpacker, plait_item item, int64_t low, int64_t high,
                         const char *what) {
    bool negative = has_type(item, MSGPACK_OBJECT_NEGATIVE_INTEGER);
    if (!expect(unpacker, item,
                negative ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER, what))
        return low;
    int64_t value = item->via.i64;
    if ((value < 0) == negative && value >= low && value <= high)
        return value;
    plait_unpack_fail(unpacker, "%s is %" PRId64 ", outside %" PRId64 " to %" PRId64, what, value,
                      low, high);
    return low;
}

int32_t plait_unpack_index(plait_unpacker *unpacker, plait_item item, int32_t count,
                           const char *what) {
    return (int32_t)plait_unpack_int(unpacker, item, 0, (int64_t)count - 1, what);
}

uint64_t plait_unpack_uint(plait_unpacker *unpacker, plait_item item, const char *what) {
    return expect(unpacker, item, MSGPACK_OBJECT_POSITIVE_INTEGER, what) ? item->via.u64 : 0;
}

double plait_unpack_real(plait_unpacker *unpacker, plait_item item, const char *what) {
    return expect(unpacker, item, MSGPACK_OBJECT_FLOAT64, what) ? item->via.f64 : 0;
}

const char *plait_unpack_string(plait_unpacker *unpacker, plait_item item, const char *what) {
    if (!expect(unpacker, item, MSGPACK_OBJECT_STR, what) || item->via.str.size == 0)
        return "";
    msgpack_object_str text = item->via.str;
    if (memchr(text.ptr, '\0', text.size)) {
        plait_unpack_fail(unpacker, "%s holds a NUL", what);
        return "";
    }
    return memcpy(plait_arena_alloc(unpacker->arena, (size_t)text.size + 1), text.ptr, text.size);
}

const void *plait_unpack_bytes(plait_unpacker *unpacker, plait_item item, size_t *bytes,
                               const char *what) {
    *bytes = expect(unpacker, item, MSGPACK_OBJECT_BIN, what) ? item->via.bin.size : 0;
    return *bytes ? item->via.bin.ptr : "";
}
