/* Valid captures, and changes to them that keep the encoding whole. */
#ifndef PLAIT_TESTS_FUZZ_MUTANTS_H
#define PLAIT_TESTS_FUZZ_MUTANTS_H

#include "tests/fuzz/target.h"

/* The captures of a file in this folder, which has one on each line. */
test_seeds test_read_graphs(plait_arena *arena, const char *name);

/* The capture with a few of its arguments, sizes, layouts, types or ops changed. Data that is not
 * msgpack comes back as it is. */
plait_span test_mutate(plait_arena *arena, plait_span capture, uint64_t seed);

#endif
