/* Giving values a place in memory. */
#include "kernels/fuse/nest.h"

#include <string.h>

static void place(plait_fusion *fusion, plait_memory *memory, plait_storage storage) {
    /* What is read again in this call may yet be found in the cache. */
    double bytes = plait_size_estimate(storage.bytes, fusion->symbols) *
                   (storage.port && storage.port->value->op != PLAIT_OP_SCATTER ? 2 : 1);
    memory->streams = fusion->cpu->l3_bytes > 0 && bytes >= (double)fusion->cpu->l3_bytes;
    memory->placed = true;
    memory->storage = fusion->tasks.storage_count;
    memory->offset = plait_size_const(fusion->sizes, 0);
    PLAIT_PUSH(fusion->arena, fusion->tasks.storages, fusion->tasks.storage_count, storage);
}

void plait_memory_place_port(plait_fusion *fusion, plait_memory *memory, const plait_port *port) {
    place(fusion, memory, (plait_storage){port, plait_port_bytes(fusion->sizes, port)});
    memcpy(memory->strides, port->strides, sizeof memory->strides);
}

void plait_memory_place(plait_fusion *fusion, plait_memory *memory, plait_value value,
                        const int32_t *order) {
    plait_size count = plait_shape_count(fusion->sizes, &value->shape);
    plait_size bytes = plait_size_affine(fusion->sizes, count, plait_dtypes[value->dtype].bytes, 0);
    place(fusion, memory, (plait_storage){NULL, bytes});
    plait_shape_strides(fusion->sizes, &value->shape, order, memory->strides);
}

void plait_memory_place_carry(plait_fusion *fusion, plait_memory *memory, plait_value carry) {
    plait_sizes *sizes = fusion->sizes;
    plait_memory_place(fusion, memory, carry, NULL);
    plait_size *bytes = &fusion->tasks.storages[memory->storage].bytes;
    *bytes =
        plait_size_mul(sizes, *bytes, plait_size_affine(sizes, carry->loop->attrs.start, 1, 1));
    memory->offset = plait_size_mul(sizes, fusion->trip, plait_shape_count(sizes, &carry->shape));
}

plait_size plait_memory_address(plait_sizes *sizes, const plait_memory *memory,
                                const plait_index *index, int32_t dims) {
    plait_size address = memory->offset;
    for (int32_t d = 0; d < dims; d++)
        address =
            plait_size_add(sizes, address, plait_size_mul(sizes, index->at[d], memory->strides[d]));
    return address;
}

/* The place in `view` of an element of `base`, which it comes from. */
static plait_index follow(plait_sizes *sizes, plait_value view, plait_value base,
                          const plait_index *index) {
    if (view == base)
        return *index;
    plait_index before = follow(sizes, view->args[0], base, index);
    return plait_view_result(sizes, view, &before);
}

bool plait_memory_place_behind_views(plait_fusion *fusion, const plait_port *port) {
    plait_sizes *sizes = fusion->sizes;
    plait_value base = port->value;
    while ((base->op == PLAIT_OP_RESHAPE || base->op == PLAIT_OP_PERMUTE) &&
           fusion->users[base->id].count + fusion->users[base->id].is_output == 1)
        base = base->args[0];
    if ((base->op != PLAIT_OP_SCATTER && base->op != PLAIT_OP_CONCAT) ||
        fusion->users[base->id].is_output || fusion->memories[base->id].placed ||
        plait_size_is(plait_shape_count(sizes, &base->shape), 0))
        return false;
    plait_size zero = plait_size_const(sizes, 0);
    plait_memory given = {.offset = zero}, found = given;
    memcpy(given.strides, port->strides, sizeof given.strides);
    plait_index index = {0};
    for (int32_t d = 0; d < base->shape.dims; d++)
        index.at[d] = plait_size_variable(sizes, d, base->shape.at[d]);
    plait_index there = follow(sizes, port->value, base, &index);
    plait_size address = plait_memory_address(sizes, &given, &there, port->shape.dims);
    for (int32_t d = 0; d < base->shape.dims; d++) {
        plait_size next = plait_size_affine(sizes, index.at[d], 1, 1);
        bool varies = !plait_size_is_const(index.at[d]);
        found.strides[d] = plait_size_sub(
            sizes, plait_size_substitute(sizes, address, &index.at[d], &next, varies), address);
        if (plait_size_variables(found.strides[d]))
            return false;
    }
    plait_memory_place_port(fusion, &fusion->memories[base->id], port);
    memcpy(fusion->memories[base->id].strides, found.strides, sizeof found.strides);
    return true;
}
