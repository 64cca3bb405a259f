/* A thread that answers the roll in launch/job/log.h while its rank is starting. */
#ifndef PLAIT_LAUNCH_BEACON_H
#define PLAIT_LAUNCH_BEACON_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

/* It is off if it is all zeros, and must stay where it is while it is on. */
typedef struct plait_beacon {
    bool is_on;
    int32_t rank; /* mpirun's number */
    const char *host;
    pthread_t thread;
    sem_t done;
} plait_beacon;

/* Without a thread it stays off, which only makes a failed start harder to explain. */
void plait_beacon_start(plait_beacon *beacon, int32_t rank, const char *host);
void plait_beacon_stop(plait_beacon *beacon);

#endif
