/* Uses each of Callgrind's requests between phases of work, with instrumentation off at the start. */
#include <valgrind/callgrind.h>

static volatile unsigned sink;

#define PHASE(name, rounds) \
    __attribute__((noipa)) void name(void) { \
        for (unsigned i = 0; i < rounds; i++) sink += i; \
    }
PHASE(phase_before, 10) PHASE(phase_zeroed, 20) PHASE(phase_first, 30) PHASE(phase_hidden, 40)
PHASE(phase_second, 50) PHASE(phase_last, 60) PHASE(phase_after, 70)

int main(void) {
    phase_before();
    CALLGRIND_START_INSTRUMENTATION;
    phase_zeroed();
    CALLGRIND_ZERO_STATS;
    phase_first();
    CALLGRIND_DUMP_STATS_AT("warm-up");
    CALLGRIND_TOGGLE_COLLECT;
    phase_hidden();
    CALLGRIND_TOGGLE_COLLECT;
    phase_second();
    CALLGRIND_DUMP_STATS;
    phase_last();
    CALLGRIND_STOP_INSTRUMENTATION;
    phase_after();
    return 0;
}
