/* Describing a matmul, a convolution or an attention to the hand-written nest that drives it. */
#include "kernels/runtime/tiled.h"
#include "kernels/emit/emit.h"
#include "kernels/runtime/sort.h"

#include <inttypes.h>

static int64_t cache_bytes(const plait_emitter *e) {
    enum { LEAST = 64 << 10, USUAL = 512 << 10 };
    return e->fusion->cpu->l2_bytes >= LEAST ? e->fusion->cpu->l2_bytes : USUAL;
}

static const plait_memory *operand_memory(const plait_emitter *e, int32_t operand) {
    return &e->fusion->memories[e->nest->anchor->args[operand]->id];
}

static const char *operand_data(plait_emitter *e, int32_t operand) {
    const plait_memory *memory = operand_memory(e, operand);
    int32_t buffer = plait_emit_buffer(e, memory->storage, e->nest->anchor->args[operand]->dtype);
    return plait_emit_format(e, "&m%d[%s]", buffer, plait_emit_size(e, memory->offset));
}

static void set(plait_emitter *e, plait_scope *scope, const char *field, plait_size value) {
    plait_scope_line(scope, "    .%s = %s,", field, plait_emit_size(e, value));
}

static void set_batch(plait_emitter *e, plait_scope *scope, int32_t d, plait_size count,
                      plait_size a_stride, plait_size b_stride) {
    plait_scope_line(scope, "    .batches[%d] = {%s, %s, %s},", d, plait_emit_size(e, count),
                     plait_emit_size(e, a_stride), plait_emit_size(e, b_stride));
}

static plait_size round_up(const plait_emitter *e, plait_size size, int64_t unit) {
    return plait_size_affine(e->sizes, plait_size_ceil_div(e->sizes, size, unit), unit, 0);
}

/* `floats` of the driver's own, and then what runtime/windows.h lays out. */
static void need_scratch(plait_emitter *e, int64_t floats, plait_size zeros, plait_size taps) {
    plait_size all =
        plait_size_affine(e->sizes, round_up(e, zeros, e->fusion->isa->lanes), 1, floats);
    e->task.scratch_bytes =
        plait_size_add(e->sizes, plait_size_affine(e->sizes, all, sizeof(float), 0),
                       plait_size_affine(e->sizes, taps, PLAIT_TABLE_ROWS * sizeof(void *), 0));
}

/* A count of an operand's elements, as one of the driver's, which may be pairs or quads. */
static plait_size in_units(const plait_emitter *e, int32_t operand, plait_size count) {
    int32_t bytes = plait_dtypes[e->nest->anchor->args[operand]->dtype].bytes;
    return plait_size_div(e->sizes, count, plait_size_const(e->sizes, bytes < 4 ? 4 / bytes : 1));
}

/* The variant of runtime/product.c for the operands' types. */
static plait_driver_kind choose_product(plait_value node) {
    bool in_pairs = node->args[0]->dtype == PLAIT_BF16;
    if (node->op == PLAIT_OP_MATMUL && node->attrs.integer == PLAIT_CODED)
        return in_pairs ? PLAIT_DRIVER_CODED_PAIRS : PLAIT_DRIVER_CODES;
    return node->dtype == PLAIT_I32 ? PLAIT_DRIVER_QUADS
           : in_pairs               ? PLAIT_DRIVER_PAIRS
                                    : PLAIT_DRIVER_PRODUCT;
}

static void describe_matmul(plait_emitter *e, plait_scope *scope) {
    plait_value node = e->nest->anchor;
    const plait_memory *a = operand_memory(e, 0), *b = operand_memory(e, 1);
    int32_t batch_dims = node->shape.dims - 2;
    plait_size depth = in_units(e, 0, node->args[0]->shape.at[batch_dims + 1]);
    set(e, scope, "images", node->shape.at[batch_dims]);
    set(e, scope, "image_stride", in_units(e, 0, a->strides[batch_dims]));
    set(e, scope, "columns", node->shape.at[batch_dims + 1]);
    set(e, scope, "depth", depth);
    plait_scope_line(scope, "    .batch_dims = %d,", batch_dims);
    for (int32_t d = 0; d < batch_dims; d++)
        set_batch(e, scope, d, node->shape.at[d], in_units(e, 0, a->strides[d]),
                  in_units(e, 1, b->strides[d]));
    if (node->attrs.panel) {
        e->task.driver = choose_product(node);
        int64_t floats = PLAIT_BLOCK_ROWS * node->attrs.panel;
        if (node->attrs.integer != PLAIT_PACKED) {
            plait_scope_line(scope, "    .packing = %" PRId64 ",", node->attrs.integer);
            /* Two rows of bfloat16 are as many pairs as one has elements. */
            plait_size stride = b->strides[batch_dims];
            set(e, scope, "b_stride",
                node->attrs.integer == PLAIT_BY_ROWS ? stride : in_units(e, 1, stride));
            floats += cache_bytes(e) / 8 / (int64_t)sizeof(float);
        }
        if (node->attrs.integer == PLAIT_CODED)
            plait_scope_line(scope, "    .coding = %d, .group = %" PRId64 ",", node->attrs.index,
                             node->attrs.step);
        need_scratch(e, floats, depth, plait_size_const(e->sizes, 1));
    } else {
        e->task.driver = PLAIT_DRIVER_BLAS;
        e->task.scratch_bytes =
            plait_size_const(e->sizes, sizeof(double) * PLAIT_BLAS_BLOCK * PLAIT_BLAS_BLOCK);
    }
}

