#include "graph/capture/capture.h"

#include <string.h>

#include "graph/base/pack.h"

typedef struct reader {
    plait_unpacker in;
    plait_arena *arena;
    plait_capture *capture;
    plait_size *expressions; /* the symbols, then the sizes made from them */
    int32_t expression_count;
} reader;

static const char *read_text(reader *r, plait_item map, const char *key) {
    return plait_unpack_string(&r->in, plait_item_find(map, key), key);
}

static int64_t read_integer(reader *r, plait_item item, const char *what) {
    return plait_unpack_int(&r->in, item, INT64_MIN, INT64_MAX, what);
}

static int32_t read_count(reader *r, plait_item list, int32_t limit, const char *what) {
    int32_t count = plait_unpack_count(&r->in, list, what);
    if (count <= limit)
        return count;
    plait_unpack_fail(&r->in, "there are %d %s, and the limit is %d", count, what, limit);
    return 0;
}

static plait_size read_size(reader *r, plait_item item) {
    plait_item reference = plait_item_find(item, "size");
    if (!reference)
        return plait_size_const(r->capture->sizes, read_integer(r, item, "a size"));
    int32_t index = plait_unpack_index(&r->in, reference, r->expression_count, "a size's number");
    return plait_unpack_ok(&r->in) ? r->expressions[index] : plait_size_const(r->capture->sizes, 0);
}

static int32_t read_tensor(reader *r, plait_item item) {
    int32_t tensor =
        plait_unpack_index(&r->in, item, r->capture->tensor_count, "a tensor's number");
    if (plait_unpack_ok(&r->in) && !r->capture->tensors[tensor].present)
        plait_unpack_fail(&r->in, "tensor %d is used, but has no type", tensor);
    return tensor;
}

static void read_symbol(reader *r, plait_item item) {
    plait_capture *capture = r->capture;
    plait_symbol symbol = {.name = read_text(r, item, "name")};
    symbol.low = read_integer(r, plait_item_find(item, "low"), "low");
    symbol.high =
        plait_unpack_int(&r->in, plait_item_find(item, "high"), symbol.low, INT64_MAX, "high");
    symbol.example = plait_unpack_int(&r->in, plait_item_find(item, "example"), symbol.low,
                                      symbol.high, "example");
    symbol.size = plait_size_symbol(capture->sizes, capture->symbol_count, symbol.low, symbol.high);
    PLAIT_PUSH(r->arena, capture->symbols, capture->symbol_count, symbol);
    PLAIT_PUSH(r->arena, r->expressions, r->expression_count, symbol.size);
}

static void read_expression(reader *r, plait_item item) {
    static const struct {
        const char *name;
        plait_size (*apply)(plait_sizes *, plait_size, plait_size);
    } operations[] = {
        {"add", plait_size_add}, {"mul", plait_size_mul}, {"div", plait_size_div},
        {"mod", plait_size_mod}, {"min", plait_size_min}, {"max", plait_size_max},
    };
    const char *name = plait_unpack_string(&r->in, plait_item_at(item, 0), "an operation on sizes");
    plait_size left = read_size(r, plait_item_at(item, 1));
    plait_size right = read_size(r, plait_item_at(item, 2));
    for (int32_t i = 0; i < PLAIT_COUNT_OF(operations); i++) {
        if (strcmp(name, operations[i].name) != 0)
            continue;
        PLAIT_PUSH(r->arena, r->expressions, r->expression_count,
                   operations[i].apply(r->capture->sizes, left, right));
        if (plait_sizes_failed(r->capture->sizes))
            plait_unpack_fail(&r->in, "a size overflows, divides by zero or is too long");
        return;
    }
    plait_unpack_fail(&r->in, "'%s' is not an operation on sizes", name);
}

static void read_condition(reader *r, plait_item item) {
    plait_condition condition = {.size = read_size(r, plait_item_find(item, "value"))};
    condition.message = read_text(r, item, "text");
    PLAIT_PUSH(r->arena, r->capture->conditions, r->capture->condition_count, condition);
}

static void read_scalar(reader *r, plait_item item) {
    plait_scalar scalar = {.name = read_text(r, item, "name")};
    scalar.size = read_size(r, plait_item_find(item, "value"));
    PLAIT_PUSH(r->arena, r->capture->scalars, r->capture->scalar_count, scalar);
}

