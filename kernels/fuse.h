/* Turns a graph into a list of tasks: kernels as C text, and collectives. */
#ifndef PLAIT_KERNELS_FUSE_H
#define PLAIT_KERNELS_FUSE_H

#include "graph/ir/graph.h"
#include "graph/machine.h"
#include "kernels/library.h"

/* Memory that tasks read and write. */
typedef struct plait_storage {
    const plait_port *port; /* a source or an output, or NULL for a temporary */
    plait_size bytes;
} plait_storage;

typedef struct plait_task {
    plait_value node;   /* what the task is named after, or its collective */
    const char *source; /* NULL for a collective; equal kernels have equal text */
    plait_driver_kind driver;
    int32_t *storages; /* in the order of the kernel's buffers */
    int32_t storage_count;
    int32_t *written; /* those among them that it writes */
    int32_t written_count;
    bool updates; /* it changes what earlier tasks wrote there */
    /* The first task of a loop has the number of tasks that are repeated, and how often. */
    int32_t loop_tasks;
    plait_size trips;
    plait_size cycles; /* roughly, on one core; 0 if threads cannot share it */
    plait_size scratch_bytes;
} plait_task;

typedef struct plait_tasks {
    plait_task *tasks; /* each after those that write what it reads */
    int32_t task_count;
    plait_storage *storages;
    int32_t storage_count;
} plait_tasks;

/* The graph has been through plait_kernels_select. The tasks are tuned for the given values of the
 * symbols, and right for all. A check reports its place among the graph's effects. */
plait_tasks plait_kernels_fuse(const plait_graph *graph, const plait_cpu *cpu,
                               const int64_t *symbols, plait_arena *arena);

#endif
