/* One builder for each primitive, which says what it computes.
 *
 * Nothing broadcasts or promotes by itself. A builder that is given a NULL value, or operands that
 * do not fit, fails the graph and returns NULL, so calls can nest and be checked once.
 * float16 and bfloat16 are storage types: cast them to float32 before any arithmetic, sum or
 * product, and back after. Only views, gather and `where` take them as they are. */
#ifndef PLAIT_GRAPH_BUILD_H
#define PLAIT_GRAPH_BUILD_H

#include "graph/ir/graph.h"

/* 0-d constants, converted to `dtype` as a cast would. */
plait_value plait_build_real(plait_graph *graph, plait_dtype dtype, double value);
plait_value plait_build_integer(plait_graph *graph, plait_dtype dtype, int64_t value);
/* The 0-d value that leaves a fold with `function` as it is. */
plait_value plait_build_identity(plait_graph *graph, plait_function function, plait_dtype dtype);
/* A size as a 0-d int64. */
plait_value plait_build_size(plait_graph *graph, plait_size size);
/* The int64 vector 0, 1, ..., length - 1. */
plait_value plait_build_iota(plait_graph *graph, plait_size length);

/* Elementwise functions of operands with one shape and one type. */
plait_value plait_build_unary(plait_graph *graph, plait_function function, plait_value x);
plait_value plait_build_binary(plait_graph *graph, plait_function function, plait_value a,
                               plait_value b);
plait_value plait_build_where(plait_graph *graph, plait_value condition, plait_value yes,
                              plait_value no);
plait_value plait_build_cast(plait_graph *graph, plait_value x, plait_dtype dtype);
/* The same bits, as another type of the same width. Neither type is bool. */
plait_value plait_build_bitcast(plait_graph *graph, plait_value x, plait_dtype dtype);

/* The same elements, in row-major order, under another shape. */
plait_value plait_build_reshape(plait_graph *graph, plait_value x, const plait_shape *shape);
/* Dimension d of the result is dimension order[d] of x. */
plait_value plait_build_permute(plait_graph *graph, plait_value x, const int32_t *order);
/* The permutation that takes one dimension to another place. */
plait_value plait_build_move(plait_graph *graph, plait_value x, int32_t from, int32_t to);
/* Repeats dimensions of size 1, and adds missing ones in front, as NumPy does. */
plait_value plait_build_broadcast(plait_graph *graph, plait_value x, const plait_shape *shape);
/* Elements start, start + step, ... of one dimension. The step may be negative. */
plait_value plait_build_slice(plait_graph *graph, plait_value x, int32_t dim, plait_size start,
                              plait_size length, int64_t step);
/* result[.., i, .., j] = x[.., i * step + j * dilation, ..], for i < count at `dim` and for
 * j < length in a new last dimension. */
plait_value plait_build_window(plait_graph *graph, plait_value x, int32_t dim, plait_size count,
                               plait_size length, int64_t step, int64_t dilation);
/* Adds copies of the 0-d `fill` on both sides of one dimension. Neither count is negative. */
plait_value plait_build_pad(plait_graph *graph, plait_value x, int32_t dim, plait_size before,
                            plait_size after, plait_value fill);
plait_value plait_build_concat(plait_graph *graph, const plait_value *parts, int32_t count,
                               int32_t dim);

/* Reads `data` at computed places. The int64 `indices` all have the shape of the result. Along
 * dimension d, `data` is read at the result's own position in dimension from[d], which is as long;
 * or, if from[d] is -1, at the next of `indices`. An index outside the dimension reads nothing and
 * gives zero, so a lowering adds a check. An index that is integer arithmetic on iotas and sizes
 * costs no more than a view. */
plait_value plait_build_gather(plait_graph *graph, plait_value data, const int32_t *from,
                               const plait_value *indices, int32_t index_count);
