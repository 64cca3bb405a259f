/* The kernels that the executor's tests run. Their elements are int64. */
#ifndef PLAIT_TESTS_EXECUTOR_KERNELS_H
#define PLAIT_TESTS_EXECUTOR_KERNELS_H

#include <sched.h>
#include <stdint.h>

typedef enum test_kernel {
    /* b[1][i] = 3 * b[0][s0 - 1 - i] + 1, so each thread reads what others wrote. */
    KERNEL_MIRROR,
    /* b[1][i] = 2 * b[0][i], over a weight's length. */
    KERNEL_DOUBLE,
    /* b[2][i] = b[0][i] + b[1][i], over a weight's length. */
    KERNEL_ADD,
    /* Raises check 1 with the first negative element of b[0] that it meets, among s0. */
    KERNEL_CHECK,
    /* Each thread fills in its `sighting` in b[0]. */
    KERNEL_OBSERVE,
    /* Calls the driver as a kernel. */
    KERNEL_DELEGATE,
    KERNEL_COUNT,
} test_kernel;

enum { WEIGHT_LENGTH = 5000 };

typedef struct sighting {
    int32_t threads;
    int32_t system_id;
    cpu_set_t affinity;
    char *scratch;
} sighting;

#endif
