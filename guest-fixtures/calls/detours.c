/* detours NAME: leaves the usual order of calls and returns. Each `work` is called a known number of times
   from one known stack. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile unsigned sink;

APART void work(void) {
    for (unsigned i = 0; i < 50; i++) sink += i;
}

#define WORKER(name) \
    APART void name(void) { work(), sink++; }
WORKER(in_handler) WORKER(after_signal) WORKER(after_escape) WORKER(in_red) WORKER(in_blue)
WORKER(between_turns) WORKER(in_thread) WORKER(in_child)

static sigjmp_buf escape;

APART void handler(int number) {
    in_handler();
    if (number == SIGSEGV) siglongjmp(escape, 1);
    sink++;
}

APART void crash(int *nowhere) { *nowhere = 1; }

APART void signals(void) {
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    for (volatile int i = 0; i < 5; i++) {
        raise(SIGUSR1);
        after_signal();
        if (!sigsetjmp(escape, 1)) crash(NULL);
        after_escape();
    }
}

static ucontext_t contexts[3];

APART void pass(int from, int to) { swapcontext(&contexts[from], &contexts[to]), sink++; }

APART void red(void) {
    for (;;) in_red(), pass(1, 2);
}

APART void blue(void) {
    for (;;) in_blue(), pass(2, 0);
}

APART void coroutines(void) {
    for (volatile int i = 1; i <= 2; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = malloc(1 << 14), .ss_size = 1 << 14};
        makecontext(&contexts[i], i == 1 ? red : blue, 0);
    }
    for (int i = 0; i < 7; i++) pass(0, 1), between_turns();
}

APART void *thread(void *unused) {
    in_thread();
    return unused;
}

APART void threads(void) {
    pthread_t ids[3];
    for (int i = 0; i < 3; i++) pthread_create(&ids[i], NULL, thread, NULL);
    for (int i = 0; i < 3; i++) pthread_join(ids[i], NULL);
}

APART void children(void) {
    if (fork() == 0) in_child(), _exit(0);
    wait(NULL);
    sink++;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "signals")) signals();
    if (!strcmp(argv[1], "coroutines")) coroutines();
    if (!strcmp(argv[1], "threads")) threads();
    if (!strcmp(argv[1], "children")) children();
    printf("%u\n", sink);
    return 0;
}