/* The layouts are in the drivers' files. */
static void need_conv_scratch(plait_emitter *e, plait_size depth, plait_size taps) {
    plait_value node = e->nest->anchor;
    const plait_isa *isa = e->fusion->isa;
    int64_t panel = node->attrs.panel;
    if (e->task.driver == PLAIT_DRIVER_PRODUCT) {
        need_scratch(e, PLAIT_BLOCK_ROWS * panel, depth, taps);
    } else if (e->task.driver == PLAIT_DRIVER_DEPTHWISE) {
        need_scratch(e, isa->tile_rows * panel, node->shape.at[node->shape.dims - 1], taps);
    } else if (e->task.driver == PLAIT_DRIVER_STRIPS) {
        need_scratch(e, PLAIT_STRIP_LENGTH * panel, node->shape.at[node->shape.dims - 1], taps);
    } else {
        int64_t outputs = panel * PLAIT_PATCH_SIDE * PLAIT_PATCH_SIDE;
        int64_t weights = PLAIT_PATCH_POINTS * (PLAIT_PATCH_SLICE * panel + isa->lanes);
        need_scratch(e, outputs + weights + 3 * cache_bytes(e) / 4 / (int64_t)sizeof(float), depth,
                     plait_size_const(e->sizes, PLAIT_PATCH_POINTS));
    }
}

/* Whether the windows of slide `d` meet no padding. What follows the input shows only in the number
 * of outputs. */
static bool stays_inside(const plait_emitter *e, int32_t d) {
    plait_value node = e->nest->anchor;
    const plait_conv_geometry *geometry = &node->attrs.conv;
    plait_size room =
        plait_size_sub(e->sizes, node->args[0]->shape.at[1 + d], node->args[1]->shape.at[2 + d]);
    plait_size steps =
        plait_size_div(e->sizes, room, plait_size_const(e->sizes, geometry->stride[d]));
    return geometry->padding[d] == 0 && geometry->dilation[d] == 1 &&
           node->shape.at[1 + d] == plait_size_affine(e->sizes, steps, 1, 1);
}

static void describe_conv(plait_emitter *e, plait_scope *scope) {
    plait_value node = e->nest->anchor;
    const plait_conv_geometry *geometry = &node->attrs.conv;
    const plait_memory *x = operand_memory(e, 0);
    const plait_shape *weight = &node->args[1]->shape;
    int32_t slides = node->shape.dims - 2;
    e->task.driver = (plait_driver_kind)node->attrs.integer;
    plait_size depth = weight->at[2 + slides], all_taps = plait_size_const(e->sizes, 1);
    set(e, scope, "images", node->shape.at[0]);
    set(e, scope, "image_stride", in_units(e, 0, x->strides[0]));
    set(e, scope, "columns", plait_size_div(e->sizes, node->shape.at[1 + slides], weight->at[0]));
    plait_scope_line(scope, "    .batch_dims = 1,");
    set_batch(e, scope, 0, weight->at[0], depth, in_units(e, 1, operand_memory(e, 1)->strides[0]));
    plait_scope_line(scope, "    .slide_count = %d,", slides);
    for (int32_t d = 0; d < slides; d++) {
        plait_size taps = weight->at[2 + d], stride = in_units(e, 0, x->strides[1 + d]);
        /* Taps that follow one another in memory are one longer tap. */
        if (e->task.driver == PLAIT_DRIVER_PRODUCT && d + 1 == slides && stays_inside(e, d) &&
            stride == depth) {
            depth = plait_size_mul(e->sizes, depth, taps);
            taps = plait_size_const(e->sizes, 1);
        }
        bool is_strip = e->task.driver == PLAIT_DRIVER_STRIPS && d + 1 == slides;
        int64_t further = is_strip ? PLAIT_STRIP_LENGTH - 1 : 0;
        all_taps =
            plait_size_mul(e->sizes, all_taps, plait_size_affine(e->sizes, taps, 1, further));
        plait_scope_line(
            scope, "    .slides[%d] = {%s, %s, %s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %s},", d,
            plait_emit_size(e, node->shape.at[1 + d]),
            plait_emit_size(e, node->args[0]->shape.at[1 + d]), plait_emit_size(e, taps),
            geometry->stride[d], geometry->padding[d], geometry->dilation[d],
            plait_emit_size(e, stride));
    }
    set(e, scope, "depth", depth);
    need_conv_scratch(e, depth, all_taps);
    if (e->task.driver == PLAIT_DRIVER_PRODUCT)
        e->task.driver = choose_product(node);
}

