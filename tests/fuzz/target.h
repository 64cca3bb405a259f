/* What each target_<name>.c defines. A target aborts, or trips a sanitizer, to report a finding. */
#ifndef PLAIT_TESTS_FUZZ_TARGET_H
#define PLAIT_TESTS_FUZZ_TARGET_H

#include "graph/base/arena.h"
#include "graph/base/file.h"

typedef struct test_seeds {
    plait_span *at;
    int32_t count;
} test_seeds;

/* The inputs that fuzzing starts from, and those that once found a fault. */
test_seeds test_fuzz_seeds(plait_arena *arena);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#endif