/* Gives the next tensor its type. */
static plait_tensor_type read_type(reader *r, plait_item item) {
    plait_tensor_type type = {.present = item && item->type != MSGPACK_OBJECT_NIL};
    if (type.present) {
        const char *name = read_text(r, item, "dtype");
        if (!plait_dtype_find(name, strlen(name), &type.dtype))
            plait_unpack_fail(&r->in, "'%s' is not a dtype", name);
        plait_item shape = plait_item_find(item, "shape");
        type.shape.dims = read_count(r, shape, PLAIT_MAX_DIMS, "dimensions");
        for (int32_t d = 0; d < type.shape.dims; d++) {
            type.shape.at[d] = read_size(r, plait_item_at(shape, d));
            if (type.shape.at[d]->high < 0)
                plait_unpack_fail(&r->in, "a tensor has a negative size");
        }
        if (!plait_shape_is_within_limit(&type.shape, NULL))
            plait_unpack_fail(&r->in, "a tensor is too large: the limit is 2^%d elements",
                              PLAIT_MAX_ELEMENTS_LOG2);
    }
    PLAIT_PUSH(r->arena, r->capture->tensors, r->capture->tensor_count, type);
    return type;
}

static plait_port read_port(reader *r, plait_item item, const plait_tensor_type *type) {
    plait_port port = {.dtype = type->dtype, .shape = type->shape, .overwrites = -1};
    port.name = read_text(r, item, "name");
    plait_item listed = plait_item_find(item, "order");
    int32_t dims = port.shape.dims;
    int32_t order[PLAIT_MAX_DIMS] = {0};
    uint32_t seen = 0;
    for (int32_t d = 0; d < dims; d++) {
        order[d] = plait_unpack_index(&r->in, plait_item_at(listed, d), dims, "order");
        seen |= 1U << order[d];
        port.start[d] = plait_size_const(r->capture->sizes, 0);
    }
    if (!type->present || seen != (1U << dims) - 1)
        plait_unpack_fail(&r->in, "'%s' has no valid layout", port.name);
    else
        plait_shape_strides(r->capture->sizes, &port.shape, order, port.strides);
    return port;
}

static plait_role read_role(reader *r, plait_item item) {
    const char *name = read_text(r, item, "role");
    if (strcmp(name, "weight") == 0)
        return PLAIT_ROLE_WEIGHT;
    if (strcmp(name, "state") == 0)
        return PLAIT_ROLE_STATE;
    if (strcmp(name, "input") != 0)
        plait_unpack_fail(&r->in, "'%s' is not a role", name);
    return PLAIT_ROLE_INPUT;
}

static void read_source(reader *r, plait_item item) {
    plait_tensor_type type = read_type(r, item);
    plait_port port = read_port(r, item, &type);
    port.role = read_role(r, item);
    port.whole = r->capture->source_count;
    for (int32_t d = 0; d < port.shape.dims; d++)
        if (port.role != PLAIT_ROLE_INPUT && !plait_size_is_const(port.shape.at[d]))
            plait_unpack_fail(&r->in, "weight '%s' has a symbolic size", port.name);
    PLAIT_PUSH(r->arena, r->capture->sources, r->capture->source_count, port);
}

/* Anything but a list. */
static plait_argument read_element(reader *r, plait_item item) {
    plait_argument made = {.name = "", .kind = PLAIT_ARGUMENT_NONE};
    if (plait_item_find(item, "tensor")) {
        made.kind = PLAIT_ARGUMENT_TENSOR;
        made.tensor = read_tensor(r, plait_item_find(item, "tensor"));
    } else if (plait_item_find(item, "number")) {
        made.kind = PLAIT_ARGUMENT_TENSOR;
        made.is_number = true;
        made.tensor = read_tensor(r, plait_item_find(item, "number"));
    } else if (item->type == MSGPACK_OBJECT_BOOLEAN) {
        made.kind = PLAIT_ARGUMENT_BOOL;
        made.integer = item->via.boolean;
    } else if (item->type == MSGPACK_OBJECT_FLOAT64) {
        made.kind = PLAIT_ARGUMENT_REAL;
        made.real = item->via.f64;
    } else if (item->type == MSGPACK_OBJECT_STR) {
        made.kind = PLAIT_ARGUMENT_TEXT;
        made.text = plait_unpack_string(&r->in, item, "an argument");
    } else if (item->type != MSGPACK_OBJECT_NIL) {
        plait_size size = read_size(r, item);
        made.kind = plait_size_is_const(size) ? PLAIT_ARGUMENT_INTEGER : PLAIT_ARGUMENT_SIZE;
        if (made.kind == PLAIT_ARGUMENT_INTEGER)
            made.integer = size->constant;
        else
            made.size = size;
    }
    return made;
}

static plait_argument read_argument(reader *r, plait_item item) {
    if (item->type != MSGPACK_OBJECT_ARRAY)
        return read_element(r, item);
    int32_t count = read_count(r, item, PLAIT_MAX_NODES, "items in a list");
    plait_argument *items = PLAIT_NEW(r->arena, plait_argument, count);
    for (int32_t i = 0; i < count; i++)
        items[i] = read_element(r, plait_item_at(item, i));
    return (plait_argument){.kind = PLAIT_ARGUMENT_LIST, .count = count, .items = items};
}

