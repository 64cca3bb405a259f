/* Vector types, and all that depends on the instruction set.
 *
 * The files of this folder are compiled when a graph is, for the CPU that will run it. The compiler
 * is given LANES, TILE_ROWS and TILE_VECTORS from the table in kernels/isa.c.
 *
 * A vector of any element type has LANES elements. A bool in a vector is 32 bits, all set or none.
 */
#ifndef PLAIT_RUNTIME_VECTOR_H
#define PLAIT_RUNTIME_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline, unused))
#define EXPORT __attribute__((visibility("default")))
#define UNROLL _Pragma("GCC unroll 16")

#define VECTOR_TYPE(name, scalar, element)                                                         \
    typedef scalar name;                                                                           \
    typedef element v##name __attribute__((vector_size(LANES * sizeof(element))))
VECTOR_TYPE(b8, uint8_t, int32_t);
VECTOR_TYPE(u8, uint8_t, uint8_t);
VECTOR_TYPE(i8, int8_t, int8_t);
VECTOR_TYPE(i16, int16_t, int16_t);
VECTOR_TYPE(i32, int32_t, int32_t);
VECTOR_TYPE(u32, uint32_t, uint32_t);
VECTOR_TYPE(i64, int64_t, int64_t);
typedef uint64_t u64;
VECTOR_TYPE(f16, int16_t, int16_t);
VECTOR_TYPE(bf16, int16_t, int16_t);
VECTOR_TYPE(f32, float, float);
VECTOR_TYPE(f64, double, double);

typedef char vchar __attribute__((vector_size(LANES)));

/* One register's worth of a 64-bit vector. */
typedef int64_t half_i64 __attribute__((vector_size(LANES * 4)));
typedef double half_f64 __attribute__((vector_size(LANES * 4)));

typedef union {
    vi64 whole;
    half_i64 half[2];
} halves_i64;

typedef union {
    vf64 whole;
    half_f64 half[2];
} halves_f64;

#define CONVERT(type, x) __builtin_convertvector(x, v##type)

/* LANE_LIST(f) is f(0), f(1), and so on. SLEEF names its functions by their lanes. */
#if LANES == 16
#define LANE_LIST(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#define SLEEF_F32(name, accuracy) Sleef_##name##f16##accuracy
#define SLEEF_F64(name, accuracy) Sleef_##name##d8##accuracy
#elif LANES == 8
#define LANE_LIST(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define SLEEF_F32(name, accuracy) Sleef_##name##f8##accuracy
#define SLEEF_F64(name, accuracy) Sleef_##name##d4##accuracy
#else
#define LANE_LIST(f) f(0), f(1), f(2), f(3)
#define SLEEF_F32(name, accuracy) Sleef_##name##f4##accuracy
#define SLEEF_F64(name, accuracy) Sleef_##name##d2##accuracy
#endif

#define LANE_ITSELF(lane) lane
#define LANE_NUMBERS ((vi32){LANE_LIST(LANE_ITSELF)})
#define WIDE_LANE_NUMBERS ((vi64){LANE_LIST(LANE_ITSELF)})

