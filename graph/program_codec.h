/* A rank program as msgpack, for the way from the controller to a rank. Objects travel apart from
 * it, by key. */
#ifndef PLAIT_GRAPH_PROGRAM_CODEC_H
#define PLAIT_GRAPH_PROGRAM_CODEC_H

#include "graph/base/file.h"
#include "graph/program.h"

/* The bytes live in `arena`. */
plait_span plait_program_encode(plait_arena *arena, const plait_program *program);

/* Checks every index, and makes a program that lives in `arena` and does not refer to `encoded`.
 * The path of each object is NULL, for the caller to fill in. A piece's `port` is only known not
 * to be negative, and the `counts` of an all-gather not to be empty. */
PLAIT_MUST_CHECK plait_status plait_program_decode(plait_arena *arena, plait_span encoded,
                                                   plait_program *program, plait_error *error);

#endif
