#include "tests/executor/kernels.h"

#include <stdatomic.h>
#include <unistd.h>

#include "kernels/runtime/abi.h"

#define KERNEL(name)                                                                               \
    __attribute__((visibility("default"))) plait_kernel_function name;                             \
    void name(const plait_call *call)

#define FOR_SHARE(i, length)                                                                       \
    for (int64_t i = (length)*call->thread / call->threads;                                        \
         (i) < (length) * (call->thread + 1) / call->threads; (i)++)

KERNEL(mirror) {
    const uint64_t *in = call->buffers[0];
    uint64_t *out = call->buffers[1];
    FOR_SHARE(i, call->symbols[0]) {
        out[i] = 3 * in[call->symbols[0] - 1 - i] + 1;
    }
}

KERNEL(twice) {
    const int64_t *in = call->buffers[0];
    int64_t *out = call->buffers[1];
    FOR_SHARE(i, WEIGHT_LENGTH) {
        out[i] = 2 * in[i];
    }
}

KERNEL(add) {
    const int64_t *a = call->buffers[0], *b = call->buffers[1];
    int64_t *out = call->buffers[2];
    FOR_SHARE(i, WEIGHT_LENGTH) {
        out[i] = a[i] + b[i];
    }
}

KERNEL(check) {
    const int64_t *in = call->buffers[0];
    FOR_SHARE(i, call->symbols[0]) {
        if (in[i] < 0 && !atomic_exchange(&call->fault->raised, 1)) {
            call->fault->check = 1;
            call->fault->value = in[i];
        }
    }
}

KERNEL(observe) {
    sighting *seen = (sighting *)call->buffers[0] + call->thread;
    *seen = (sighting){.threads = call->threads, .system_id = gettid(), .scratch = call->scratch};
    sched_getaffinity(0, sizeof seen->affinity, &seen->affinity);
}

KERNEL(delegate) {
    ((plait_kernel_function *)call->driver)(call);
}
