/* The machine that a graph is planned for, as plain data. `launch/` fills it in. */
#ifndef PLAIT_GRAPH_MACHINE_H
#define PLAIT_GRAPH_MACHINE_H

#include <stdint.h>

typedef struct plait_cpu {
    int32_t isa;      /* a row of the table in kernels/isa.h */
    int64_t l1_bytes; /* data cache of one core; 0 if unknown */
    int64_t l2_bytes;
    int64_t l3_bytes; /* the part that all of a rank's threads have */
} plait_cpu;

typedef struct plait_machine_rank {
    plait_cpu cpu;
    int32_t threads;
} plait_machine_rank;

typedef struct plait_machine {
    plait_machine_rank controller; /* the executor inside the calling process */
    const plait_machine_rank *ranks;
    int32_t rank_count; /* 0 if there are only the controller's own threads */
} plait_machine;

#endif
