/* Calls of every ordinary shape. The work between them keeps each function's cost distinct. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

static volatile unsigned sink;
static jmp_buf escape;

APART unsigned leaf(unsigned rounds) {
    for (unsigned i = 0; i < rounds; i++) sink += i;
    return sink;
}

APART unsigned tail_callee(unsigned rounds) { return leaf(rounds) + 1; }
APART unsigned tail_caller(unsigned rounds) { return tail_callee(rounds + 3); }
APART unsigned indirect_tail_caller(unsigned (*callee)(unsigned)) { return callee(9); }

APART unsigned recursive(unsigned depth) {
    if (depth < 2) return leaf(depth);
    unsigned left = recursive(depth - 1), right = recursive(depth - 2);
    sink = left;
    return left ^ right;
}

APART unsigned pong(unsigned depth);
APART unsigned ping(unsigned depth) { return sink = depth ? pong(depth - 1) : leaf(5); }
APART unsigned pong(unsigned depth) { return sink = ping(depth); }

APART int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

APART int through_library(void) {
    int numbers[20];
    for (int i = 0; i < 20; i++) numbers[i] = i * 7 % 11;
    qsort(numbers, 20, sizeof *numbers, compare);
    return numbers[3];
}

APART void leap(unsigned depth) {
    if (depth == 0) longjmp(escape, 1);
    if (depth < 100) leap(depth - 1);
    sink++;
}

APART unsigned after_leap(void) { return leaf(40) + 1; }

APART unsigned leaper(void) {
    if (!setjmp(escape)) leap(4);
    return after_leap() + 1;
}

APART unsigned deep(unsigned depth) { return sink = depth ? deep(depth - 1) : leaf(2); }

int main(int argc, char **argv) {
    unsigned sum = 0;
    for (unsigned i = 0; i < 10; i++) sum += tail_caller(i) + indirect_tail_caller(i % 2 ? leaf : tail_callee);
    for (unsigned i = 0; i < 3; i++) sum += recursive(8) + ping(6) + through_library() + leaper();
    if (argc > 1) sum += deep(atoi(argv[1]));
    printf("%u\n", sum);
    return 0;
}
