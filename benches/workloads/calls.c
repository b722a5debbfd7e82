/* calls COUNT: makes that many calls of a function that does next to nothing. */
#include <stdlib.h>

static volatile long sink;

static __attribute__((noipa)) void note(long value) { sink = value; }

int main(int count, char **arguments) {
    for (long left = count > 1 ? atol(arguments[1]) : 0; left > 0; left--) note(left);
    return 0;
}
