/* Generates, patches, frees and reuses code in every way that a JIT does, and prints what it computes. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC, RWX = RW | PROT_EXEC };

/* Encodes a function that returns `value`, which is below 256, and returns its length. */
static size_t encode(unsigned char *out, unsigned value) {
#if defined(__x86_64__)
    const unsigned char code[] = {0xb8, value, 0, 0, 0, 0xc3};
#elif defined(__aarch64__)
    const uint32_t code[] = {0x52800000 | value << 5, 0xd65f03c0};
#else
    const uint32_t code[] = {0xe3a00000 | value, 0xe12fff1e};
#endif
    memcpy(out, code, sizeof code);
    return sizeof code;
}

static void flush(unsigned char *code) { __builtin___clear_cache((char *)code, (char *)code + 16); }

static void generate(unsigned char *code, unsigned value) {
    encode(code, value);
    flush(code);
}

static unsigned call(unsigned char *code) {
    unsigned sum = 0;
    for (int i = 0; i < 3; i++) sum += ((unsigned (*)(void))code)();
    return sum;
}

static unsigned char *map(void *at, size_t len, int protection) {
    return mmap(at, len, protection, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

static unsigned patched_in_place(void) {
    unsigned char *code = map(0, 2 * PAGE, RWX);
    unsigned sum = 0;
    generate(code + 64, 200);
    for (unsigned round = 0; round < 100; round++) {
        generate(code, round);
        generate(code + PAGE - 4, round + 1);
        sum = sum * 3 + call(code) + call(code + 64) + call(code + PAGE - 4);
    }
    return sum;
}

static unsigned flipped(int while_writing) {
    unsigned char *code = map(0, PAGE, RX);
    unsigned sum = 0;
    for (unsigned round = 0; round < 20; round++) {
        mprotect(code, PAGE, while_writing);
        generate(code, round / 2);
        mprotect(code, PAGE, RX);
        sum = sum * 3 + call(code);
    }
    return sum;
}

static unsigned freed_and_reused(void) {
    unsigned char *code = map(0, PAGE, RWX);
    unsigned sum = 0;
    for (unsigned round = 0; round < 12; round++) {
        if (round % 3 == 0) munmap(code, PAGE);
        if (round % 3 == 2) madvise(code, PAGE, MADV_DONTNEED);
        else map(code, PAGE, RWX);
        generate(code, round);
        sum = sum * 3 + call(code);
    }
    return sum;
}

static unsigned moved(void) {
    unsigned char *first = map(0, PAGE, RWX), *second = map(0, PAGE, RWX);
    generate(first, 1);
    generate(second, 2);
    unsigned sum = call(first) + 10 * call(second);
    mremap(first, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, second);
    flush(second);
    sum += 100 * call(second);
    generate(second, 3);
    return sum + 1000 * call(second);
}

static unsigned written_by_the_kernel(void) {
    unsigned char *code = map(0, PAGE, RWX), bytes[16];
    unsigned sum = 0;
    int ends[2];
    if (pipe(ends)) return 0;
    for (unsigned round = 0; round < 5; round++) {
        ssize_t len = write(ends[1], bytes, encode(bytes, round));
        if (read(ends[0], code, len) != len) return 0;
        flush(code);
        sum = sum * 3 + call(code);
    }
    return sum;
}

#if defined(__x86_64__)
static unsigned mapped_twice(void) {
    int file = memfd_create("code", 0);
    if (ftruncate(file, PAGE)) return 0;
    unsigned char *writable = mmap(0, PAGE, RW, MAP_SHARED, file, 0), *code = mmap(0, PAGE, RX, MAP_SHARED, file, 0);
    unsigned sum = 0;
    for (unsigned round = 0; round < 10; round++) {
        encode(writable, round);
        sum = sum * 3 + call(code);
    }
    return sum;
}

static unsigned patches_its_next_instruction(void) {
    /* xor %eax,%eax; mov $9,%ecx; 1: mov %cl,2f+2(%rip); 2: add $0,%eax; loop 1b; ret */
    const unsigned char loop[] = {0x31, 0xc0, 0xb9, 9, 0, 0, 0, 0x88, 0x0d, 2, 0, 0, 0, 0x83, 0xc0, 0, 0xe2, 0xf5, 0xc3};
    return call(memcpy(map(0, PAGE, RWX), loop, sizeof loop));
}
#endif

int main(void) {
    printf("patched %u\n", patched_in_place());
    printf("flipped %u\n", flipped(RW));
    printf("flipped while executable %u\n", flipped(RWX));
    printf("reused %u\n", freed_and_reused());
    printf("moved %u\n", moved());
    printf("read %u\n", written_by_the_kernel());
#if defined(__x86_64__)
    printf("mapped twice %u\n", mapped_twice());
    printf("own code %u\n", patches_its_next_instruction());
#endif
    return 0;
}
