/* Half a million distinct stacks that cost little, and then one that costs much. */
#define APART __attribute__((noipa))

static volatile unsigned sink;

APART void right(unsigned depth);

APART void left(unsigned depth) {
    if (depth) left(depth - 1), right(depth - 1);
    sink++;
}

APART void right(unsigned depth) {
    if (depth) left(depth - 1), right(depth - 1);
    sink++;
}

APART void latecomer(void) {
    for (unsigned i = 0; i < 1000; i++) sink += i;
}

int main(void) {
    left(18);
    latecomer();
    return 0;
}
