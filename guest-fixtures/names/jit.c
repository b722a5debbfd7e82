/* A JIT that follows the script in its argument, a letter a step, and always uses the same address.
 *
 *   a b  generate the function `alpha` or `beta`     A B  write its line to the perf map
 *   1-9  call the function with that many thousand   F S  write it to the jitdump, with and without lines
 *   M    move the code, and tell the jitdump         T    write half a jitdump record
 *   w    write a line that covers everything         j    write junk to the map
 *   e    write a line that covers `main`             d    from now on, use memory that is mapped twice
 *   f    fork, and go on in the child                h    hold lines back until the end, as a buffer would
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* For n rounds alpha runs 2n + 1 instructions and beta 3n + 1. They end in the same `ret`. */
static const unsigned char alpha[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static const unsigned char beta[] = {0x90, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static unsigned char *code, *writable;
static FILE *map, *dump;

static FILE *perf_map(void) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  return map ? map : (map = fopen(path, "w"));
}

static void put(uint64_t value, size_t size) { fwrite(&value, size, 1, dump); }

static void start_record(uint32_t kind, size_t size) {
  if (!dump) {
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    const uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, (uint32_t)getpid()};
    fwrite(header, sizeof header, 1, dump);
  }
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  put(kind, 4), put(16 + size, 4), put((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec, 8);
}

/* The jitdump stays in its buffer until the end, as V8's does. */
static void dump_load(const char *name, int with_lines) {
  if (with_lines) {
    start_record(2, 16 + 2 * (16 + sizeof "toy.src"));
    put((uintptr_t)code, 8), put(2, 8);
    put((uintptr_t)code, 8), put(7, 8), fwrite("toy.src", sizeof "toy.src", 1, dump);
    put((uintptr_t)code + 5, 8), put(9, 8), fwrite("toy.src", sizeof "toy.src", 1, dump);
  }
  start_record(0, 40 + strlen(name) + 1 + sizeof alpha);
  put(0, 8), put((uintptr_t)code, 8), put((uintptr_t)code, 8), put(sizeof alpha, 8), put(0, 8);
  fwrite(name, strlen(name) + 1, 1, dump);
  fwrite(code, sizeof alpha, 1, dump);
}

static void move_code(void) {
  memcpy(writable + 64, code, sizeof alpha);
  start_record(1, 48);
  put(0, 8), put((uintptr_t)code + 64, 8), put((uintptr_t)code, 8), put((uintptr_t)code + 64, 8);
  put(sizeof alpha, 8), put(0, 8);
  code += 64, writable += 64;
}

int main(int argc, char **argv) {
  code = writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const char *name = "";
  int holds_back = 0, memory;
  for (const char *step = argv[argc - 1]; *step; step++) {
    switch (*step) {
    case 'a': memcpy(writable, alpha, sizeof alpha), name = "alpha"; break;
    case 'b': memcpy(writable, beta, sizeof beta), name = "beta"; break;
    case 'A': fprintf(perf_map(), "%lx 6 alpha\n", (uintptr_t)code); break;
    case 'B': fprintf(perf_map(), "%p 0x6 beta\n", (void *)code); break;
    case 'F': dump_load(name, 1); break;
    case 'S': dump_load(name, 0); break;
    case 'M': move_code(); break;
    case 'T': start_record(0, 100); break;
    case 'w': fprintf(perf_map(), "7 7fffffff0000 x\n"); break;
    case 'j': fprintf(perf_map(), "\xff\xfe junk\n12\n"); break;
    case 'e': fprintf(perf_map(), "%lx 20 usurper\n", (uintptr_t)main); break;
    case 'h': holds_back = 1; break;
    case 'f':
      if (fork()) return wait(NULL) < 0;
      break;
    case 'd':
      memory = memfd_create("code", 0);
      if (ftruncate(memory, 4096)) return 1;
      writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
      code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0);
      break;
    default: ((void (*)(long))code)((*step - '0') * 1000L);
    }
    if (map && !holds_back) fflush(map);
  }
  return 0;
}
