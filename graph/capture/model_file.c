#include "graph/capture/model_file.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

#include "graph/base/integer.h"
#include "graph/base/pack.h"
#include "graph/capture/guards.h"
#include "graph/capture/lower.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are little-endian");

enum {
    VERSION = 1,
    BLOB_ALIGNMENT = 64,
    /* Reading one byte of a mapping can bring in all of an aligned block of this size. */
    BLOCK_BYTES = 2 << 20,
};

static const char magic[8] = "\x89PLAIT\r\n";

typedef struct preamble {
    char magic[sizeof magic];
    uint32_t version;
    uint32_t header_bytes;
    uint64_t header_checksum;
} preamble;

typedef struct blob {
    plait_span contents;
    uint64_t checksum;
    int32_t index;
} blob;

static size_t padding_after(size_t offset) {
    return (size_t)plait_round_up((int64_t)offset, BLOB_ALIGNMENT) - offset;
}

typedef struct writer {
    plait_arena *arena;
    plait_table by_checksum;
    blob **blobs;
    int32_t blob_count;
} writer;

static int32_t add_blob(writer *w, plait_span contents) {
    uint64_t key[] = {XXH3_64bits(contents.data, contents.bytes), contents.bytes};
    void **slot = plait_table_slot(&w->by_checksum, key, sizeof key);
    blob *found = *slot;
    if (found && (!contents.bytes || !memcmp(found->contents.data, contents.data, contents.bytes)))
        return found->index;
    blob *added = PLAIT_NEW(w->arena, blob, 1);
    *added = (blob){contents, key[0], w->blob_count};
    *slot = added;
    PLAIT_PUSH(w->arena, w->blobs, w->blob_count, added);
    return added->index;
}

static plait_status span_of(const plait_port *port, const plait_tensor *tensor, plait_span *span,
                            plait_error *error) {
    plait_tensor layout;
    int64_t bytes;
    PLAIT_TRY(plait_port_check(port, NULL, tensor, error));
    PLAIT_TRY(plait_port_describe(port, NULL, &layout, &bytes, error));
    for (int32_t d = 0; d < layout.dims && bytes > 0; d++)
        if (layout.shape[d] > 1 && layout.strides[d] != tensor->strides[d])
            return plait_fail(error, PLAIT_INVALID,
                              "weight '%s' does not have the layout that it was captured with",
                              port->name);
    *span = (plait_span){tensor->data, (size_t)bytes};
    return PLAIT_OK;
}

/* Packs the number of each weight's blob. */
static plait_status pack_weights(writer *w, plait_packer *header, const plait_capture *capture,
                                 const plait_tensor *tensors, int32_t count, plait_error *error) {
    int32_t needed = 0;
    for (int32_t i = 0; i < capture->source_count; i++)
        needed += capture->sources[i].role != PLAIT_ROLE_INPUT;
    if (count != needed)
        return plait_fail(error, PLAIT_INVALID, "the model has %d weights, but %d were given",
                          needed, count);
    plait_pack_array(header, count);
    for (int32_t i = 0; i < capture->source_count; i++) {
        plait_span span;
        if (capture->sources[i].role == PLAIT_ROLE_INPUT)
            continue;
        PLAIT_TRY(span_of(&capture->sources[i], tensors++, &span, error));
        plait_pack_int(header, add_blob(w, span));
    }
    return PLAIT_OK;
}

static void pack_blobs(const writer *w, plait_packer *header) {
    plait_pack_array(header, w->blob_count);
    for (int32_t i = 0; i < w->blob_count; i++) {
        plait_pack_array(header, 2);
        plait_pack_uint(header, w->blobs[i]->contents.bytes);
        plait_pack_uint(header, w->blobs[i]->checksum);
    }
}

static plait_status write_parts(const writer *w, const char *path, const plait_packer *header,
                                plait_error *error) {
    static const char zeros[BLOB_ALIGNMENT];
    preamble start = {.version = VERSION,
                      .header_bytes = (uint32_t)header->length,
                      .header_checksum = XXH3_64bits(header->data, header->length)};
    memcpy(start.magic, magic, sizeof magic);
    plait_span *parts = PLAIT_NEW(w->arena, plait_span, 2 + 2 * w->blob_count);
    size_t count = 0;
    parts[count++] = (plait_span){&start, sizeof start};
    parts[count++] = (plait_span){header->data, header->length};
    size_t unaligned = sizeof start + header->length;
    for (int32_t i = 0; i < w->blob_count; i++) {
        parts[count++] = (plait_span){zeros, padding_after(unaligned)};
        parts[count++] = w->blobs[i]->contents;
        unaligned = w->blobs[i]->contents.bytes;
    }
    return plait_file_write(path, parts, count, error);
}

