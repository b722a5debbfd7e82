/* A little of everything that has a name: static, exported and inlined functions, and a call through the PLT. */
#include <stdio.h>
#include <stdlib.h>

#include "mixing.h"

static __attribute__((noinline)) unsigned hidden_loop(unsigned rounds) {
  unsigned hash = 1;
  for (unsigned i = 0; i < rounds; i++)
    hash = mix(hash, i); /* the hot line */
  return hash;
}

__attribute__((noinline)) unsigned exported(unsigned rounds) {
  return hidden_loop(rounds) + (unsigned)rand();
}

int main(int argc, char **argv) {
  (void)argv;
  printf("%u\n", exported(20000u * (unsigned)argc));
  return 0;
}
