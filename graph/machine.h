/* The machine that a graph is planned for, as plain data. `launch/` fills it in. */
#ifndef PLAIT_GRAPH_MACHINE_H
#define PLAIT_GRAPH_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct plait_cpu {
    int32_t isa;      /* a row of the table in kernels/isa.h */
    int64_t l1_bytes; /* data cache of one core; 0 if unknown */
    int64_t l2_bytes;
    int64_t l3_bytes; /* the part that all of a rank's threads have */
} plait_cpu;

/* Rates are those of all of a rank's threads, while the other ranks work too. */
typedef struct plait_machine_rank {
    plait_cpu cpu;
    int32_t threads;
    int32_t host;         /* from 0, which is the controller's; never falls from rank to rank */
    int64_t memory_bytes; /* its share of its host's; 0 if unknown */
    double flops_per_s;   /* of a large float32 matmul */
    double memory_bytes_per_s; /* of reading what no cache holds */
    /* For people: whether each thread has a CPU of its own, and the NUMA nodes of those. */
    bool is_pinned;
    int32_t first_node, last_node;
} plait_machine_rank;

/* A message between two ranks takes the latency, plus its bytes at this rate. */
typedef struct plait_link {
    double latency_s;
    double bytes_per_s;
} plait_link;

typedef struct plait_machine {
    plait_machine_rank controller; /* the executor inside the calling process */
    const plait_machine_rank *ranks;
    int32_t rank_count; /* 0 if there are only the controller's own threads */
    plait_link within_host, between_hosts;
    /* From the controller to a rank and back: an empty call, and the rate of inputs and outputs. */
    plait_link call_within_host, call_between_hosts;
} plait_machine;

#endif
