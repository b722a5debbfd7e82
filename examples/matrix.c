// Multiplies two matrices twice: the same arithmetic in two loop orders, which the cache tells apart.
#include <stdio.h>

enum { N = 256 };

static unsigned left[N][N], right[N][N], product[N][N];

__attribute__((noinline)) static void multiply_by_columns(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      for (int k = 0; k < N; k++)
        product[i][j] += left[i][k] * right[k][j];
}

__attribute__((noinline)) static void multiply_by_rows(void) {
  for (int i = 0; i < N; i++)
    for (int k = 0; k < N; k++)
      for (int j = 0; j < N; j++)
        product[i][j] += left[i][k] * right[k][j];
}

int main(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      left[i][j] = i + 3 * j;
      right[i][j] = i ^ j;
    }
  multiply_by_columns();
  multiply_by_rows();
  unsigned checksum = 0;
  for (int i = 0; i < N; i++)
    checksum = checksum * 31 + product[i][i];
  printf("checksum %u\n", checksum);
}
