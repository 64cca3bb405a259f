#include "tests/fuzz/mutants.h"

#include <math.h>
#include <string.h>

#include "graph/aten/aten.h"
#include "graph/base/pack.h"
#include "tests/graph/capture/notation.h"

test_seeds test_read_graphs(plait_arena *arena, const char *name) {
    plait_span file;
    plait_error error;
    assert_ok(plait_file_map(plait_arena_printf(arena, "%s/%s", FUZZ_FOLDER, name), &file, &error),
              &error);
    char *text = memcpy(plait_arena_alloc(arena, file.bytes + 1), file.data, file.bytes);
    plait_file_unmap(file);
    test_seeds seeds = {0};
    for (char *line; (line = strsep(&text, "\n")) && *line;)
        PLAIT_PUSH(arena, seeds.at, seeds.count, test_pack(arena, line));
    return seeds;
}

/* What a part of a capture is, by the nearest key above it that says. */
enum {
    OTHER = 1,
    SHAPE = 2,
    ORDER = 4,
    ARGUMENT = 8,
    REFERENCE = 16,
    DTYPE = 32,
    OP = 64,
    ROLE = 128
};

typedef struct part {
    msgpack_object *object;
    int kind;
} part;

typedef struct mutation {
    plait_arena *arena;
    uint64_t random;
    msgpack_object *root;
    part *parts;
    int32_t count;
} mutation;

static int32_t below(mutation *m, int32_t count) {
    m->random = m->random * 6364136223846793005U + 1442695040888963407U;
    return (int32_t)(m->random >> 33) % count;
}

static bool is_text(const msgpack_object *object, const char *text) {
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size == strlen(text) &&
           memcmp(object->via.str.ptr, text, strlen(text)) == 0;
}

static int kind_under(const msgpack_object *key, int outer) {
    static const struct {
        const char *key;
        int kind;
    } kinds[] = {{"shape", SHAPE}, {"order", ORDER}, {"arguments", ARGUMENT}, {"tensor", REFERENCE},
                 {"dtype", DTYPE}, {"op", OP},       {"role", ROLE}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(kinds); i++)
        if (is_text(key, kinds[i].key))
            return kinds[i].kind;
    return outer;
}

static void collect(mutation *m, msgpack_object *object, int kind) {
    bool is_symbolic = kind != OTHER && object->type == MSGPACK_OBJECT_MAP &&
                       object->via.map.size == 1 && is_text(&object->via.map.ptr->key, "size") &&
                       object->via.map.ptr->val.type != MSGPACK_OBJECT_ARRAY;
    PLAIT_PUSH(m->arena, m->parts, m->count, {object, kind});
    for (uint32_t i = 0; object->type == MSGPACK_OBJECT_ARRAY && i < object->via.array.size; i++)
        collect(m, &object->via.array.ptr[i], kind);
    for (uint32_t i = 0; object->type == MSGPACK_OBJECT_MAP && i < object->via.map.size; i++)
        collect(m, &object->via.map.ptr[i].val,
                is_symbolic ? REFERENCE : kind_under(&object->via.map.ptr[i].key, kind));
}

/* Integers of both signs count as positive ones. */
static bool fits(part found, int kinds, msgpack_object_type type) {
    msgpack_object_type own = found.object->type;
    return (found.kind & kinds) &&
           type == (own == MSGPACK_OBJECT_NEGATIVE_INTEGER ? MSGPACK_OBJECT_POSITIVE_INTEGER : own);
}

/* A stand-in, if there is no such part. */
static msgpack_object *pick(mutation *m, int kinds, msgpack_object_type type) {
    msgpack_object *picked = PLAIT_NEW(m->arena, msgpack_object, 1);
    picked->type = type;
    for (int32_t i = 0, seen = 0; i < m->count; i++)
        if (fits(m->parts[i], kinds, type) && below(m, ++seen) == 0)
            picked = m->parts[i].object;
    return picked;
}

static msgpack_object integer(int64_t value) {
    return (msgpack_object){value < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                      : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            {.i64 = value}};
}

