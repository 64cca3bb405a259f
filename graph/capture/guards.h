/* Checks a call against what was captured, and finds the values of the symbols.
 *
 * Strides are never checked: a tensor that is not laid out as its port is gets copied. No check
 * allocates or writes to the guards. A failure is PLAIT_INVALID, and names the input and value. */
#ifndef PLAIT_GRAPH_GUARDS_H
#define PLAIT_GRAPH_GUARDS_H

#include "graph/capture/capture.h"

typedef struct plait_guards plait_guards;

/* `graph` is the lowered capture. The guards live in the capture's arena. Fails if a call would
 * leave some symbol without a value. */
PLAIT_MUST_CHECK plait_status plait_guards_create(const plait_capture *capture,
                                                  const plait_graph *graph,
                                                  const plait_guards **guards, plait_error *error);

/* `inputs` are the sources whose role is PLAIT_ROLE_INPUT, in order; their data is not looked at.
 * Fills in `symbols`, which has room for the capture's symbol_count. */
PLAIT_MUST_CHECK plait_status plait_guards_bind(const plait_guards *guards,
                                                const plait_tensor *inputs, int32_t input_count,
                                                const int64_t *scalars, int32_t scalar_count,
                                                int64_t *symbols, plait_error *error);
/* The same for the sizes that the graph was captured with, which a damaged file may contradict. */
PLAIT_MUST_CHECK plait_status plait_guards_bind_example(const plait_guards *guards,
                                                        int64_t *symbols, plait_error *error);

/* Holds every tensor of the graph to the limit on elements. Needed once for the same symbols. */
PLAIT_MUST_CHECK plait_status plait_guards_check_limit(const plait_guards *guards,
                                                       const int64_t *symbols, plait_error *error);

/* Puts before the message where each symbol of `size`, or with NULL every symbol, got its value. */
void plait_guards_name_values(const plait_guards *guards, plait_size size, const int64_t *symbols,
                              plait_error *error);

/* Checks the type and shape of any tensor. `symbols` may be NULL for a weight or state. */
PLAIT_MUST_CHECK plait_status plait_port_check(const plait_port *port, const int64_t *symbols,
                                               const plait_tensor *tensor, plait_error *error);

/* Fills in the type, shape and strides that a port has under `symbols`, and the bytes that they
 * span. Leaves `data` alone. Fails if the sizes overflow. */
PLAIT_MUST_CHECK plait_status plait_port_describe(const plait_port *port, const int64_t *symbols,
                                                  plait_tensor *tensor, int64_t *bytes,
                                                  plait_error *error);

#endif