/* The reverse: `data`, with each element of `updates` folded in at the place that a gather would
 * read it from, in row-major order. The function is ADD, MUL, MAX, MIN, or LAST to overwrite.
 * The indices have the shape of `updates`, whose dimension from[d] may be shorter than d of `data`.
 * An update with an index outside its dimension is dropped. Threads share the dimensions in
 * `from`. */
plait_value plait_build_scatter(plait_graph *graph, plait_function function, plait_value data,
                                plait_value updates, const int32_t *from,
                                const plait_value *indices, int32_t index_count);

/* Folds the dimensions whose bits are set in `reduced`, and keeps them with size 1. The function
 * is ADD, MUL, MAX or MIN. Folding nothing gives its identity. */
plait_value plait_build_reduce(plait_graph *graph, plait_function function, plait_value x,
                               uint32_t reduced);
/* The running fold along `dim`, the element itself included. It may also be LOGADDEXP. */
plait_value plait_build_scan(plait_graph *graph, plait_function function, plait_value x,
                             int32_t dim);
/* The int64 positions of the first `count` elements along the last dimension, in sorted order.
 * Equal elements keep their order, and NaN is the greatest. */
plait_value plait_build_sort(plait_graph *graph, plait_value x, plait_size count, bool descending);

/* A loop. Its body is every value that depends on its step or on one of its carries; nothing
 * outside may use those, and loops do not nest. Read row `step` of a sequence with a gather.
 *
 * The step is a 0-d int64, which counts from 0 to trips - 1. */
plait_value plait_build_step(plait_graph *graph, plait_size trips);
/* `initial` on the first trip, and later what the trip before left for it. */
plait_value plait_build_carry(plait_graph *graph, plait_value step, plait_value initial);
/* Ends the loop: each trip leaves nexts[i] for carries[i]. Gives histories[i] the shape
 * [trips + 1, carry's shape...], with the initial value first. */
void plait_build_loop(plait_graph *graph, const plait_value *carries, const plait_value *nexts,
                      int32_t count, plait_value *histories);

/* [batch..., M, K] times [batch..., K, N], with equal batch shapes. It takes integers too. */
plait_value plait_build_matmul(plait_graph *graph, plait_value a, plait_value b);
/* [N, C, spatial...] with [O, C / groups, taps...], in 1 to 3 dimensions, padded with zeros. */
plait_value plait_build_conv(plait_graph *graph, plait_value x, plait_value weight,
                             const plait_conv_geometry *geometry);
/* softmax(q k^T * scale + mask) v, in float32. q is [B, H, L, E], k is [B, G, S, E] and v is
 * [B, G, S, F], where G divides H. `mask` is NULL or [B, H, L, S]. If `causal`, query i sees keys
 * 0 to i. A query whose every score is -inf gives zeros. */
plait_value plait_build_attention(plait_graph *graph, plait_value q, plait_value k, plait_value v,
                                  plait_value mask, double scale, bool causal);

/* Makes the call fail if any element of the bool `ok` is false. The error gives the message, which
 * is borrowed, and the matching element of the int64 `shown`. */
void plait_build_check(plait_graph *graph, plait_value ok, plait_value shown, const char *message);

/* The rest are made by passes, never by a lowering. */

/* x itself, in row-major memory. If `loose`, memory that already holds x will do, at any strides
 * that keep the last dimension consecutive. */
plait_value plait_build_store(plait_graph *graph, plait_value x, bool loose);
/* The elementwise fold of x over the ranks along one `level` of a mesh. Collectives are never
 * merged or dropped, so that ranks agree on their sequence. */
plait_value plait_build_all_reduce(plait_graph *graph, int32_t level, plait_function function,
                                   plait_value x);
/* Their x, joined along dimension 0 to `length`, which was dealt out in `units` parts. */
plait_value plait_build_all_gather(plait_graph *graph, int32_t level, plait_value x,
                                   plait_size length, plait_size units);

#endif
