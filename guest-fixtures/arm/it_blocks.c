// Runs generated Thumb code full of IT blocks over pages that keep faulting, and prints what it computed.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

enum { PAGE = 4096, PAGES = 64 };

// Works on six registers, which it loads from and stores to `registers`.
void generated(uint32_t registers[6], char *pages);

static volatile unsigned faults;
static volatile uint32_t states;

static void on_fault(int signal, siginfo_t *info, void *context) {
  (void)signal;
  faults++;
  states = states * 33 + (((ucontext_t *)context)->uc_mcontext.arm_cpsr & 0xf600fc20);
  mprotect((void *)((uintptr_t)info->si_addr & -PAGE), PAGE, PROT_READ | PROT_WRITE);
}

int main(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
  uint32_t *pages = mmap(NULL, PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint32_t registers[6] = {1, 22, 333, 4444, 55555, 666666}, digest = 0;
  for (int round = 0; round < 30; round++) {
    // Every third round nothing faults, but the first access to each page still misses the emulator's TLB.
    mprotect(pages, PAGES * PAGE, round % 3 == 1 ? PROT_READ : PROT_NONE);
    if (round % 3 == 2)
      mprotect(pages, PAGES * PAGE, PROT_READ | PROT_WRITE);
    registers[round % 6] += 0x9e3779b9 * round;
    generated(registers, (char *)pages);
    for (int i = 0; i < 6; i++)
      digest = digest * 31 + registers[i];
  }
  mprotect(pages, PAGES * PAGE, PROT_READ);
  for (int i = 0; i < PAGES * PAGE / 4; i++)
    digest = digest * 31 + pages[i];
  printf("digest %08x, states %08x, %u faults\n", digest, states, faults);
  return faults < 500;
}
