/* Memory straight from the system. No page is touched here, so each lands on the NUMA node of the
 * thread that first uses it. Functions that give memory return NULL if there is none. */
#ifndef PLAIT_EXECUTOR_PAGES_H
#define PLAIT_EXECUTOR_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* Rounds up to whole huge pages, unless most of one would be wasted. */
int64_t plait_pages_round(int64_t bytes);

/* Zeroed, and on as many huge pages as it fills. */
void *plait_pages_map(size_t bytes);
/* Zeroed now, and again in the child of each fork: for locks and for the state of threads. */
void *plait_pages_map_unforked(size_t bytes);
/* Takes NULL too. */
void plait_pages_unmap(void *pages, size_t bytes);

/* Gives out blocks that lie side by side on shared huge pages, yet go back to the system one by
 * one. It starts as all zeros. */
typedef struct plait_heap {
    char *unused;
    size_t unused_bytes;
} plait_heap;

/* Aligned for any buffer, and not zeroed. */
void *plait_heap_alloc(plait_heap *heap, size_t bytes);
void plait_heap_free(void *block, size_t bytes);
/* Gives back the memory that waits for further blocks. The heap may still be used. */
void plait_heap_trim(plait_heap *heap);

#endif
