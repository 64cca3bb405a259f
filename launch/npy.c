#include "launch/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/base/dtype.h"
#include "graph/base/file.h"
#include "graph/base/half.h"
#include "graph/base/integer.h"
#include "graph/base/text.h"
#include "launch/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written as little-endian");

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION_BYTES = 2, HEADER_UNIT_BYTES = 64 };

static const char *const type_codes[PLAIT_DTYPE_COUNT] = {
    [PLAIT_BOOL] = "b1", [PLAIT_U8] = "u1",  [PLAIT_I8] = "i1",
    [PLAIT_I16] = "i2",  [PLAIT_I32] = "i4", [PLAIT_I64] = "i8",
    [PLAIT_F16] = "f2",  [PLAIT_F32] = "f4", [PLAIT_F64] = "f8",
};

/* Reads the header, which is a Python dict. */
typedef struct parser {
    const char *at, *end;
} parser;

typedef struct header {
    plait_span descr;
    bool fortran_order;
    int32_t dims; /* may be more than `shape` holds */
    int64_t shape[PLAIT_MAX_DIMS];
} header;

static void skip_space(parser *text) {
    while (text->at < text->end && isspace((unsigned char)*text->at))
        text->at++;
}

static bool accept(parser *text, const char *token) {
    skip_space(text);
    size_t length = strlen(token);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0)
        return false;
    text->at += length;
    return true;
}

static bool parse_string(parser *text, plait_span *string) {
    if (!accept(text, "'") && !accept(text, "\""))
        return false;
    const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close)
        return false;
    *string = (plait_span){text->at, (size_t)(close - text->at)};
    text->at = close + 1;
    return true;
}

static bool span_is(plait_span span, const char *word) {
    return span.bytes == strlen(word) && memcmp(span.data, word, span.bytes) == 0;
}

static bool parse_size(parser *text, int64_t *size) {
    skip_space(text);
    const char *first = text->at;
    for (*size = 0; text->at < text->end && isdigit((unsigned char)*text->at); text->at++)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, *text->at - '0', size))
            return false;
    bool any = text->at > first;
    (void)accept(text, "L"); /* as Python 2 wrote them */
    return any;
}

static bool parse_shape(parser *text, header *head) {
    if (!accept(text, "("))
        return false;
    for (head->dims = 0; !accept(text, ")");) {
        if (!parse_size(text, &head->shape[head->dims++ % PLAIT_MAX_DIMS]))
            return false;
        if (!accept(text, ","))
            return accept(text, ")");
    }
    return true;
}

enum { HAS_DESCR = 1, HAS_ORDER = 2, HAS_SHAPE = 4, HAS_ALL = 7 };

/* Which key was read, or 0. */
static int parse_entry(parser *text, header *head) {
    plait_span key;
    if (!parse_string(text, &key) || !accept(text, ":"))
        return 0;
    if (span_is(key, "descr"))
        return parse_string(text, &head->descr) ? HAS_DESCR : 0;
    if (span_is(key, "shape"))
        return parse_shape(text, head) ? HAS_SHAPE : 0;
    if (!span_is(key, "fortran_order"))
        return 0;
    head->fortran_order = accept(text, "True");
    return head->fortran_order || accept(text, "False") ? HAS_ORDER : 0;
}

static plait_status parse_header(parser *text, header *head, plait_error *error) {
    int keys = 0, key = accept(text, "{");
    while (key && keys != HAS_ALL) {
        key = parse_entry(text, head);
        keys |= key;
        (void)accept(text, ",");
    }
    if (!key && accept(text, "["))
        return plait_fail(error, PLAIT_UNSUPPORTED, "arrays of records are not supported");
    bool closed = key && accept(text, "}");
    skip_space(text);
    if (!closed || text->at != text->end)
        return plait_fail(error, PLAIT_INVALID, "its header is damaged");
    if (head->dims > PLAIT_MAX_DIMS)
        return plait_fail(error, PLAIT_UNSUPPORTED, "it has %d dimensions, and the limit is %d",
                          head->dims, PLAIT_MAX_DIMS);
    return PLAIT_OK;
}

static plait_status find_header(plait_span file, parser *text, plait_error *error) {
    const unsigned char *bytes = file.data;
    size_t start = MAGIC_BYTES + VERSION_BYTES;
    if (file.bytes < start || memcmp(bytes, magic, MAGIC_BYTES) != 0)
        return plait_fail(error, PLAIT_INVALID, "it is not a .npy file");
    int major = bytes[MAGIC_BYTES], minor = bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return plait_fail(error, PLAIT_UNSUPPORTED, "its version, %d.%d, is unknown", major, minor);
    size_t length_bytes = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    if (file.bytes >= start + length_bytes)
        memcpy(&length, bytes + start, length_bytes);
    start += length_bytes;
    if (file.bytes < start + length)
        return plait_fail(error, PLAIT_INVALID, "it ends inside its header");
    *text = (parser){(const char *)bytes + start, (const char *)bytes + start + length};
    return PLAIT_OK;
}

static plait_status find_dtype(plait_span descr, plait_dtype *dtype, plait_error *error) {
    const char *text = descr.data;
    bool has_order = descr.bytes > 0 && text[0] && strchr("<>|=", text[0]);
    for (*dtype = 0; has_order && *dtype < PLAIT_DTYPE_COUNT; ++*dtype)
        if (type_codes[*dtype] &&
            span_is((plait_span){text + 1, descr.bytes - 1}, type_codes[*dtype]))
            return PLAIT_OK;
    return plait_fail(error, PLAIT_UNSUPPORTED, "its dtype, '%.*s', is not supported",
                      (int)plait_min((int64_t)descr.bytes, 32), text);
}

