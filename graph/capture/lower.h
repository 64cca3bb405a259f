/* From a capture to primitives: all of it, or the segments between the ops that Plait lacks. */
#ifndef PLAIT_GRAPH_LOWER_H
#define PLAIT_GRAPH_LOWER_H

#include "graph/capture/capture.h"

/* The graph shares the capture's arena and sizes. An op that Plait lacks gives PLAIT_UNSUPPORTED,
 * and the message names the op and its source line. */
PLAIT_MUST_CHECK plait_status plait_capture_lower(const plait_capture *capture, plait_graph **graph,
                                                  plait_error *error);

/* Fills in `segments`, which has room for each node: -1 for a node that Plait lacks, else the
 * number of its segment. Segments are runs of nodes, numbered from 0. The caller captures each as a
 * graph of its own. If `strict`, a node that Plait lacks fails as in plait_capture_lower. */
PLAIT_MUST_CHECK plait_status plait_capture_split(const plait_capture *capture, bool strict,
                                                  int32_t *segments, plait_error *error);

#endif
