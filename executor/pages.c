#include "executor/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/base/integer.h"
#include "graph/program.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    REGION_BYTES = 64 << 20,
    /* Rounding a block of this many pages up to whole ones wastes an eighth at most. */
    FEWEST_BLOCK_PAGES = 8,
};

static size_t round_up(size_t bytes, size_t unit) {
    return (size_t)plait_round_up((int64_t)bytes, (int64_t)unit);
}

static size_t whole_pages(size_t bytes) {
    return round_up(bytes, (size_t)getpagesize());
}

static char *map(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void plait_pages_unmap(void *pages, size_t bytes) {
    if (pages && bytes)
        munmap(pages, bytes);
}

int64_t plait_pages_round(int64_t bytes) {
    return bytes < HUGE_PAGE_BYTES / 4 ? bytes : plait_round_up(bytes, HUGE_PAGE_BYTES);
}

void *plait_pages_map(size_t bytes) {
    if (bytes < HUGE_PAGE_BYTES)
        return map(bytes);
    bytes = whole_pages(bytes);
    char *padded = map(bytes + HUGE_PAGE_BYTES);
    if (!padded)
        return NULL;
    size_t before = -(uintptr_t)padded % HUGE_PAGE_BYTES;
    plait_pages_unmap(padded, before);
    plait_pages_unmap(padded + before + bytes, HUGE_PAGE_BYTES - before);
    (void)madvise(padded + before, bytes, MADV_HUGEPAGE);
    return padded + before;
}

void *plait_pages_map_unforked(size_t bytes) {
    char *pages = map(bytes);
    if (!pages || madvise(pages, bytes, MADV_WIPEONFORK) == 0)
        return pages;
    plait_pages_unmap(pages, bytes);
    return NULL;
}

static bool is_small(size_t bytes) {
    return bytes < FEWEST_BLOCK_PAGES * (size_t)getpagesize();
}

void *plait_heap_alloc(plait_heap *heap, size_t bytes) {
    if (is_small(bytes))
        return aligned_alloc(PLAIT_BUFFER_ALIGNMENT,
                             round_up(bytes ? bytes : 1, PLAIT_BUFFER_ALIGNMENT));
    bytes = whole_pages(bytes);
    if (bytes > heap->unused_bytes) {
        plait_heap_trim(heap);
        size_t region_bytes = round_up(bytes, REGION_BYTES);
        heap->unused = plait_pages_map(region_bytes);
        if (!heap->unused)
            return NULL;
        heap->unused_bytes = region_bytes;
    }
    char *block = heap->unused;
    heap->unused += bytes;
    heap->unused_bytes -= bytes;
    return block;
}

void plait_heap_free(void *block, size_t bytes) {
    if (is_small(bytes))
        free(block);
    else
        plait_pages_unmap(block, bytes);
}

void plait_heap_trim(plait_heap *heap) {
    plait_pages_unmap(heap->unused, heap->unused_bytes);
    *heap = (plait_heap){0};
}
