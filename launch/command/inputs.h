/* A model's arguments, from the words of a command line. */
#ifndef PLAIT_LAUNCH_INPUTS_H
#define PLAIT_LAUNCH_INPUTS_H

#include "graph/base/arena.h"
#include "plait.h"

/* A word is `name=file.npy`, `name=7` for an integer argument, or a file for the first input that
 * has none yet. The arguments need plait_inputs_free even after a failure. */
PLAIT_MUST_CHECK plait_status plait_inputs_read(plait_arena *arena, const plait_model *model,
                                                const char *const *words, int32_t word_count,
                                                plait_arguments *arguments, plait_error *error);
void plait_inputs_free(const plait_arguments *arguments);

#endif
