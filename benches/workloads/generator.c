// Keeps generating, running and freeing x86_64 code: `generator remap|overwrite FUNCTIONS`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, ARENA = 1 << 20, LONGEST = 128, ADDITIONS = 12, ITERATIONS = 100 };

typedef uint32_t (*Function)(uint32_t iterations);

static void fail(const char *call) {
    perror(call);
    exit(1);
}

static uint8_t *map(size_t len, int protection) {
    void *start = mmap(NULL, len, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) fail("mmap");
    return start;
}

// Writes a loop that no other seed gives, and returns its length.
static size_t generate(uint8_t *code, uint32_t seed) {
    uint8_t *next = code;
    *next++ = 0x31, *next++ = 0xc0;  // xor eax, eax
    uint8_t *loop = next;
    for (uint32_t i = 0; i < ADDITIONS + seed % 5; i++) {
        uint32_t constant = seed * 2654435761u + i;
        *next++ = 0x05;  // add eax, constant
        memcpy(next, &constant, sizeof constant);
        next += sizeof constant;
    }
    *next++ = 0xff, *next++ = 0xcf;  // dec edi
    int8_t back = loop - (next + 2);
    *next++ = 0x75, *next++ = back;  // jnz loop
    *next++ = 0xc3;                  // ret
    return next - code;
}

// Each function has a mapping of its own.
static uint32_t remap(uint32_t functions) {
    uint32_t sum = 0;
    for (uint32_t seed = 0; seed < functions; seed++) {
        uint8_t *code = map(PAGE, PROT_READ | PROT_WRITE);
        generate(code, seed);
        if (mprotect(code, PAGE, PROT_READ | PROT_EXEC) != 0) fail("mprotect");
        sum += ((Function)code)(ITERATIONS);
        if (munmap(code, PAGE) != 0) fail("munmap");
    }
    return sum;
}

// Each function follows the last, round and round one mapping.
static uint32_t overwrite(uint32_t functions) {
    uint8_t *arena = map(ARENA, PROT_READ | PROT_WRITE | PROT_EXEC);
    uint32_t sum = 0;
    for (size_t seed = 0, used = 0; seed < functions; seed++) {
        if (used + LONGEST > ARENA) used = 0;
        uint8_t *code = arena + used;
        used += generate(code, seed);
        sum += ((Function)code)(ITERATIONS);
    }
    return sum;
}

int main(int argument_count, char **arguments) {
    if (argument_count != 3) return 2;
    uint32_t functions = atol(arguments[2]);
    printf("%u\n", strcmp(arguments[1], "remap") == 0 ? remap(functions) : overwrite(functions));
}