static plait_status write_model(writer *w, const char *path, plait_span captured,
                                const plait_tensor *tensors, int32_t count, plait_error *error) {
    const plait_capture *capture;
    plait_graph *graph;
    const plait_guards *guards;
    PLAIT_TRY(plait_capture_read(w->arena, captured.data, captured.bytes, &capture, error));
    PLAIT_TRY(plait_capture_lower(capture, &graph, error));
    PLAIT_TRY(plait_guards_create(capture, graph, &guards, error));

    plait_packer header = {.arena = w->arena};
    plait_pack_map(&header, 3);
    plait_pack_string(&header, "capture");
    plait_pack_bytes(&header, captured.data, captured.bytes);
    plait_pack_string(&header, "weights");
    PLAIT_TRY(pack_weights(w, &header, capture, tensors, count, error));
    plait_pack_string(&header, "blobs");
    pack_blobs(w, &header);
    return write_parts(w, path, &header, error);
}

plait_status plait_model_file_write(const char *path, const void *capture, size_t capture_bytes,
                                    const plait_tensor *tensors, int32_t tensor_count,
                                    plait_error *error) {
    plait_arena *arena = plait_arena_create();
    writer w = {.arena = arena, .by_checksum = {.arena = arena}};
    plait_status status =
        write_model(&w, path, (plait_span){capture, capture_bytes}, tensors, tensor_count, error);
    plait_arena_destroy(arena);
    return status;
}

static plait_status find_header(plait_span file, plait_span *header, plait_error *error) {
    preamble start;
    if (file.bytes < sizeof magic || memcmp(file.data, magic, sizeof magic) != 0)
        return plait_fail(error, PLAIT_INVALID, "not a Plait model file");
    if (file.bytes < sizeof start)
        return plait_fail(error, PLAIT_INVALID, "the file is truncated");
    memcpy(&start, file.data, sizeof start);
    if (start.version != VERSION)
        return plait_fail(error, PLAIT_INVALID,
                          "the file has format version %" PRIu32
                          ", and this Plait reads version %d",
                          start.version, VERSION);
    if (start.header_bytes > file.bytes - sizeof start)
        return plait_fail(error, PLAIT_INVALID, "the file is truncated");
    *header = (plait_span){(const char *)file.data + sizeof start, start.header_bytes};
    if (XXH3_64bits(header->data, header->bytes) != start.header_checksum)
        return plait_fail(error, PLAIT_INVALID,
                          "the file is damaged: its header fails its checksum");
    return PLAIT_OK;
}

void plait_model_file_release(const plait_model_file *file, plait_span part) {
    uintptr_t base = (uintptr_t)file->mapping.data, start = (uintptr_t)part.data;
    if (start - base >= file->mapping.bytes)
        return;
    int64_t offset = (int64_t)(start - base), into_block = (int64_t)(start % BLOCK_BYTES);
    int64_t first = plait_max(offset - into_block, 0);
    int64_t end =
        offset - into_block + plait_round_up(into_block + (int64_t)part.bytes, BLOCK_BYTES);
    (void)madvise((char *)file->mapping.data + first,
                  (size_t)(plait_min(end, (int64_t)file->mapping.bytes) - first), MADV_DONTNEED);
}

/* Releases each block of the mapping whose end it passes. */
static uint64_t hash_blob(const plait_model_file *file, const char *data, size_t bytes) {
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (const char *end = data + bytes; data < end;) {
        int64_t room = BLOCK_BYTES - (int64_t)((uintptr_t)data % BLOCK_BYTES);
        plait_span part = {data, (size_t)plait_min(end - data, room)};
        XXH3_64bits_update(&state, part.data, part.bytes);
        if (room - (int64_t)part.bytes < BLOB_ALIGNMENT)
            plait_model_file_release(file, part);
        data += part.bytes;
    }
    return XXH3_64bits_digest(&state);
}

/* Verifies all that follows the header, which ends at `offset`. */
static const plait_span *read_blobs(plait_unpacker *in, plait_item listed,
                                    const plait_model_file *model, size_t offset) {
    plait_span file = model->mapping;
    const char *data = file.data;
    int32_t count = plait_unpack_count(in, listed, "blobs");
    plait_span *blobs = PLAIT_NEW(in->arena, plait_span, count);
    for (int32_t i = 0; i < count && plait_unpack_ok(in); i++) {
        plait_item item = plait_item_at(listed, i);
        uint64_t bytes = plait_unpack_uint(in, plait_item_at(item, 0), "a blob's length");
        uint64_t checksum = plait_unpack_uint(in, plait_item_at(item, 1), "a blob's checksum");
        offset += padding_after(offset);
        if (offset > file.bytes || bytes > file.bytes - offset)
            plait_unpack_fail(in, "the file is truncated");
        else if (hash_blob(model, data + offset, bytes) != checksum)
            plait_unpack_fail(in, "the file is damaged: blob %d fails its checksum", i);
        else
            blobs[i] = (plait_span){data + offset, bytes};
        offset += bytes;
    }
    if (offset != file.bytes)
        plait_unpack_fail(in, "the file is damaged: there are bytes after its end");
    return blobs;
}

