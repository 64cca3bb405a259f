#include "launch/job/door.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "graph/base/status.h"

enum { KNOCK_INTERVAL_MS = 10 };

/* One byte, and room for a file beside it. */
typedef struct parcel {
    struct msghdr header;
    struct iovec part;
    char byte;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} parcel;

static void prepare(parcel *made) {
    *made = (parcel){.header = {.msg_iov = &made->part,
                                .msg_iovlen = 1,
                                .msg_control = made->control,
                                .msg_controllen = sizeof made->control},
                     .part = {&made->byte, 1}};
}

/* Job folders have short paths, so the name fits. */
static struct sockaddr_un address_in(const char *folder) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/door", folder);
    return address;
}

static plait_status fail_and_close(int *socket, const char *doing, plait_error *error) {
    const char *cause = errno == EADDRINUSE ? "another runtime has taken them" : strerror(errno);
    if (*socket >= 0)
        close(*socket);
    *socket = -1;
    return plait_fail(error, PLAIT_SYSTEM, "cannot %s: %s", doing, cause);
}

plait_status plait_door_open(const char *folder, int *door, plait_error *error) {
    struct sockaddr_un address = address_in(folder);
    *door = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*door < 0 || bind(*door, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(*door, SOMAXCONN) != 0)
        return fail_and_close(door, "listen for the ranks", error);
    return PLAIT_OK;
}

plait_status plait_door_admit(int door, int file, int32_t *rank, int *connection,
                              plait_error *error) {
    parcel gift;
    prepare(&gift);
    struct cmsghdr *rights = (struct cmsghdr *)gift.control;
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &file, sizeof file);
    errno = ECONNRESET; /* what a short read means */
    *connection = (int)TEMP_FAILURE_RETRY(accept4(door, NULL, NULL, SOCK_CLOEXEC));
    if (*connection < 0 ||
        TEMP_FAILURE_RETRY(recv(*connection, rank, sizeof *rank, 0)) != sizeof *rank ||
        sendmsg(*connection, &gift.header, MSG_NOSIGNAL) != 1)
        return fail_and_close(connection, "let a rank in", error);
    return PLAIT_OK;
}

static bool reach(int connection, const char *folder) {
    struct sockaddr_un address = address_in(folder);
    while (connect(connection, (struct sockaddr *)&address, sizeof address) != 0) {
        if (access(folder, F_OK) != 0)
            return false;
        poll(NULL, 0, KNOCK_INTERVAL_MS);
    }
    return true;
}

bool plait_door_knock(const char *folder, int32_t rank, int *connection, int *file) {
    parcel gift;
    prepare(&gift);
    *connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*connection < 0)
        return false;
    if (!reach(*connection, folder) || send(*connection, &rank, sizeof rank, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(*connection, &gift.header, MSG_CMSG_CLOEXEC)) != 1 ||
        gift.header.msg_controllen < CMSG_LEN(sizeof *file)) {
        close(*connection);
        return false;
    }
    memcpy(file, CMSG_DATA((struct cmsghdr *)gift.control), sizeof *file);
    return true;
}
