/* How the executor calls a kernel. Generated code includes this too. */
#ifndef PLAIT_KERNELS_ABI_H
#define PLAIT_KERNELS_ABI_H

#include <stdint.h>

/* The first check that failed in a run. Threads share it, and the one that raises it fills it in.
 * The run goes on to its end: kernels stay inside their buffers whatever the data. */
typedef struct plait_fault {
    _Atomic int32_t raised;
    int32_t check;
    int64_t value;
} plait_fault;

/* Each of `threads` threads calls the kernel once, and does its own share. A kernel is right for
 * any number of threads, never waits for another thread, and needs no alignment of its buffers
 * beyond that of an element. */
typedef struct plait_call {
    void *const *buffers; /* in the step's order */
    const int64_t *symbols;
    void *scratch; /* this thread's own, aligned to 64 bytes */
    void (*driver)(void);
    plait_fault *fault;
    int32_t thread;
    int32_t threads;
    int64_t trip;           /* of the loop that the kernel is in */
    const int64_t *numbers; /* the kernel's own, where several share one function */
} plait_call;

typedef void plait_kernel_function(const plait_call *call);

#endif