static msgpack_object text(const char *value) {
    return (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)strlen(value), value}}};
}

static msgpack_object map(mutation *m, const msgpack_object_kv *pairs, uint32_t count) {
    return (msgpack_object){
        MSGPACK_OBJECT_MAP,
        {.map = {count, plait_arena_copy(m->arena, pairs, count * sizeof *pairs)}}};
}

static msgpack_object other_integer(mutation *m, int64_t old) {
    static const int64_t edges[] = {0,
                                    1,
                                    -1,
                                    15,
                                    16,
                                    17,
                                    33,
                                    64,
                                    65,
                                    257,
                                    1 << 16,
                                    INT32_MAX,
                                    INT32_MIN,
                                    INT64_C(1) << 32,
                                    INT64_C(1) << 46,
                                    INT64_C(1) << 62,
                                    INT64_MAX,
                                    INT64_MIN};
    int32_t way = below(m, 3);
    return integer(way == 0   ? edges[below(m, PLAIT_COUNT_OF(edges))]
                   : way == 1 ? below(m, 14) - 4
                              : (int64_t)((uint64_t)old + (uint64_t)(below(m, 5) - 2)));
}

static void replace_all(mutation *m, int kinds, msgpack_object old, msgpack_object replacement) {
    for (int32_t i = 0; i < m->count; i++)
        if ((m->parts[i].kind & kinds) && msgpack_object_equal(*m->parts[i].object, old))
            *m->parts[i].object = replacement;
}

static void append(mutation *m, msgpack_object *list, msgpack_object item) {
    uint32_t count = list->via.array.size++;
    msgpack_object *items = PLAIT_NEW(m->arena, msgpack_object, count + 1);
    for (uint32_t i = 0; i < count; i++)
        items[i] = list->via.array.ptr[i];
    items[count] = item;
    list->via.array.ptr = items;
}

static void change_argument(mutation *m) {
    msgpack_object *number = pick(m, ARGUMENT, MSGPACK_OBJECT_POSITIVE_INTEGER);
    *number = other_integer(m, number->via.i64);
}

static void change_integer(mutation *m) {
    msgpack_object *number = pick(m, below(m, 4) ? SHAPE : ~0, MSGPACK_OBJECT_POSITIVE_INTEGER);
    *number = other_integer(m, number->via.i64);
}

static void change_size_everywhere(mutation *m) {
    msgpack_object old = *pick(m, SHAPE, MSGPACK_OBJECT_POSITIVE_INTEGER);
    replace_all(m, below(m, 2) ? SHAPE : SHAPE | ARGUMENT, old, other_integer(m, old.via.i64));
}

static void make_symbolic(mutation *m) {
    msgpack_object *symbols = (msgpack_object *)plait_item_find(m->root, "symbols");
    if (!symbols || symbols->type != MSGPACK_OBJECT_ARRAY)
        return;
    msgpack_object old = *pick(m, SHAPE, MSGPACK_OBJECT_POSITIVE_INTEGER);
    msgpack_object_kv reference = {text("size"), integer(symbols->via.array.size)};
    replace_all(m, below(m, 2) ? SHAPE : SHAPE | ARGUMENT, old, map(m, &reference, 1));
    replace_all(m, ROLE, text("weight"), text("input"));
    msgpack_object_kv fields[] = {{text("name"), text("n")},
                                  {text("low"), integer(below(m, 3))},
                                  {text("high"), integer(INT64_MAX)},
                                  {text("example"), old}};
    append(m, symbols, map(m, fields, PLAIT_COUNT_OF(fields)));
}

static void change_dtype(mutation *m) {
    msgpack_object *old = pick(m, DTYPE, MSGPACK_OBJECT_STR);
    msgpack_object name = text(plait_dtypes[below(m, PLAIT_DTYPE_COUNT)].name);
    if (below(m, 2))
        replace_all(m, DTYPE, *old, name);
    *old = name;
}

