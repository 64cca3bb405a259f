#include "scheduler/frame.h"

#include "graph/base/integer.h"

plait_slots plait_find_slots(const plait_split *split, plait_arena *arena) {
    const plait_axes *axes = split->axes;
    plait_slots slots = {0};
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        bool *is_listed = PLAIT_NEW(arena, bool, axes->kind_count);
        for (int32_t id = 0; split->cuts[level] && id < axes->graph->node_count; id++) {
            const plait_axis *axis = split->cuts[level][id].axis;
            if (axis && !is_listed[axis->kind]) {
                is_listed[axis->kind] = true;
                PLAIT_PUSH(arena, slots.at, slots.count, {level, axis->kind});
            }
        }
    }
    return slots;
}

static int32_t count_micro_batches(const plait_frame *frame, plait_slot slot) {
    return slot.level == PLAIT_LEVEL_DATA ? frame->split->grid.mesh.micro_batches : 1;
}

static plait_stretch deal(const plait_frame *frame, plait_slot slot, int32_t micro_batch) {
    const plait_split *split = frame->split;
    plait_sizes *sizes = split->axes->graph->sizes;
    plait_stretch own = plait_deal(sizes, &split->grid, slot.level, split->axes->kinds[slot.kind],
                                   frame->seat.at[slot.level]);
    int32_t count = count_micro_batches(frame, slot);
    if (count == 1)
        return own;
    plait_stretch part = plait_deal_evenly(sizes, own.length, micro_batch, count);
    return (plait_stretch){plait_size_add(sizes, own.start, part.start), part.length};
}

/* Where all shares are equal, a start counts whole shares. It is then seen to fall between the
 * blocks of a packed weight, which can be cut before it is unpacked. */
static int64_t find_start_unit(const plait_frame *frame, plait_slot slot) {
    const plait_grid *grid = &frame->split->grid;
    plait_size units = frame->split->axes->kinds[slot.kind];
    int32_t batches = count_micro_batches(frame, slot);
    return plait_deals_equally(grid, slot.level, units, batches)
               ? units->constant / grid->mesh.ways[slot.level] / batches
               : 1;
}

/* A size of 0 or 1 hides what it costs at any other. */
static int64_t make_typical(int64_t size) {
    return size >= 0 && size < 2 ? 2 : size;
}

static plait_stretch name_share(const plait_frame *frame, plait_slot slot, int32_t symbol) {
    plait_sizes *sizes = frame->split->axes->graph->sizes;
    plait_size units = frame->split->axes->kinds[slot.kind], length = deal(frame, slot, 0).length;
    int32_t count = count_micro_batches(frame, slot);
    int64_t unit = find_start_unit(frame, slot), highest = units->high;
    frame->is_fixed[symbol] = plait_size_is_const(units) && count == 1;
    if (plait_size_is_const(units) && deal(frame, slot, count - 1).length == length) {
        highest = (highest - length->constant) / unit;
    } else {
        frame->typical[symbol + 1] =
            make_typical((int64_t)plait_size_estimate(length, frame->typical));
        length = plait_size_symbol(sizes, symbol + 1, 0, units->high);
    }
    plait_size start = plait_size_symbol(sizes, symbol, 0, highest);
    return (plait_stretch){plait_size_affine(sizes, start, highest ? unit : 0, 0), length};
}

plait_frame plait_frame_make(const plait_split *split, plait_slots slots, int32_t rank,
                             plait_arena *arena) {
    int32_t given = split->axes->graph->symbol_count, count = given + 2 * slots.count;
    plait_frame frame = {.split = split,
                         .slots = slots,
                         .seat = plait_mesh_seat(&split->grid.mesh, rank),
                         .shares = PLAIT_NEW(arena, plait_stretch, slots.count),
                         .symbol_count = count,
                         .is_fixed = PLAIT_NEW(arena, bool, count),
                         .typical = PLAIT_NEW(arena, int64_t, count)};
    for (int32_t i = 0; i < given; i++)
        frame.typical[i] = make_typical(split->request->symbols[i]);
    for (int32_t i = 0; i < slots.count; i++)
        frame.shares[i] = name_share(&frame, slots.at[i], given + 2 * i);
    return frame;
}

plait_stretch plait_frame_share(const plait_frame *frame, const plait_axis *axis,
                                plait_size extent) {
    plait_sizes *sizes = frame->split->axes->graph->sizes;
    int32_t i = 0;
    while (frame->slots.at[i].level != axis->level || frame->slots.at[i].kind != axis->kind)
        i++;
    plait_size unit = plait_size_div(sizes, extent, axis->units);
    return (plait_stretch){plait_size_mul(sizes, frame->shares[i].start, unit),
                           plait_size_mul(sizes, frame->shares[i].length, unit)};
}

plait_size *plait_frame_define(const plait_frame *frame, int32_t micro_batch, plait_arena *arena) {
    plait_sizes *sizes = frame->split->axes->graph->sizes;
    plait_size *values = PLAIT_NEW(arena, plait_size, 2 * frame->slots.count), *next = values;
    for (int32_t i = 0; i < frame->slots.count; i++) {
        plait_slot slot = frame->slots.at[i];
        plait_stretch share = deal(frame, slot, micro_batch);
        *next++ = plait_size_div(sizes, share.start,
                                 plait_size_const(sizes, find_start_unit(frame, slot)));
        *next++ = share.length;
    }
    return values;
}
