// Loads on the kernel rather than the CPU: `kernel syscalls|switches|threads COUNT`.
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MEETINGS = 1000 };

static long count;
static atomic_int turn;
static pthread_barrier_t barrier;

// Each switch is a wake and a wait.
static void *take_turns(void *side) {
    int own = (intptr_t)side;
    for (long i = 0; i < count / 2; i++) {
        while (turn != own) syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, !own, NULL);
        turn = !own;
        syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
    }
    return NULL;
}

static void *meet(void *unused) {
    for (int i = 0; i < MEETINGS; i++) pthread_barrier_wait(&barrier);
    return unused;
}

static void in_threads(long threads, void *(*body)(void *)) {
    pthread_t *started = calloc(threads, sizeof *started);
    for (intptr_t i = 0; i < threads; i++) {
        if (pthread_create(&started[i], NULL, body, (void *)i) != 0) exit(1);
    }
    for (long i = 0; i < threads; i++) pthread_join(started[i], NULL);
}

int main(int argument_count, char **arguments) {
    if (argument_count != 3) return 2;
    count = atol(arguments[2]);
    if (strcmp(arguments[1], "syscalls") == 0) {
        struct timespec now;
        for (long i = 0; i < count; i++) syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    } else if (strcmp(arguments[1], "switches") == 0) {
        in_threads(2, take_turns);
    } else {
        pthread_barrier_init(&barrier, NULL, count);
        in_threads(count, meet);
    }
    puts("done");
}
