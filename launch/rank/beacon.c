#include "launch/rank/beacon.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "launch/job/log.h"

enum { INTERVAL_NS = 250000000, SECOND_NS = 1000000000 };

static void say(const plait_beacon *beacon, const char *state) {
    (void)dprintf(STDOUT_FILENO, PLAIT_ROLL_MARK "%d %s %s\n", beacon->rank, beacon->host, state);
}

static void *shine(void *argument) {
    plait_beacon *beacon = argument;
    for (;;) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec += (next.tv_nsec + INTERVAL_NS) / SECOND_NS;
        next.tv_nsec = (next.tv_nsec + INTERVAL_NS) % SECOND_NS;
        if (sem_timedwait(&beacon->done, &next) == 0)
            return NULL;
        say(beacon, PLAIT_ROLL_STARTING);
    }
}

void plait_beacon_start(plait_beacon *beacon, int32_t rank, const char *host) {
    *beacon = (plait_beacon){.rank = rank, .host = host};
    sem_init(&beacon->done, 0, 0);
    beacon->is_on = pthread_create(&beacon->thread, NULL, shine, beacon) == 0;
    if (beacon->is_on)
        say(beacon, PLAIT_ROLL_STARTING);
}

void plait_beacon_stop(plait_beacon *beacon) {
    if (!beacon->is_on)
        return;
    sem_post(&beacon->done);
    pthread_join(beacon->thread, NULL);
    beacon->is_on = false;
    say(beacon, PLAIT_ROLL_STARTED);
}
