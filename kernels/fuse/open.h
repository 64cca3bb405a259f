/* Opening the nests that store a value. A new nest has its loops, and a demand for its body. */
#ifndef PLAIT_KERNELS_OPEN_H
#define PLAIT_KERNELS_OPEN_H

#include "kernels/fuse/expand.h"

/* Whether the node cannot be computed into memory that is given to it. */
bool plait_has_own_memory(plait_value node);

/* A value is computed straight into the first output that it is, and copied to any other. */
void plait_open_outputs(plait_expansion *expansion);
/* After those of every later node. */
void plait_open_nests(plait_expansion *expansion, plait_value node);

#endif
