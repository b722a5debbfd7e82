// Spends nearly all its time in the unwinder, on behalf of one function of two.
#include <cstdio>
#include <stdexcept>

__attribute__((noipa)) int quiet(int depth) {
  int below = depth ? quiet(depth - 1) : 0;
  asm volatile("" : "+r"(below));
  return below + 1;
}

__attribute__((noipa)) int thrower(int value) {
  if (value >= 0) throw std::runtime_error("no");
  return value;
}

int main(int argc, char **) {
  int sum = 0;
  for (int i = 0; i < 100 * argc; i++) {
    try {
      sum += quiet(3);
      sum += thrower(i);
    } catch (const std::exception &) {
      sum++;
    }
  }
  std::printf("%d\n", sum);
}