static void describe_product(plait_emitter *e, plait_scope *scope) {
    plait_scope_line(scope, "const plait_product problem = {");
    plait_scope_line(scope, "    .a = %s,", operand_data(e, 0));
    plait_scope_line(scope, "    .b = %s,", operand_data(e, 1));
    if (e->nest->anchor->arg_count > 2)
        plait_scope_line(scope, "    .b_parameters = %s,", operand_data(e, 2));
    plait_scope_line(scope, "    .cache_bytes = %" PRId64 ",", cache_bytes(e));
    (e->nest->anchor->op == PLAIT_OP_CONV ? describe_conv : describe_matmul)(e, scope);
}

static void describe_attention(plait_emitter *e, plait_scope *scope) {
    static const char *const operands[] = {"q", "k", "v", "mask"};
    plait_value node = e->nest->anchor;
    const plait_shape *q = &node->args[0]->shape, *v = &node->args[2]->shape;
    plait_scope_line(scope, "const plait_attention problem = {");
    for (int32_t i = 0; i < node->arg_count && i < PLAIT_COUNT_OF(operands); i++) {
        const plait_size *strides = operand_memory(e, i)->strides;
        plait_scope_line(scope, "    .%s = {%s, %s, %s, %s},", operands[i], operand_data(e, i),
                         plait_emit_size(e, strides[0]), plait_emit_size(e, strides[1]),
                         plait_emit_size(e, strides[2]));
    }
    set(e, scope, "batches", q->at[0]);
    set(e, scope, "heads", q->at[1]);
    set(e, scope, "key_heads", v->at[1]);
    set(e, scope, "queries", q->at[2]);
    set(e, scope, "keys", v->at[2]);
    set(e, scope, "key_width", q->at[3]);
    set(e, scope, "value_width", v->at[3]);
    plait_scope_line(scope, "    .scale = %s,", plait_emit_real(e, node->attrs.real));
    plait_scope_line(scope, "    .causal = %" PRId64 ",", node->attrs.integer);

    /* The layout is in runtime/attention.c. */
    const plait_isa *isa = e->fusion->isa;
    int64_t panel = plait_isa_panel(isa);
    plait_size value_width = round_up(e, v->at[3], panel);
    plait_size tile = plait_size_affine(e->sizes, value_width, isa->tile_rows,
                                        (int64_t)isa->tile_rows * PLAIT_KEY_BLOCK);
    plait_size head = plait_size_mul(e->sizes, round_up(e, v->at[2], panel),
                                     plait_size_add(e->sizes, q->at[3], value_width));
    e->task.driver =
        node->args[1]->dtype == PLAIT_BF16 ? PLAIT_DRIVER_NARROW_ATTENTION : PLAIT_DRIVER_ATTENTION;
    e->task.scratch_bytes =
        plait_size_affine(e->sizes, plait_size_add(e->sizes, tile, head), sizeof(float), 0);
}

static void describe_sort(plait_emitter *e, plait_scope *scope) {
    plait_value node = e->nest->anchor, keys = node->args[0];
    plait_scope_line(scope, "const plait_sort problem = {");
    plait_scope_line(scope, "    .keys = %s,", operand_data(e, 0));
    plait_scope_line(scope, "    .key_bytes = %d,", plait_dtypes[keys->dtype].bytes);
    set(e, scope, "rows", keys->shape.at[0]);
    set(e, scope, "row_stride", operand_memory(e, 0)->strides[0]);
    set(e, scope, "length", keys->shape.at[1]);
    set(e, scope, "count", node->shape.at[1]);
    int64_t bytes = 4 * sizeof(int64_t);
    e->task.driver = PLAIT_DRIVER_SORT;
    e->task.scratch_bytes =
        plait_size_affine(e->sizes, keys->shape.at[1], bytes, bytes * PLAIT_SORT_SLACK);
}

void plait_emit_driver_call(plait_emitter *e) {
    /* A block of its own, so that what its sizes need is defined before it. */
    plait_scope *scope = plait_scope_open(e, e->top);
    plait_value node = e->nest->anchor;
    (node->op == PLAIT_OP_ATTENTION ? describe_attention
     : node->op == PLAIT_OP_SORT    ? describe_sort
                                    : describe_product)(e, scope);
    plait_scope_line(scope, "    .finish = NAME(finish),");
    plait_scope_line(scope, "};");
    plait_scope_line(scope, "((plait_driver *)call->driver)(call, &problem);");
    plait_scope_close(e, scope, "");

    /* Two multiply-adds of vectors in a cycle, and a few elements of operand 1 fetched in one. */
    plait_size arithmetic =
        plait_size_ceil_div(e->sizes, plait_primitives[node->op].cost(e->sizes, node),
                            4 * (int64_t)e->fusion->isa->lanes);
    plait_size fetching = plait_size_ceil_div(
        e->sizes, plait_shape_count(e->sizes, &node->args[node->arg_count > 1]->shape), 8);
    e->task.cycles =
        plait_size_add(e->sizes, e->task.cycles, plait_size_add(e->sizes, arithmetic, fetching));
}