static void read_contents(plait_unpacker *in, plait_item root, size_t header_end,
                          plait_model_file *file) {
    plait_item listed = plait_item_find(root, "blobs");
    const plait_span *blobs = read_blobs(in, listed, file, header_end);
    int32_t blob_count = plait_unpack_count(in, listed, "blobs");
    size_t bytes;
    const void *data = plait_unpack_bytes(in, plait_item_find(root, "capture"), &bytes, "capture");
    if (!plait_unpack_ok(in) ||
        plait_capture_read(in->arena, data, bytes, &file->capture, &in->error) != PLAIT_OK)
        return;

    plait_tensor *tensors = PLAIT_NEW(in->arena, plait_tensor, file->capture->source_count);
    file->tensors = tensors;
    plait_item weights = plait_item_find(root, "weights");
    for (int32_t i = 0, weight = 0; i < file->capture->source_count; i++) {
        const plait_port *port = &file->capture->sources[i];
        if (port->role == PLAIT_ROLE_INPUT)
            continue;
        int32_t index =
            plait_unpack_index(in, plait_item_at(weights, weight++), blob_count, "a weight's blob");
        int64_t needed;
        if (!plait_unpack_ok(in) ||
            plait_port_describe(port, NULL, &tensors[i], &needed, &in->error) != PLAIT_OK)
            return;
        if ((size_t)needed != blobs[index].bytes)
            plait_unpack_fail(in, "weight '%s' does not fit its blob", port->name);
        tensors[i].data = (void *)blobs[index].data;
    }
}

static plait_status read_model(plait_arena *arena, plait_model_file *file, plait_error *error) {
    plait_span header;
    PLAIT_TRY(find_header(file->mapping, &header, error));
    file->checksum = ((const preamble *)file->mapping.data)->header_checksum;
    plait_unpacker in;
    plait_item root = plait_unpack_start(&in, arena, header.data, header.bytes);
    read_contents(&in, root, sizeof(preamble) + header.bytes, file);
    plait_model_file_release(file, file->mapping);
    return plait_unpack_finish(&in, error);
}

plait_status plait_model_file_open(plait_arena *arena, const char *path, plait_model_file *file,
                                   plait_error *error) {
    *file = (plait_model_file){0};
    PLAIT_TRY(plait_file_map_and_hold(path, &file->mapping, &file->descriptor, error));
    file->path = plait_arena_printf(arena, "%s", path);
    struct stat about;
    if (fstat(file->descriptor, &about) == 0)
        file->modified = about.st_mtim;
    if (read_model(arena, file, error) == PLAIT_OK)
        return PLAIT_OK;
    plait_model_file_close(file);
    return plait_error_wrap(error, "%s", path);
}

static plait_status copy_capture(plait_arena *arena, plait_span file, plait_span *capture,
                                 plait_error *error) {
    plait_span header;
    PLAIT_TRY(find_header(file, &header, error));
    plait_unpacker in;
    plait_item root = plait_unpack_start(&in, arena, header.data, header.bytes);
    const void *data =
        plait_unpack_bytes(&in, plait_item_find(root, "capture"), &capture->bytes, "capture");
    if (plait_unpack_ok(&in))
        capture->data = plait_arena_copy(arena, data, capture->bytes);
    return plait_unpack_finish(&in, error);
}

plait_status plait_model_file_read_capture(plait_arena *arena, const char *path,
                                           plait_span *capture, plait_error *error) {
    plait_span file;
    PLAIT_TRY(plait_file_map(path, &file, error));
    plait_status status = copy_capture(arena, file, capture, error);
    plait_file_unmap(file);
    return status == PLAIT_OK ? status : plait_error_wrap(error, "%s", path);
}

static bool has_same_contents(const plait_model_file *file) {
    plait_arena *arena = plait_arena_create();
    plait_model_file again = {.mapping = file->mapping};
    plait_error ignored;
    bool same = read_model(arena, &again, &ignored) == PLAIT_OK && again.checksum == file->checksum;
    plait_arena_destroy(arena);
    return same;
}

static bool has_same_size(const plait_model_file *file, struct stat *about) {
    return fstat(file->descriptor, about) == 0 && (size_t)about->st_size == file->mapping.bytes;
}

bool plait_model_file_is_untouched(const plait_model_file *file) {
    struct stat about;
    return has_same_size(file, &about) && about.st_mtim.tv_sec == file->modified.tv_sec &&
           about.st_mtim.tv_nsec == file->modified.tv_nsec;
}

plait_status plait_model_file_check(plait_model_file *file, plait_error *error) {
    if (plait_model_file_is_untouched(file))
        return PLAIT_OK;
    struct stat about;
    if (has_same_size(file, &about) && has_same_contents(file)) {
        file->modified = about.st_mtim;
        return PLAIT_OK;
    }
    return plait_fail(error, PLAIT_INVALID,
                      "%s has been overwritten since it was loaded: load it again", file->path);
}

void plait_model_file_close(plait_model_file *file) {
    if (file->mapping.data)
        close(file->descriptor);
    plait_file_unmap(file->mapping);
    *file = (plait_model_file){0};
}
