/* The kinds of CPU that kernels are built for. */
#ifndef PLAIT_KERNELS_ISA_H
#define PLAIT_KERNELS_ISA_H

#include <stdbool.h>
#include <stdint.h>

typedef struct plait_isa {
    const char *name;
    const char *const *flags; /* for the C compiler; ends with NULL */
    int32_t lanes;            /* float32 elements in a vector */
    int32_t tile_rows;        /* the register tile of matmul and convolution */
    int32_t tile_vectors;
    bool has_pairs; /* it can multiply pairs of bfloat16 into float32 sums */
} plait_isa;

/* The columns of a register tile, and so the width that operands are packed to. */
static inline int64_t plait_isa_panel(const plait_isa *isa) {
    return (int64_t)isa->lanes * isa->tile_vectors;
}

/* The kinds of this architecture, from the best down. A CPU runs its own row and all after it. */
extern const plait_isa plait_isas[];
extern const int32_t plait_isa_count;
extern const char plait_isa_names[]; /* as a message lists them */

/* The row with this name, in any case, or -1. */
int32_t plait_isa_find(const char *name);

/* The best row for the CPU that this runs on. */
int32_t plait_isa_detect(void);

#endif
