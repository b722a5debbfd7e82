// Masks, handlers, alternate stacks, restarts, queues, timers and faults.
#include "check.h"

#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/timerfd.h>

static volatile sig_atomic_t count;
static siginfo_t last;
static char *volatile handler_stack;
static sigjmp_buf escape;
static int fds[2];

static void note(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    last = *info;
    handler_stack = __builtin_frame_address(0);
    count++;
}

static void masks(void) {
    handle(SIGUSR1, note, 0);
    sigset_t set = mask(SIG_BLOCK, SIGUSR1), pending;
    raise(SIGUSR1);
    raise(SIGUSR1);
    CHECK(count == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    sigemptyset(&set);
    FAILS(sigsuspend(&set), EINTR);
    CHECK(count == 1 && last.si_pid == getpid());
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGUSR1));
    mask(SIG_UNBLOCK, SIGUSR1);
    FAILS(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
}

static void queues(void) {
    sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
    for (int i = 1; i <= 2; i++) CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    CHECK(sigwaitinfo(&set, &last) == SIGRTMIN && last.si_value.sival_int == 1);
    int fd = signalfd(-1, &set, SFD_NONBLOCK);
    struct signalfd_siginfo record;
    CHECK(read(fd, &record, sizeof record) == sizeof record && record.ssi_int == 2);
    FAILS(read(fd, &record, sizeof record), EAGAIN);
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}), EAGAIN);
}

static void feed(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    put(fds[1], "x");
}

static void restarts(void) {
    struct itimerval soon = {.it_value = {0, 100000}};
    CHECK(pipe(fds) == 0);
    handle(SIGALRM, feed, SA_RESTART);
    setitimer(ITIMER_REAL, &soon, NULL);
    CHECK(gives(fds[0], "x"));
    handle(SIGALRM, note, 0);
    setitimer(ITIMER_REAL, &soon, NULL);
    char byte;
    FAILS(read(fds[0], &byte, 1), EINTR);
    setitimer(ITIMER_REAL, &soon, NULL);
    struct timespec left;
    FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
    CHECK(left.tv_sec > 90 && left.tv_sec < 100);
    CHECK(alarm(50) == 0 && alarm(0) == 50);
}

// The loop makes no syscall, and its floating-point state must survive the handlers.
static void timers(void) {
    handle(SIGPROF, note, 0);
    count = 0;
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    double sum = 0;
    long steps = 0;
    for (; count < 3; steps++) sum += 0.5;
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    CHECK(sum == steps / 2.0);

    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2, .sigev_value.sival_int = 7};
    struct itimerspec often = {{0, 1000000}, {0, 1000000}};
    sigset_t set = mask(SIG_BLOCK, SIGUSR2);
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &often, NULL) == 0);
    CHECK(timerfd_settime(fd, 0, &often, NULL) == 0);
    usleep(10500);
    CHECK(sigwaitinfo(&set, &last) == SIGUSR2 && last.si_code == SI_TIMER && last.si_value.sival_int == 7);
    CHECK(timer_getoverrun(timer) >= 9 && timer_delete(timer) == 0);
    uint64_t expirations;
    CHECK(read(fd, &expirations, 8) == 8 && expirations >= 10 && read(fd, &expirations, 8) == 8);
}

static void unprotect(int signal, siginfo_t *info, void *context) {
    note(signal, info, context);
    mprotect((void *)((uintptr_t)info->si_addr & ~4095ul), 4096, PROT_READ | PROT_WRITE);
}

static void leave(int signal, siginfo_t *info, void *context) {
    note(signal, info, context);
    siglongjmp(escape, 1);
}

static int descend(volatile char *above) {
    volatile char frame[1000] = {above[0]};
    return count < 0 ? 0 : descend(frame) + frame[1];
}

static void faults(void) {
    volatile char *page = pages(1, PROT_READ, MAP_PRIVATE);
    handle(SIGSEGV, unprotect, 0);
    page[5] = 9;
    CHECK(page[5] == 9 && last.si_addr == page + 5 && last.si_code == SEGV_ACCERR);

    stack_t stack = {.ss_sp = pages(16, PROT_READ | PROT_WRITE, MAP_PRIVATE), .ss_size = 16 * 4096};
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGSEGV, leave, SA_ONSTACK);
    if (!sigsetjmp(escape, 1)) descend(page);
    CHECK(last.si_signo == SIGSEGV && (size_t)(handler_stack - (char *)stack.ss_sp) < stack.ss_size);

    handle(SIGBUS, leave, 0);
    volatile char *beyond = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (!sigsetjmp(escape, 1)) CHECK(beyond[0] == 1);
    CHECK(last.si_signo == SIGBUS && last.si_addr == beyond);
}

#ifdef __x86_64__
static void emulate(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    CHECK(signal == SIGILL && info->si_addr == (void *)machine->gregs[REG_RIP]);
    machine->gregs[REG_RIP] += 2;
    machine->gregs[REG_RBX] += 1;
    machine->fpregs->_xmm[3].element[0] *= 2;
    __asm__ volatile("vzeroall" ::: "xmm0", "xmm1", "xmm2", "xmm3");
}

static void changed_registers(void) {
    handle(SIGILL, emulate, 0);
    long number = 41;
    int lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    __asm__ volatile("vmovdqu %1, %%ymm3; ud2; vmovdqu %%ymm3, %1" : "+b"(number), "+m"(lanes)::"xmm3");
    CHECK(number == 42 && lanes[0] == 2 && lanes[7] == 8);
}
#endif

static void broken_pipe(void) {
    close(fds[0]);
    pid_t child = fork();
    if (child == 0) _exit(write(fds[1], "x", 1));
    CHECK(ending(child) == 128 + SIGPIPE);
    signal(SIGPIPE, SIG_IGN);
    FAILS(write(fds[1], "x", 1), EPIPE);
}

int main(void) {
    RUN(masks);
    RUN(queues);
    RUN(restarts);
    RUN(timers);
    RUN(faults);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) RUN(changed_registers);
#endif
    RUN(broken_pipe);
    abort();
}
