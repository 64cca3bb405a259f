/* A library to preload, which holds back what a process sends on its sockets: often for up to a
 * millisecond, and now and then for twenty. */
#include <stdint.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

_Atomic long delays;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
ssize_t send(int file, const void *data, size_t bytes, int flags) {
    uint16_t draw;
    if (getrandom(&draw, sizeof draw, 0) > 0 && draw % 2) {
        delays++;
        usleep(draw % 200 == 1 ? 20000 : draw % 1000);
    }
    return sendto(file, data, bytes, flags, NULL, 0);
}
