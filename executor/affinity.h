/* Binding threads to CPUs, and memory to NUMA nodes, as a placement says. A seat is the number of
 * one of its threads. A refusal is ignored: results are then right, and only come more slowly. */
#ifndef PLAIT_EXECUTOR_AFFINITY_H
#define PLAIT_EXECUTOR_AFFINITY_H

#include <pthread.h>
#include <sched.h>

#include "executor/placement.h"

/* A mask with room for the 8192 CPUs that Linux can be built for. */
typedef cpu_set_t plait_cpu_mask[8192 / CPU_SETSIZE];

void plait_thread_pin(pthread_t thread, int32_t cpu);
/* Pins the thread to the seat's CPU, or keeps it inside the placement's range if there is one. */
void plait_thread_seat(pthread_t thread, const plait_placement *placement, int32_t seat);

/* The seat on whose core the calling thread is, or -1. */
int32_t plait_thread_find_seat(const plait_placement *placement);
/* For a thread that is not Plait's to pin: if it has strayed from the node that holds the seat's
 * weights, moves it back. Its mask stays as it was. */
void plait_thread_return(const plait_placement *placement, int32_t seat);

/* Where the placement spans nodes, asks for each thread's equal part of an untouched block to lie
 * on that thread's node. Threads deal out the columns of a packed weight in the same way. */
void plait_memory_spread(const plait_placement *placement, void *block, int64_t bytes);

#endif
