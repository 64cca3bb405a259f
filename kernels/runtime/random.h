/* Counter-based random bits: Threefry-2x32 with 20 rounds (Salmon et al., 2011). */
#ifndef PLAIT_RUNTIME_RANDOM_H
#define PLAIT_RUNTIME_RANDOM_H

#include "vector.h"

INLINE vi64 random_i64(vi64 key, vi64 counter) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    vu32 keys[3] = {CONVERT(u32, key), CONVERT(u32, key >> 32)};
    keys[2] = keys[0] ^ keys[1] ^ 0x1bd11bda;
    vu32 low = CONVERT(u32, counter) + keys[0], high = CONVERT(u32, counter >> 32) + keys[1];
    UNROLL for (u32 group = 1; group <= 5; group++) {
        UNROLL for (u32 round = 4 * group - 4; round < 4 * group; round++) {
            int bits = rotations[round % 8];
            low += high;
            high = (high << bits | high >> (32 - bits)) ^ low;
        }
        low += keys[group % 3];
        high += keys[(group + 1) % 3] + group;
    }
    return CONVERT(i64, high) << 32 | CONVERT(i64, low);
}

#endif
