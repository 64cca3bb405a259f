/* A stable sort of each row: by counting in a short row, by insertion where few keys are wanted,
 * and otherwise by radix. */
#include "sort.h"

#include "arithmetic.h"

enum { LONGEST_COUNTED = 64, MOST_INSERTED = 64, WIDEST_DIGIT = 11 };

typedef struct list {
    i64 *keys, *places;
} list;

typedef struct row {
    const void *keys;
    bool is_wide;
    i64 length;
} row;

INLINE i64 key_at(const row *from, i64 at) {
    return from->is_wide ? ((const i64 *)from->keys)[at] : ((const i32 *)from->keys)[at];
}

/* Which of the keys from `at` on are less than `limit`. Lanes past the row's end mean nothing. */
INLINE vb8 find_less(const row *from, i64 at, i64 limit) {
    i64 count = min(LANES, from->length - at);
    return from->is_wide
               ? lt_i64(load_lanes_i64((const i64 *)from->keys + at, 0, count), splat_i64(limit))
               : load_lanes_i32((const i32 *)from->keys + at, 0, count) < (i32)limit;
}

/* The first place from `at` on whose key is less than `limit`, or the row's length. */
INLINE i64 find_next_less(const row *from, i64 at, i64 limit) {
    for (; at < from->length; at += LANES) {
        u32 less = lane_bits(find_less(from, at, limit));
        if (less)
            return min(at + __builtin_ctz(less), from->length);
    }
    return from->length;
}

/* A key's place in the order is the number of keys that go before it. */
INLINE void sort_by_counting(const row *from, i64 *places) {
    for (i64 at = 0; at < from->length; at += LANES) {
        i64 count = min(LANES, from->length - at);
        vi64 wide =
            from->is_wide ? load_lanes_i64((const i64 *)from->keys + at, 0, count) : (vi64){0};
        vi32 narrow =
            from->is_wide ? (vi32){0} : load_lanes_i32((const i32 *)from->keys + at, 0, count);
        vi32 before = {0}, own = LANE_NUMBERS + (i32)at;
        for (i32 other = 0; other < from->length; other++) {
            i64 key = key_at(from, other);
            vb8 less = from->is_wide ? lt_i64(splat_i64(key), wide) : (i32)key < narrow;
            vb8 equal = from->is_wide ? eq_i64(splat_i64(key), wide) : (i32)key == narrow;
            before -= less | (equal & (other < own));
        }
        for (i64 lane = 0; lane < count; lane++)
            places[before[lane]] = at + lane;
    }
}

INLINE void select_by_insertion(const row *from, i64 count, list best) {
    for (i64 at = 0; at < from->length;) {
        i64 key = key_at(from, at), slot = min(at, count - 1);
        for (; slot > 0 && key < best.keys[slot - 1]; slot--) {
            best.keys[slot] = best.keys[slot - 1];
            best.places[slot] = best.places[slot - 1];
        }
        best.keys[slot] = key;
        best.places[slot] = at++;
        at = at < count ? at : find_next_less(from, at, best.keys[count - 1]);
    }
}

/* Sorts lists[0], with lists[1] to spare; the two may change places. Only the digits in which the
 * keys differ take a pass. */
static void sort_by_radix(list lists[2], i64 length) {
    i64 least = INT64_MAX, greatest = INT64_MIN;
    for (i64 i = 0; i < length; i++) {
        least = min(least, lists[0].keys[i]);
        greatest = max(greatest, lists[0].keys[i]);
    }
    if (least >= greatest)
        return;
    i64 bits = 64 - __builtin_clzll((u64)greatest - (u64)least);
    i64 width = ceil_div(bits, ceil_div(bits, length > 4096 ? WIDEST_DIGIT : 8));
    u64 mask = ((u64)1 << width) - 1;
    for (i64 shift = 0; shift < bits; shift += width) {
        list from = lists[0], to = lists[1];
        i64 starts[1 << WIDEST_DIGIT];
        __builtin_memset(starts, 0, (mask + 1) * sizeof *starts);
        for (i64 i = 0; i < length; i++)
            starts[((u64)from.keys[i] - (u64)least) >> shift & mask]++;
        for (i64 digit = 0, total = 0; digit <= (i64)mask; digit++) {
            total += starts[digit];
            starts[digit] = total - starts[digit];
        }
        for (i64 i = 0; i < length; i++) {
            i64 slot = starts[((u64)from.keys[i] - (u64)least) >> shift & mask]++;
            to.keys[slot] = from.keys[i];
            to.places[slot] = from.places[i];
        }
        lists[0] = to;
        lists[1] = from;
    }
}

/* Whenever the list is full, the best `count` stay, and later keys must beat the last of those. */
INLINE void select_by_radix(const row *from, i64 count, list lists[2]) {
    i64 room = min(from->length, 4 * count), held = 0, at = 0;
    for (; at < room; at++) {
        lists[0].keys[held] = key_at(from, at);
        lists[0].places[held++] = at;
    }
    sort_by_radix(lists, held);
    while (at < from->length) {
        i64 limit = lists[0].keys[count - 1];
        for (held = count; held < room && (at = find_next_less(from, at, limit)) < from->length;) {
            lists[0].keys[held] = key_at(from, at);
            lists[0].places[held++] = at++;
        }
        sort_by_radix(lists, held);
    }
}

INLINE void sort_row(row from, i64 count, list lists[2]) {
    if (from.length <= LONGEST_COUNTED)
        sort_by_counting(&from, lists[0].places);
    else if (count <= MOST_INSERTED)
        select_by_insertion(&from, count, lists[0]);
    else
        select_by_radix(&from, count, lists);
}

EXPORT plait_driver plait_drive_sort;
void plait_drive_sort(const plait_call *call, const void *described) {
    const plait_sort *problem = described;
    i64 *scratch = call->scratch, room = problem->length + PLAIT_SORT_SLACK;
    list lists[2] = {{scratch, scratch + room}, {scratch + 2 * room, scratch + 3 * room}};
    plait_tile done = {.rows = 1, .columns = problem->count};
    i64 end = problem->count ? share_start(problem->rows, call->thread + 1, call->threads) : 0;
    for (done.row = share_start(problem->rows, call->thread, call->threads); done.row < end;
         done.row++) {
        const char *keys =
            (const char *)problem->keys + done.row * problem->row_stride * problem->key_bytes;
        if (problem->key_bytes == 8)
            sort_row((row){keys, true, problem->length}, problem->count, lists);
        else
            sort_row((row){keys, false, problem->length}, problem->count, lists);
        done.data = lists[0].places;
        problem->finish(call, &done);
    }
}
