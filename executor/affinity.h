/* Pinning threads. */
#ifndef PLAIT_EXECUTOR_AFFINITY_H
#define PLAIT_EXECUTOR_AFFINITY_H

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

/* A mask with room for the 8192 CPUs that Linux can be built for. */
typedef cpu_set_t plait_cpu_mask[8192 / CPU_SETSIZE];

/* A refusal is ignored: the thread is then right, only less steady. */
static inline void plait_thread_pin(pthread_t thread, int32_t cpu) {
    plait_cpu_mask mask = {0};
    CPU_SET_S((size_t)cpu, sizeof mask, mask);
    (void)pthread_setaffinity_np(thread, sizeof mask, mask);
}

#endif