/* Gives the tensor strides without gaps, and returns its bytes, or -1 if they overflow. */
static int64_t lay_out(plait_tensor *tensor, bool fortran_order) {
    int64_t item_bytes = plait_dtypes[tensor->dtype].bytes, bytes = item_bytes;
    bool empty = false;
    for (int32_t i = 0; i < tensor->dims; i++) {
        int32_t d = fortran_order ? i : tensor->dims - 1 - i;
        tensor->strides[d] = bytes / item_bytes;
        empty |= tensor->shape[d] == 0;
        if (__builtin_mul_overflow(bytes, plait_max(tensor->shape[d], 1), &bytes))
            return -1;
    }
    return empty ? 0 : bytes;
}

/* The caller frees the copy's data. */
static plait_status copy_row_major(const plait_tensor *from, plait_tensor *to, plait_error *error) {
    plait_store store = {0};
    *to = *from;
    PLAIT_TRY(plait_store_reserve(&store, lay_out(to, false), error));
    to->data = store.data;
    plait_tensor_copy(to, from);
    return PLAIT_OK;
}

static void reverse_each(char *data, int64_t bytes, int32_t item_bytes) {
    for (char *item = data; item < data + bytes; item += item_bytes)
        for (int32_t low = 0, high = item_bytes - 1; low < high; low++, high--) {
            char kept = item[low];
            item[low] = item[high];
            item[high] = kept;
        }
}

plait_status plait_npy_decode(plait_span file, plait_tensor *tensor, plait_error *error) {
    parser text;
    header head = {0};
    PLAIT_TRY(find_header(file, &text, error));
    PLAIT_TRY(parse_header(&text, &head, error));
    plait_tensor stored = {.data = (void *)text.end, .dims = head.dims};
    memcpy(stored.shape, head.shape, sizeof head.shape);
    PLAIT_TRY(find_dtype(head.descr, &stored.dtype, error));
    int64_t bytes = lay_out(&stored, head.fortran_order);
    int64_t present = (const char *)file.data + file.bytes - text.end;
    if (bytes < 0)
        return plait_fail(error, PLAIT_INVALID, "its shape is impossibly large");
    if (bytes != present)
        return plait_fail(error, PLAIT_INVALID,
                          "it has %" PRId64 " bytes of data, but its header calls for %" PRId64,
                          present, bytes);

    PLAIT_TRY(copy_row_major(&stored, tensor, error));
    char *data = tensor->data;
    if (*(const char *)head.descr.data == '>')
        reverse_each(data, bytes, plait_dtypes[stored.dtype].bytes);
    /* NumPy takes any byte but 0 as true, and kernels only 1. */
    for (int64_t i = 0; stored.dtype == PLAIT_BOOL && i < bytes; i++)
        data[i] = data[i] ? 1 : 0;
    return PLAIT_OK;
}

plait_status plait_npy_read(const char *path, plait_tensor *tensor, plait_error *error) {
    plait_span file;
    PLAIT_TRY(plait_file_map(path, &file, error));
    plait_status status = plait_npy_decode(file, tensor, error);
    plait_file_unmap(file);
    return status == PLAIT_OK ? PLAIT_OK : plait_error_wrap(error, "cannot read %s", path);
}

static plait_span make_header(plait_arena *arena, const plait_tensor *tensor) {
    /* The four dots make room for the version and the length. */
    plait_text text = {.arena = arena};
    plait_text_printf(&text, "%s....{'descr': '%c%s', 'fortran_order': False, 'shape': (", magic,
                      plait_dtypes[tensor->dtype].bytes == 1 ? '|' : '<',
                      type_codes[tensor->dtype]);
    for (int32_t d = 0; d < tensor->dims; d++)
        plait_text_printf(&text, "%s%" PRId64, d ? ", " : "", tensor->shape[d]);
    plait_text_printf(&text, "%s), }", tensor->dims == 1 ? "," : "");
    plait_text_printf(&text, "%*s\n", (int)(-(text.length + 1) % HEADER_UNIT_BYTES), "");
    uint16_t fields[] = {1, (uint16_t)(text.length - MAGIC_BYTES - sizeof(uint16_t[2]))};
    memcpy(text.data + MAGIC_BYTES, fields, sizeof fields);
    return (plait_span){text.data, text.length};
}

/* Replaces a row-major bfloat16 copy with a float32 one. */
static plait_status widen(plait_tensor *copy, plait_error *error) {
    int64_t count = plait_tensor_count(copy);
    plait_store store = {0};
    PLAIT_TRY(plait_store_reserve(&store, count * (int64_t)sizeof(float), error));
    for (int64_t i = 0; i < count; i++)
        ((float *)store.data)[i] = plait_half_widen(PLAIT_BF16, ((uint16_t *)copy->data)[i]);
    free(copy->data);
    copy->data = store.data;
    copy->dtype = PLAIT_F32;
    return PLAIT_OK;
}

static plait_status write_copy(const char *path, plait_tensor *copy, plait_error *error) {
    if (copy->dtype == PLAIT_BF16)
        PLAIT_TRY(widen(copy, error));
    plait_arena *arena = plait_arena_create();
    plait_span parts[] = {make_header(arena, copy), plait_tensor_span(copy)};
    plait_status status = plait_file_write(path, parts, 2, error);
    plait_arena_destroy(arena);
    return status;
}

plait_status plait_npy_write(const char *path, const plait_tensor *tensor, plait_error *error) {
    plait_tensor copy;
    PLAIT_TRY(copy_row_major(tensor, &copy, error));
    plait_status status = write_copy(path, &copy, error);
    free(copy.data);
    return status;
}
