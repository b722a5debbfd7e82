// Reads the counter around a known number of instructions, and makes a Valgrind client request.
#include <stdint.h>
#include <stdio.h>

static uintptr_t running_on_valgrind(void) {
  volatile uintptr_t words[6] = {0x1001};
#ifdef __aarch64__
  register uintptr_t result __asm__("x3") = 0;
  register volatile uintptr_t *arguments __asm__("x4") = words;
  __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
#else
  register uintptr_t result __asm__("r3") = 0;
  register volatile uintptr_t *arguments __asm__("r4") = words;
  __asm__ volatile("ror r12, r12, #3; ror r12, r12, #13; ror r12, r12, #29; ror r12, r12, #19; orr r10, r10, r10"
#endif
                   : "+r"(result)
                   : "r"(arguments)
                   : "memory");
  return result;
}

int main(void) {
  uint64_t before, after;
  uintptr_t frequency;
#ifdef __aarch64__
  __asm__ volatile("mrs %0, cntvct_el0; nop; nop; nop; mrs %1, cntvct_el0" : "=&r"(before), "=r"(after));
  __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(frequency));
#else
  __asm__ volatile("mrrc p15, 1, %Q0, %R0, c14; cmp r0, r0; itt eq; nopeq; mrrceq p15, 1, %Q1, %R1, c14"
                   : "=&r"(before), "=r"(after)
                   :
                   : "cc");
  __asm__ volatile("mrc p15, 0, %0, c14, c0, 0" : "=r"(frequency));
#endif
  printf("%d ticks at %lu Hz\n", (int)(after - before), (unsigned long)frequency);
  uintptr_t answers = 0;
  for (int i = 0; i < 3; i++)
    answers += running_on_valgrind();
  printf("%d answers\n", (int)answers);
}
