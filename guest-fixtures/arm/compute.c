// Ordinary compiled code without a C library: sorting, a switch, recursion, division and floating point.
// The exit status is a digest of the results.

static unsigned state = 1, values[300];

static unsigned next(void) { return (state = state * 1103515245 + 12345) >> 8; }

__attribute__((noinline)) static void sort(unsigned *items, int count, int (*less)(unsigned, unsigned)) {
  if (count < 2)
    return;
  int low = 0;
  for (int i = 0; i < count - 1; i++)
    if (less(items[i], items[count - 1])) {
      unsigned moved = items[i];
      items[i] = items[low];
      items[low++] = moved;
    }
  unsigned pivot = items[count - 1];
  items[count - 1] = items[low];
  items[low] = pivot;
  sort(items, low, less);
  sort(items + low + 1, count - low - 1, less);
}

static int by_value(unsigned left, unsigned right) { return left < right; }
static int by_remainder(unsigned left, unsigned right) { return left % 97 < right % 97; }

__attribute__((noinline)) static unsigned interpret(unsigned sum, unsigned operand) {
  switch (operand % 7) {
  case 0: return sum + operand;
  case 1: return sum ^ operand << 3;
  case 2: return sum / (operand | 1) + 11;
  case 3: return (unsigned)((double)(sum & 0xffff) * 1.5);
  case 4: return (unsigned)(((unsigned long long)sum << 20) / (operand + 1));
  case 5: return sum > operand ? values[sum % 300] : (values[operand % 300] = sum);
  default: return ~sum;
  }
}

// The division routines of 32-bit ARM call this for a divisor of zero.
int raise(int signal) { return signal; }

void _start(void) {
  unsigned digest = 0;
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 300; i++)
      values[i] = next();
    sort(values, 300, round ? by_value : by_remainder);
    for (int i = 0; i < 300; i++)
      digest = interpret(digest, values[i]);
  }
#ifdef __aarch64__
  register long status __asm__("x0") = digest % 100;
  __asm__ volatile("mov x8, #93; svc #0" : : "r"(status));
#else
  register long status __asm__("r0") = digest % 100;
  __asm__ volatile("mov r7, #1; svc #0" : : "r"(status));
#endif
}
