// Much inlined and mangled code from the standard library.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace words {
__attribute__((noinline)) std::size_t count(const std::vector<std::string> &all) {
  std::map<std::string, int> seen;
  for (const auto &word : all) seen[word]++;
  return seen.size();
}
} // namespace words

int main() {
  std::vector<std::string> all;
  for (int i = 0; i < 500; i++) all.push_back(std::to_string(i * 7919 % 101));
  std::sort(all.begin(), all.end());
  std::printf("%zu\n", words::count(all));
}
