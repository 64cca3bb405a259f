/* Giving values a place in memory. */
#include "kernels/fuse/nest.h"

#include <string.h>

static void place(plait_fusion *fusion, plait_memory *memory, plait_storage storage) {
    /* What is read again in this call may yet be found in the cache. */
    double bytes = plait_size_estimate(storage.bytes, fusion->symbols) * (storage.port ? 2 : 1);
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
