/* Compiled code of several kinds, without a C library and on a stack of its own, so that every address is
   the same under each tool. It exits with a checksum. */
#include <stddef.h>
#include <stdint.h>

#define APART __attribute__((noinline))
#ifndef SCALE
#define SCALE 8
#endif

static uint32_t seed = 1;
static uint32_t numbers[500 * SCALE];
static double left[4 * SCALE][4 * SCALE], right[4 * SCALE][4 * SCALE], product[4 * SCALE][4 * SCALE];
static struct node {
    struct node *next;
    uint32_t key;
    char padding[40];
} nodes[250 * SCALE], *buckets[251];
char stack[1 << 16] __attribute__((aligned(64)));

static uint32_t next_random(void) {
    seed = seed * 1103515245 + 12345;
    return seed >> 8;
}

static APART int ascending(uint32_t a, uint32_t b) { return a < b; }
static APART int descending(uint32_t a, uint32_t b) { return a > b; }

static APART void sort(uint32_t *items, size_t count, int (*before)(uint32_t, uint32_t)) {
    if (count < 2) return;
    uint32_t pivot = items[count / 2];
    size_t low = 0, high = count - 1;
    for (;; low++, high--) {
        while (before(items[low], pivot)) low++;
        while (before(pivot, items[high])) high--;
        if (low >= high) break;
        uint32_t moved = items[low];
        items[low] = items[high];
        items[high] = moved;
    }
    sort(items, low, before);
    sort(items + low, count - low, before);
}

static APART uint32_t hash_table(void) {
    uint32_t found = 0;
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        uint32_t key = next_random() % 5000;
        struct node *node = buckets[key % 251];
        while (node && node->key != key) node = node->next;
        found += node != NULL;
        nodes[i].key = key;
        nodes[i].next = buckets[key % 251];
        buckets[key % 251] = &nodes[i];
    }
    return found;
}

static APART uint32_t multiply(void) {
    enum { SIZE = 4 * SCALE };
    for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++) left[i][j] = next_random() % 16, right[j][i] = next_random() % 16;
    for (int i = 0; i < SIZE; i++)
        for (int k = 0; k < SIZE; k++)
            for (int j = 0; j < SIZE; j++) product[i][j] += left[i][k] * right[k][j];
    return (uint32_t)product[3][2];
}

static APART uint32_t interpret(void) {
    uint32_t value = 0;
    for (int step = 0; step < 600 * SCALE; step++) {
        switch (numbers[step % 97] >> 3 & 7) {
        case 0: value += step; break;
        case 1: value ^= value << 3; break;
        case 2: value *= 7; break;
        case 3: value = numbers[value % 100]; break;
        case 4: value /= 3; break;
        case 5: numbers[100 + step % 300] = value; break;
        case 6: value = ~value; break;
        default: value -= 11;
        }
    }
    return value;
}

int checksum(void) {
    size_t count = sizeof numbers / sizeof *numbers;
    for (size_t i = 0; i < count; i++) numbers[i] = next_random();
    uint32_t sum = interpret();
    sort(numbers, count, ascending);
    sort(numbers, count / 2, descending);
    return (sum + numbers[7] + hash_table() + multiply()) % 100;
}

__asm__(".text\n.globl _start\n.type _start,@function\n"
        "_start: lea stack+65536(%rip),%rsp; call checksum; mov %eax,%edi; mov $60,%eax; syscall\n"
        ".size _start,.-_start");