static void read_arguments(reader *r, plait_item map, plait_aten_node *node) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) {
        plait_unpack_fail(&r->in, "%s has no arguments", node->origin.op);
        return;
    }
    node->argument_count = (int32_t)map->via.map.size;
    plait_argument *arguments = PLAIT_NEW(r->arena, plait_argument, node->argument_count);
    for (int32_t i = 0; i < node->argument_count; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        arguments[i] = read_argument(r, &pair->val);
        arguments[i].name = plait_unpack_string(&r->in, &pair->key, "an argument's name");
    }
    node->arguments = arguments;
}

static void read_node(reader *r, plait_item item) {
    plait_aten_node node = {.first_result = r->capture->tensor_count};
    node.origin.op = read_text(r, item, "op");
    node.origin.module = read_text(r, item, "module");
    node.origin.line = read_text(r, item, "line");
    if (plait_item_find(item, "obstacle"))
        node.obstacle = read_text(r, item, "obstacle");
    read_arguments(r, plait_item_find(item, "arguments"), &node);
    plait_item results = plait_item_find(item, "results");
    node.result_count =
        read_count(r, results, PLAIT_MAX_NODES - r->capture->tensor_count, "results");
    for (int32_t i = 0; i < node.result_count; i++)
        read_type(r, plait_item_at(results, i));
    PLAIT_PUSH(r->arena, r->capture->nodes, r->capture->node_count, node);
}

static void read_overwritten(reader *r, plait_item item, plait_port *port) {
    port->overwrites = plait_unpack_index(&r->in, item, r->capture->source_count, "overwrites");
    if (!plait_unpack_ok(&r->in))
        return;
    const plait_port *source = &r->capture->sources[port->overwrites];
    if (source->role == PLAIT_ROLE_WEIGHT || source->dtype != port->dtype ||
        !plait_shape_equal(&source->shape, &port->shape))
        plait_unpack_fail(&r->in, "output '%s' cannot overwrite '%s'", port->name, source->name);
}

static void read_output(reader *r, plait_item item) {
    plait_capture *capture = r->capture;
    int32_t tensor = read_tensor(r, plait_item_find(item, "tensor"));
    if (!plait_unpack_ok(&r->in))
        return;
    plait_port port = read_port(r, item, &capture->tensors[tensor]);
    port.role = PLAIT_ROLE_OUTPUT;
    port.whole = capture->output_count;
    if (plait_item_find(item, "overwrites"))
        read_overwritten(r, plait_item_find(item, "overwrites"), &port);
    int32_t count = capture->output_count;
    PLAIT_PUSH(r->arena, capture->output_tensors, count, tensor);
    PLAIT_PUSH(r->arena, capture->outputs, capture->output_count, port);
}

/* Each list refers only to those above it. */
static const struct {
    const char *key;
    int32_t limit;
    void (*read)(reader *, plait_item);
} lists[] = {
    {"symbols", PLAIT_MAX_SYMBOLS, read_symbol},     {"sizes", PLAIT_MAX_NODES, read_expression},
    {"conditions", PLAIT_MAX_NODES, read_condition}, {"scalars", PLAIT_MAX_SYMBOLS, read_scalar},
    {"sources", PLAIT_MAX_NODES, read_source},       {"nodes", PLAIT_MAX_NODES, read_node},
    {"outputs", PLAIT_MAX_NODES, read_output},
};

plait_status plait_capture_read(plait_arena *arena, const void *data, size_t bytes,
                                const plait_capture **capture, plait_error *error) {
    plait_capture *made = PLAIT_NEW(arena, plait_capture, 1);
    *made = (plait_capture){.arena = arena, .sizes = plait_sizes_create(arena)};
    reader r = {.arena = arena, .capture = made};
    plait_item root = plait_unpack_start(&r.in, arena, data, bytes);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(lists); i++) {
        plait_item list = plait_item_find(root, lists[i].key);
        int32_t count = read_count(&r, list, lists[i].limit, lists[i].key);
        for (int32_t j = 0; j < count && plait_unpack_ok(&r.in); j++)
            lists[i].read(&r, plait_item_at(list, j));
    }
    const void *signature = plait_unpack_bytes(&r.in, plait_item_find(root, "signature"),
                                               &made->signature_bytes, "signature");
    made->signature = plait_arena_copy(arena, signature, made->signature_bytes);
    if (plait_sizes_failed(made->sizes))
        plait_unpack_fail(&r.in, "a tensor is too large");
    if (plait_unpack_finish(&r.in, error) != PLAIT_OK)
        return plait_error_wrap(error, "invalid captured graph");
    *capture = made;
    return PLAIT_OK;
}
