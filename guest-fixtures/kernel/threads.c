// Threads that spin, fight over locks, time out and die.
#include "check.h"

#include <semaphore.h>
#include <stdatomic.h>

static atomic_int turn;
static pthread_mutex_t lock;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static volatile long total;
static __thread int own;

static void *take_turns(void *parity) {
    for (int next = (intptr_t)parity; next < 10; next += 2) {
        while (turn != next) {
        }
        turn = next + 1;
    }
    return NULL;
}

static void spinning(void) {
    pthread_t other = start(take_turns, (void *)1);
    take_turns(0);
    join(other);
    CHECK(turn == 10);
}

static void *add(void *unused) {
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 20000; i++) {
        CHECK(pthread_mutex_lock(&lock) == 0);
        total++;
        own++;
        CHECK(pthread_mutex_unlock(&lock) == 0);
    }
    CHECK(own == 20000);
    return unused;
}

static void fight(int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&lock, &attributes) == 0);
    pthread_barrier_init(&barrier, NULL, 4);
    total = 0;
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(add, NULL);
    for (int i = 0; i < 4; i++) join(threads[i]);
    CHECK(total == 80000);
}

static void mutexes(void) {
    fight(PTHREAD_PRIO_INHERIT);
    fight(PTHREAD_PRIO_NONE);
}

static void *await_zero(void *unused) {
    pthread_mutex_lock(&lock);
    while (total != 0) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

static void conditions(void) {
    pthread_t threads[50];
    for (int i = 0; i < 50; i++) threads[i] = start(await_zero, NULL);
    int64_t deadline = nanos(CLOCK_REALTIME) + 20000000;
    struct timespec until = {deadline / 1000000000, deadline % 1000000000};
    pthread_mutex_lock(&lock);
    CHECK(pthread_cond_timedwait(&changed, &lock, &until) == ETIMEDOUT && nanos(CLOCK_REALTIME) >= deadline);
    total = 0;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < 50; i++) join(threads[i]);
}

static void *die_holding(void *mutex) {
    pthread_mutex_lock(mutex);
    usleep(10000);
    return NULL;
}

static void robust_mutex(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&lock, &attributes) == 0);
    join(start(die_holding, &lock));
    CHECK(pthread_mutex_lock(&lock) == EOWNERDEAD);
}

static void *wait_forever(void *semaphore) {
    sem_wait(semaphore);
    return NULL;
}

static void cancellation(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    pthread_t thread = start(wait_forever, &never);
    usleep(1000);
    pthread_cancel(thread);
    CHECK(join(thread) == PTHREAD_CANCELED);
}

static void *outlive(void *first) {
    join((pthread_t)first);
    puts("outlived the first thread");
    exit(3);
}

int main(void) {
    RUN(spinning);
    RUN(mutexes);
    RUN(conditions);
    RUN(robust_mutex);
    RUN(cancellation);
    start(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}
