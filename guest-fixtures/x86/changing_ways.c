/* Two threads in hot code that then goes other ways than it used to. The first line is what they compute, and
   the second is a hash of where their slices ended. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define APART __attribute__((noinline, noclone))

enum { ROUNDS = 24000, PHASE = 6000 };

typedef unsigned (*Step)(unsigned);

static __thread sigjmp_buf escape;
static volatile unsigned interleaving;

static void on_fault(int signal) { siglongjmp(escape, signal); }

static APART unsigned tripled(unsigned value) { return value * 3 + 1; }

static APART unsigned halved(unsigned value) { return value & 64 ? value / 2 : tripled(value) ^ 5; }

static APART unsigned read_through(const volatile unsigned *place, unsigned value) {
    if (value % 4099 == 0) siglongjmp(escape, 1);
    return *place + value;
}

static APART unsigned nested(Step step, const volatile unsigned *place, unsigned value) {
    return step(read_through(place, value)) + 1;
}

/* lea CONSTANT(%rdi),%eax; ret */
static void generate(unsigned char *code, unsigned char constant) {
    memcpy(code, (unsigned char[]){0x8d, 0x47, constant, 0xc3}, 4);
}

static void *work(void *argument) {
    unsigned char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const Step steps[] = {tripled, (Step)code, (Step)code, halved};
    volatile unsigned value = *(unsigned *)argument, round = 0, seven = 7;
    sigsetjmp(escape, 0);
    while (round < ROUNDS) {
        unsigned now = round++;
        if (now % PHASE == 0) generate(code, now / PHASE);
        /* The page is written and the code is not. */
        if (now % 1500 == 0) code[100] = 1;
        value = nested(steps[now / PHASE], now % 997 == 996 ? 0 : &seven, value + now);
        interleaving = interleaving * 31 + now;
    }
    *(unsigned *)argument = value;
    return 0;
}

int main(void) {
    unsigned values[] = {1, 2};
    pthread_t other;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_NODEFER}, 0);
    pthread_create(&other, 0, work, &values[0]);
    work(&values[1]);
    pthread_join(other, 0);
    printf("%u %u\n%u\n", values[0], values[1], interleaving);
}
