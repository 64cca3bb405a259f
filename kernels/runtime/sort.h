/* What generated code asks of the sort. */
#ifndef PLAIT_RUNTIME_SORT_H
#define PLAIT_RUNTIME_SORT_H

#include "tiled.h"

/* The scratch is four lists of int64, each this much longer than a row. */
enum { PLAIT_SORT_SLACK = 16 };

/* For each row of signed keys, the places of the `count` least, in order. Each row is a tile. */
typedef struct plait_sort {
    const void *keys;
    int64_t key_bytes; /* 4 or 8 */
    int64_t rows, row_stride, length, count;
    plait_finish *finish;
} plait_sort;

#endif