/* Lane i of the result is lane f(i) of a followed by b. */
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, LANE_LIST(f))
#else
#define ORDER_IF(a, T, f, otherwise)                                                               \
    __builtin_choose_expr(sizeof(a) == sizeof(v##T), (v##T){LANE_LIST(f)}, otherwise)
#define SHUFFLE(a, b, f)                                                                           \
    __builtin_shuffle(                                                                             \
        a, b, ORDER_IF(a, i64, f, ORDER_IF(a, i32, f, ORDER_IF(a, i16, f, (vi8){LANE_LIST(f)}))))
#endif

INLINE i64 min(i64 a, i64 b) {
    return a < b ? a : b;
}

INLINE i64 max(i64 a, i64 b) {
    return a > b ? a : b;
}

/* A divisor is zero only in the index of an empty tensor, which nothing reads. */
INLINE i64 floor_div(i64 a, i64 b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

INLINE i64 ceil_div(i64 a, i64 b) {
    return (a + b - 1) / b;
}

/* Where part `part` of `parts` begins, when `count` things are dealt out evenly. */
INLINE i64 share_start(i64 count, i64 part, i64 parts) {
    return part == 0 ? 0 : part == parts ? count : ceil_div(count * part, parts);
}

/* a * b + c, rounded once where the CPU can. */
INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
#if defined(__AVX512F__)
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, 4);
#elif defined(__FMA__)
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(__aarch64__)
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    return a * b + c;
#endif
}

/* x held to a limit that is not NaN. A NaN in x stays. */
INLINE vf32 at_least(vf32 limit, vf32 x) {
#if defined(__AVX2__)
    __asm__("vmaxps %2, %1, %0" : "=v"(x) : "v"(limit), "v"(x));
    return x;
#else
    vi32 below = x < limit;
    return (vf32)((below & (vi32)limit) | (~below & (vi32)x));
#endif
}

INLINE vf32 at_most(vf32 limit, vf32 x) {
#if defined(__AVX2__)
    __asm__("vminps %2, %1, %0" : "=v"(x) : "v"(limit), "v"(x));
    return x;
#else
    return -at_least(-limit, -x);
#endif
}

/* The greater of a and b, or a NaN if either is one. A fold waits for only one instruction. */
#if defined(__AVX512F__)
#define EXTREME_32(name, instruction, limit)                                                       \
    INLINE vf32 name(vf32 a, vf32 b) {                                                             \
        uint16_t ordered;                                                                          \
        __asm__("vcmpordps %1, %1, %0" : "=Yk"(ordered) : "v"(b));                                 \
        __asm__(instruction " %1, %0, %0%{%2%}" : "+v"(b) : "v"(a), "Yk"(ordered));                \
        return b;                                                                                  \
    }
#else
#define EXTREME_32(name, instruction, limit)                                                       \
    INLINE vf32 name(vf32 a, vf32 b) {                                                             \
        return (vf32)((vi32)limit(b, a) | (b != b));                                               \
    }
#endif
EXTREME_32(max_f32, "vmaxps", at_least)
EXTREME_32(min_f32, "vminps", at_most)

/* A bit for each lane that is true. */
INLINE u32 lane_bits(vb8 x) {
#if defined(__AVX512F__)
    return __builtin_ia32_cvtd2mask512(x);
#elif defined(__AVX2__)
    return __builtin_ia32_movmskps256((vf32)x);
#else
    vi32 bits = x & (vi32){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

#if defined(__AVX512F__)
/* The lanes of x that the low bits of `lanes` name. */
INLINE vf32 pick_lanes(vf32 x, vi32 lanes) {
    __asm__("vpermps %2, %1, %0" : "=v"(x) : "v"(lanes), "vm"(x));
    return x;
}

INLINE uint16_t lane_mask(i64 first, i64 end) {
    uint16_t mask =
        (uint16_t)__builtin_ia32_bzhi_si(0xffffU << min(first, LANES), (u32)max(end, 0));
    /* If gcc knows which lanes are used, it drops the mask of a load and reads all the others too.
     */
    if (__builtin_constant_p(mask) && mask != 0 && mask != 0xffff)
        __asm__("" : "+r"(mask));
    return mask;
}
#endif

/* Lanes first to end - 1 are from[first] to from[end - 1], and the rest zero. Nothing else is read.
 * 0 <= first, and end <= LANES. */
INLINE vf32 load_lanes_32(const void *from, i64 first, i64 end) {
#if defined(__AVX512F__)
    return __builtin_ia32_loadups512_mask(from, (vf32){0}, lane_mask(first, end));
#elif defined(__AVX2__)
    vi32 mask = (LANE_NUMBERS >= (i32)min(first, LANES)) & (LANE_NUMBERS < (i32)max(end, 0));
    return __builtin_ia32_maskloadps256(from, mask);
#else
    vf32 x = {0};
    for (i64 lane = first; lane < end; lane++)
        __builtin_memcpy((char *)&x + 4 * lane, (const char *)from + 4 * lane, 4);
    return x;
#endif
}

/* Writes the first `count` lanes. */
INLINE void store_lanes_32(void *to, vf32 x, i64 count) {
#if defined(__AVX512F__)
    __builtin_ia32_storeups512_mask(to, x, (uint16_t)__builtin_ia32_bzhi_si(0xffff, (u32)count));
#else
    if (count == LANES)
        __builtin_memcpy(to, &x, sizeof x);
    else
        for (i64 lane = 0; lane < count; lane++)
            __builtin_memcpy((char *)to + 4 * lane, (char *)&x + 4 * lane, 4);
#endif
}

/* Writes a whole vector, past the caches if it is aligned. A kernel that does so ends with a fence.
 */
INLINE void stream_32(void *to, vf32 x) {
#if defined(__AVX2__)
    if ((uintptr_t)to % sizeof x == 0) {
        __asm__("vmovntps %1, %0" : "=m"(*(vf32 *)to) : "v"(x));
        return;
    }
#endif
    __builtin_memcpy(to, &x, sizeof x);
}

INLINE void end_streams(void) {
#if defined(__AVX2__)
    __asm__ volatile("sfence" ::: "memory");
#endif
}

/* Lane i of the vector, which starts as zeros, becomes from[places[i]] if it is wanted. */
INLINE void gather_lanes(void *vector, const void *from, vi64 places, vb8 wanted, i64 bytes) {
    u32 bits = lane_bits(wanted);
#if defined(__AVX512F__)
    typedef long long half_places __attribute__((vector_size(64)));
    typedef float quarter __attribute__((vector_size(32)));
    halves_i64 at = {places};
    if (bytes == 4) {
        quarter low =
            __builtin_ia32_gatherdiv16sf((quarter){0}, from, (half_places)at.half[0], (u8)bits, 4);
        quarter high = __builtin_ia32_gatherdiv16sf((quarter){0}, from, (half_places)at.half[1],
                                                    (u8)(bits >> 8), 4);
        __asm__("vinsertf32x8 $1, %2, %g1, %0" : "=v"(*(vf32 *)vector) : "v"(low), "v"(high));
        return;
    }
#endif
    UNROLL for (i64 lane = 0; lane < LANES; lane++) if (bits >> lane & 1) __builtin_memcpy(
        (char *)vector + lane * bytes, (const char *)from + places[lane] * bytes, bytes);
}

/* Partial loads and stores of elements of 1 or 2 bytes. The vector starts as zeros. */
INLINE void read_narrow_lanes(void *vector, const void *from, i64 first, i64 end, i64 bytes) {
#if defined(__AVX512F__)
    if (bytes == 1)
        *(vchar *)vector =
            __builtin_ia32_loaddquqi128_mask(from, (vchar){0}, lane_mask(first, end));
    else
        *(vi16 *)vector = __builtin_ia32_loaddquhi256_mask(from, (vi16){0}, lane_mask(first, end));
#else
    if (first == 0 && end == LANES)
        __builtin_memcpy(vector, from, LANES * bytes);
    else if (first < end)
        __builtin_memcpy((char *)vector + first * bytes, (const char *)from + first * bytes,
                         (end - first) * bytes);
#endif
}

INLINE void write_narrow_lanes(void *to, const void *vector, i64 count, i64 bytes) {
#if defined(__AVX512F__)
    if (bytes == 1)
        __builtin_ia32_storedquqi128_mask(to, *(const vchar *)vector, lane_mask(0, count));
    else
        __builtin_ia32_storedquhi256_mask(to, *(const vi16 *)vector, lane_mask(0, count));
#else
    if (count == LANES)
        __builtin_memcpy(to, vector, LANES * bytes);
    else
        __builtin_memcpy(to, vector, count * bytes);
#endif
}

#endif
