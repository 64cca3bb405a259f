/* float64 matmul, on a single-threaded BLAS under Plait's own threads. Scratch holds one block. */
#include <cblas.h>
#include <pthread.h>

#include "share.h"

/* Debian's serial OpenBLAS has no lock on its table of work buffers, and may give two threads the
 * same one. This object has a copy of its own, whose calls to the table the linker sends here. */
static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;

void *take_buffer(int place) __asm__("__real_blas_memory_alloc");
void return_buffer(void *buffer) __asm__("__real_blas_memory_free");
void *take_buffer_locked(int place) __asm__("__wrap_blas_memory_alloc");
void return_buffer_locked(void *buffer) __asm__("__wrap_blas_memory_free");

void *take_buffer_locked(int place) {
    pthread_mutex_lock(&buffer_lock);
    void *buffer = take_buffer(place);
    pthread_mutex_unlock(&buffer_lock);
    return buffer;
}

void return_buffer_locked(void *buffer) {
    pthread_mutex_lock(&buffer_lock);
    return_buffer(buffer);
    pthread_mutex_unlock(&buffer_lock);
}

static void multiply_block(const plait_call *call, const plait_product *product, const double *a,
                           const double *b, const plait_tile *tile) {
    a += tile->row * product->image_stride;
    /* BLAS refuses rows that overlap or repeat, and strides that its integers cannot hold. */
    bool regular = product->image_stride >= product->depth && product->image_stride <= INT32_MAX;
    i64 step = regular ? tile->rows : 1;
    for (i64 row = 0; row < tile->rows; row += step)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)step, (int)tile->columns,
                    (int)product->depth, 1, a + row * product->image_stride,
                    (int)max(1, regular ? product->image_stride : product->depth), b + tile->column,
                    (int)product->columns, 0, (double *)call->scratch + row * tile->stride,
                    (int)tile->stride);
    product->finish(call, tile);
}

EXPORT plait_driver plait_drive_blas;
void plait_drive_blas(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    share mine = find_share(call, product, LANES);
    plait_tile tile = {.data = call->scratch, .stride = PLAIT_BLAS_BLOCK};
    for (tile.batch = mine.batches.begin; tile.batch < mine.batches.end; tile.batch++) {
        i64 a_offset, b_offset;
        locate_batch(product, tile.batch, &a_offset, &b_offset);
        for (tile.row = mine.rows.begin; tile.row < mine.rows.end; tile.row += tile.rows) {
            tile.rows = min(PLAIT_BLAS_BLOCK, mine.rows.end - tile.row);
            for (tile.column = mine.columns.begin; tile.column < mine.columns.end;
                 tile.column += tile.columns) {
                tile.columns = min(PLAIT_BLAS_BLOCK, mine.columns.end - tile.column);
                multiply_block(call, product, (const double *)product->a + a_offset,
                               (const double *)product->b + b_offset, &tile);
            }
        }
    }
}