static void change_setting(mutation *m) {
    static const double reals[] = {0, -1, 0.3, 2, 1e-300, 1e10, 1e300, INFINITY, NAN};
    pick(m, ARGUMENT, MSGPACK_OBJECT_BOOLEAN)->via.boolean ^= below(m, 2);
    if (below(m, 2))
        pick(m, ARGUMENT, MSGPACK_OBJECT_FLOAT64)->via.f64 = reals[below(m, PLAIT_COUNT_OF(reals))];
}

static void change_layout(mutation *m) {
    msgpack_object_array order = pick(m, ORDER, MSGPACK_OBJECT_ARRAY)->via.array;
    for (int32_t i = 1; i < (int32_t)order.size; i++) {
        msgpack_object *other = &order.ptr[below(m, i + 1)], kept = order.ptr[i];
        order.ptr[i] = *other;
        *other = kept;
    }
    *pick(m, ROLE, MSGPACK_OBJECT_STR) = text(below(m, 2) ? "weight" : "input");
}

static void change_length(mutation *m) {
    msgpack_object *list = pick(m, ARGUMENT | SHAPE, MSGPACK_OBJECT_ARRAY);
    if (list->via.array.size && below(m, 2))
        list->via.array.size--;
    else
        append(m, list, list->via.array.size ? list->via.array.ptr[0] : integer(1));
}

/* Gives every tensor of some rank a dimension more or less. */
static void change_rank(mutation *m) {
    uint32_t rank = pick(m, SHAPE, MSGPACK_OBJECT_ARRAY)->via.array.size;
    uint32_t wanted = below(m, 4) ? rank + 1 : below(m, 2) ? PLAIT_MAX_DIMS : rank - (rank > 0);
    for (int32_t i = 0; i < m->count; i++) {
        msgpack_object *list = m->parts[i].object;
        if (!fits(m->parts[i], SHAPE | ORDER, MSGPACK_OBJECT_ARRAY) || list->via.array.size != rank)
            continue;
        while (list->via.array.size < wanted)
            append(m, list, integer(m->parts[i].kind == ORDER ? list->via.array.size : 1));
        list->via.array.size = wanted;
    }
}

static void change_op(mutation *m) {
    int32_t way = below(m, 3);
    const char *name = way == 0 ? plait_aten_name(below(m, 1000)) : NULL;
    if (name)
        *pick(m, OP, MSGPACK_OBJECT_STR) = text(name);
    else if (way == 1)
        *pick(m, ARGUMENT, MSGPACK_OBJECT_MAP) = (msgpack_object){MSGPACK_OBJECT_NIL, {0}};
    else
        *pick(m, REFERENCE, MSGPACK_OBJECT_POSITIVE_INTEGER) = integer(below(m, 4));
}

static int add_bytes(void *target, const char *data, size_t bytes) {
    plait_span *packed = target;
    if (packed->data && bytes)
        memcpy((char *)packed->data + packed->bytes, data, bytes);
    packed->bytes += bytes;
    return 0;
}

plait_span test_mutate(plait_arena *arena, plait_span capture, uint64_t seed) {
    static void (*const changes[])(mutation *) = {
        change_argument, change_argument,        change_integer,
        change_integer,  change_size_everywhere, change_size_everywhere,
        make_symbolic,   change_dtype,           change_setting,
        change_layout,   change_length,          change_rank,
        change_op};
    plait_unpacker in;
    plait_error ignored;
    mutation m = {.arena = arena, .random = seed};
    m.root = (msgpack_object *)plait_unpack_start(&in, arena, capture.data, capture.bytes);
    plait_span packed = {0};
    if (m.root) {
        for (int32_t left = 1 + below(&m, 4); left > 0; left--) {
            m.count = 0;
            collect(&m, m.root, OTHER);
            changes[below(&m, PLAIT_COUNT_OF(changes))](&m);
        }
        /* Once to measure. */
        msgpack_pack_object(&(msgpack_packer){&packed, add_bytes}, *m.root);
        packed = (plait_span){plait_arena_alloc(arena, packed.bytes), 0};
        msgpack_pack_object(&(msgpack_packer){&packed, add_bytes}, *m.root);
    }
    return plait_unpack_finish(&in, &ignored) == PLAIT_OK ? packed : capture;
}
