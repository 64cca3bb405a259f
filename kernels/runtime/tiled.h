/* What generated code asks of the hand-written loop nests: matmul, convolution and attention.
 * Strides count elements. */
#ifndef PLAIT_RUNTIME_TILED_H
#define PLAIT_RUNTIME_TILED_H

#include <stdint.h>

#include "abi.h"

enum {
    PLAIT_BATCH_DIMS = 10,
    PLAIT_ROW_DIMS = 3,
    /* A block is at most this many rows of the result, one panel wide. */
    PLAIT_BLOCK_ROWS = 144,
    /* Of the table of a block's windows, with room to write whole vectors. */
    PLAIT_TABLE_ROWS = PLAIT_BLOCK_ROWS + 8,
    /* Winograd's method makes square patches of outputs, from a slice of the channels at a time. */
    PLAIT_PATCH_SIDE = 4,
    PLAIT_PATCH_POINTS = 36,
    PLAIT_PATCH_SLICE = 32,
    /* A depthwise convolution makes this many neighbouring outputs at once. */
    PLAIT_STRIP_LENGTH = 8,
    PLAIT_BLAS_BLOCK = 256,
    /* Attention scores this many keys before it looks at their values. */
    PLAIT_KEY_BLOCK = 512,
};

/* A finished part of the result, which is still in the nearest cache. */
typedef struct plait_tile {
    const void *data;
    int64_t stride;
    int64_t batch;
    int64_t row, rows;
    int64_t column, columns; /* the first is a multiple of the vector length */
    /* How many rows and vectors further on a later tile is, whose memory can be fetched meanwhile.
     * It is never another thread's, which would lose that memory from its cache. */
    int64_t ahead, aside;
} plait_tile;

/* Generated: applies the fused elementwise operations to a tile, and writes it where it belongs. */
typedef void plait_finish(const plait_call *call, const plait_tile *tile);

/* One of the dimensions along which a convolution's window slides. */
typedef struct plait_slide {
    int64_t outputs, inputs, taps;
    int64_t step, padding, dilation;
    int64_t stride; /* of the input */
} plait_slide;

typedef enum plait_packing {
    PLAIT_PACKED,     /* [panel][tap][depth][column of the panel] */
    PLAIT_BY_ROWS,    /* [depth][column] */
    PLAIT_BY_COLUMNS, /* [column][depth] */
    PLAIT_CODED,      /* bytes, as [half panel][depth][column of the half] */
} plait_packing;

/* What a byte of a coded operand stands for. */
typedef enum plait_coding {
    PLAIT_PLAIN_CODES,   /* itself */
    PLAIT_SCALED_CODES,  /* (code - zero) * scale */
    PLAIT_ROUNDED_CODES, /* that, rounded to bfloat16 */
} plait_coding;

/* For each batch, a matrix of rows by columns. A row is an image and a place in it; it multiplies
 * `depth` consecutive elements of `a` at each tap. A plain matmul has one tap, and an image for
 * each row. For BLAS, `b` is [depth][column] without gaps. Where a driver multiplies pairs or
 * quads, each of those counts as an element. */
typedef struct plait_product {
    const void *a, *b;
    plait_packing packing; /* of `b`; a convolution's is packed */
    int64_t b_stride;      /* unless it is packed */
    /* Of quads: NULL, or int32 zero points as [batch][column], in whole panels. Of codes that are
     * scaled: [half panel][group][zero, then scale][column of the half], with `group` k in each. */
    const void *b_parameters;
    int64_t group;
    plait_coding coding;
    int64_t images, image_stride;
    int64_t columns, depth;
    int64_t slide_count;
    plait_slide slides[PLAIT_ROW_DIMS];
    int64_t batch_dims;
    struct {
        int64_t count, a_stride, b_stride;
    } batches[PLAIT_BATCH_DIMS];
    int64_t cache_bytes; /* the second level; at least 64 KiB */
    plait_finish *finish;
} plait_product;

/* Elements along the last dimension are consecutive. */
typedef struct plait_heads {
    const void *data; /* float32; for one driver, the keys and values are bfloat16 */
    int64_t batch_stride, head_stride, row_stride;
} plait_heads;

/* A tile's batch counts heads, across the batches. */
typedef struct plait_attention {
    plait_heads q, k, v, mask; /* the mask's data may be NULL */
    int64_t batches, heads, key_heads;
    int64_t queries, keys, key_width, value_width;
    float scale;
    int64_t causal;
    plait_finish *finish;
} plait_attention;

/* `problem` is a plait_product or a plait_attention. */
typedef void plait_driver(const plait_call *call, const void *problem);

#endif
