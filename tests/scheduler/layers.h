/* Graphs to split, and ways to look at their plans. */
#ifndef PLAIT_TESTS_LAYERS_H
#define PLAIT_TESTS_LAYERS_H

#include "tests/harness/harness.h"

enum { HEAD_WIDTH = 16, WIDTH = 6 * HEAD_WIDTH, HIDDEN = 4 * WIDTH };

/* A case in the arena of the fixture, with a tolerance for sums in any order. */
test_case start(void **state, int32_t rank_count, plait_strategy strategy);

int32_t count_steps(const plait_program *program, plait_step_kind kind);
/* The bytes of weights that a rank is sent. */
int64_t count_weight_bytes(test_case *c, const plait_program *program);

/* These take [batch, length, width]. */
plait_value linear(test_case *c, plait_value x, int64_t outputs);
plait_value perceptron(test_case *c, plait_value x, int32_t layers);
/* With one matmul for queries, keys and values. */
plait_value transformer_block(test_case *c, plait_value x);

/* Fills the case's graph, and plans it for its ranks. Seeds go through each strategy in turn, and
 * through meshes that may leave ranks idle. Some ranks may be slow. */
plait_plan *plan_random_graph(test_case *c, long seed);

#endif
