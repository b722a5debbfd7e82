/* special NAME: runs instructions that need more than copying, and prints their results. */
#include <cpuid.h>
#include <immintrin.h>
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

#define APART __attribute__((noinline))

static void print(const char *name, const void *bytes, size_t len) {
    printf("%s ", name);
    for (size_t i = 0; i < len; i++) printf("%02x", ((const unsigned char *)bytes)[i]);
    printf("\n");
}

/* Beyond x86-64-v3, so each runs only if an argument says that the host has it. */
static __attribute__((target("avx2"))) void beyond(const char *feature) {
    static unsigned char area[1024] __attribute__((aligned(64)));
    __m128i a = _mm_set_epi32(1, 2, 3, 4), b = _mm_set_epi32(5, 6, 7, 8);
    __m256i wide = _mm256_set_m128i(a, b);
    if (!strcmp(feature, "sha")) __asm__ volatile("sha256msg1 %1,%0; sha1nexte %1,%0" : "+x"(a) : "x"(b));
    if (!strcmp(feature, "aes")) __asm__ volatile("aesenc %1,%0" : "+x"(a) : "x"(b));
    if (!strcmp(feature, "vaes")) __asm__ volatile("vaesenc %0,%0,%0" : "+x"(wide));
    if (!strcmp(feature, "xsavec"))
        __asm__ volatile("xsavec %1; vpxor %0,%0,%0; xrstor %1" : "+x"(wide), "+m"(area) : "a"(7), "d"(0));
    if (!strcmp(feature, "xsaveopt"))
        __asm__ volatile("xsaveopt %1; vpxor %0,%0,%0; xrstor %1" : "+x"(wide), "+m"(area) : "a"(7), "d"(0));
    memset(area, 0, sizeof area);
    print(feature, &a, sizeof a);
    print(feature, &wide, sizeof wide);
}

static void segment_bases(void) {
    static long word = 42;
    long fs, self, gs, through_gs;
    __asm__ volatile("rdfsbase %0; wrfsbase %0; mov %%fs:0,%1" : "=&r"(fs), "=r"(self));
    __asm__ volatile("wrgsbase %2; rdgsbase %0; mov %%gs:0,%1" : "=r"(gs), "=r"(through_gs) : "r"(&word), "m"(word));
    printf("%d %d %ld\n", fs == self, gs == (long)&word, through_gs);
}

static void machine(void) {
    unsigned a, b, c, d, cpu;
    unsigned long long random, seed, id;
    __cpuid(0, a, b, c, d);
    printf("%.4s%.4s%.4s\n", (char *)&b, (char *)&d, (char *)&c);
    printf("v2 %d v3 %d v4 %d\n", !!__builtin_cpu_supports("x86-64-v2"), !!__builtin_cpu_supports("x86-64-v3"),
           !!__builtin_cpu_supports("x86-64-v4"));
    __asm__ volatile("rdtsc; mov %%eax,%0; nop; nop; rdtscp" : "=&r"(b), "=a"(a), "=c"(cpu), "=d"(d));
    __asm__ volatile("rdrand %0; rdseed %1; rdpid %2" : "=r"(random), "=r"(seed), "=r"(id) : : "cc");
    printf("ticks %u cpu %u %llu\nrandom %llx %llx\n", a - b, cpu, id, random, seed);
}

static void x87_environment(void) {
    unsigned char environment[28], image[512] __attribute__((aligned(16)));
    __asm__ volatile("fld1; fnstenv %0; fldenv %0; fxsave64 %1; fstp %%st" : "=m"(environment), "=m"(image));
    print("fnstenv", environment + 12, 14);
    print("fxsave", image + 6, 18);
}

static APART void wide_vectors(void) { __asm__ volatile("vpaddd %zmm0,%zmm1,%zmm2"); }

static APART void approximate(void) { __asm__ volatile("rcpps %%xmm0,%%xmm0" : : : "xmm0"); }

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "bases")) segment_bases();
        else if (!strcmp(argv[i], "machine")) machine();
        else if (!strcmp(argv[i], "x87")) x87_environment();
        else if (!strcmp(argv[i], "avx512")) wide_vectors();
        else if (!strcmp(argv[i], "rcpps")) approximate();
        else beyond(argv[i]);
    }
    return 0;
}
