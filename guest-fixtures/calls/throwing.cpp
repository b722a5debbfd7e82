// Throws in a loop, through a frame that has a destructor to run.
#include <cstdio>

#define APART __attribute__((noipa))

static volatile int sink;

struct Guard {
    APART ~Guard() { sink = sink + 1; }
};

APART int parse_field(int value) {
    if (value % 2) throw value;
    return value;
}

APART int parse_record(int value) {
    Guard guard;
    return parse_field(value) + 1;
}

APART int recover(int value) { return sink = value; }

APART int parse_all(int count) {
    int sum = 0;
    for (int value = 0; value < count; value++) {
        try {
            sum += parse_record(value);
        } catch (int thrown) {
            sum += recover(thrown);
        }
    }
    return sum;
}

int main() { std::printf("%d\n", parse_all(100)); }
