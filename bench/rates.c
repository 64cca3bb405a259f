/* Prints the float32 operations that THREADS threads can do in a second, and the bytes that they
 * can read from memory. Each is the best of several tries. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

#ifndef THREADS
#define THREADS 1
#endif

enum { TRIES = 9, STEPS = 1 << 23, STREAMS = 4, HUGE_PAGE_BYTES = 2 << 20 };
/* Each thread's part of far more than a cache holds. */
static const size_t BYTES = ((size_t)512 / THREADS + 16) * HUGE_PAGE_BYTES;
#define UNROLL _Pragma("GCC unroll 32")

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static void *fill(void *memory) {
    madvise(memory, BYTES, MADV_HUGEPAGE);
    return memset(memory, 0, BYTES);
}

/* These two start from memory and end in it, so that the compiler keeps their work. */
static void *multiply(void *memory) {
    vector *data = memory, sums[CHAINS], factor = data[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = data[i];
    for (int step = 0; step < STEPS; step++)
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    UNROLL for (int i = 0; i < CHAINS; i++) data[i] = sums[i];
    return NULL;
}

static void *read_through(void *memory) {
    const size_t length = BYTES / sizeof(vector) / STREAMS;
    vector *data = memory, sums[STREAMS] = {0};
    for (size_t at = 0; at < length; at++)
        UNROLL for (size_t i = 0; i < STREAMS; i++) sums[i] += data[i * length + at];
    UNROLL for (int i = 0; i < STREAMS; i++) data[i] = sums[i];
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double best_seconds(void *(*work)(void *), char *memory, int tries) {
    double best = 0;
    for (int try = 0; try < tries; try++) {
        pthread_t threads[THREADS];
        double start = now();
        for (int i = 0; i < THREADS; i++)
            if (pthread_create(&threads[i], NULL, work, memory + i * BYTES) != 0)
                abort();
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        double seconds = now() - start;
        best = try == 0 || seconds < best ? seconds : best;
    }
    return best;
}

int main(void) {
    char *memory = aligned_alloc(HUGE_PAGE_BYTES, THREADS * BYTES);
    if (!memory)
        abort();
    best_seconds(fill, memory, 1);
    printf("%g %g\n",
           2.0 * LANES * CHAINS * STEPS * THREADS / best_seconds(multiply, memory, TRIES),
           (double)(THREADS * (double)BYTES) / best_seconds(read_through, memory, TRIES));
    free(memory);
    return 0;
}
