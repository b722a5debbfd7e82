// Work for a C compiler: a hash table, a heap sort and a matrix product, each made for twelve element types.
typedef __SIZE_TYPE__ size_t;
void *calloc(size_t count, size_t size);
void free(void *block);

#define CONTAINERS(name, T)                                                                  \
  struct name##_table { T *keys; unsigned char *used; size_t mask, count; };                 \
  size_t name##_slot(const struct name##_table *table, T key) {                              \
    size_t slot = (size_t)key * 0x9e3779b97f4a7c15u >> 20 & table->mask;                     \
    while (table->used[slot] && table->keys[slot] != key) slot = (slot + 1) & table->mask;   \
    return slot;                                                                             \
  }                                                                                          \
  void name##_insert(struct name##_table *table, T key) {                                    \
    if (table->count * 2 > table->mask) {                                                    \
      size_t slots = (table->mask + 1) * 2;                                                  \
      struct name##_table grown = {calloc(slots, sizeof(T)), calloc(slots, 1), slots - 1, 0}; \
      for (size_t i = 0; i <= table->mask; i++)                                              \
        if (table->used[i]) name##_insert(&grown, table->keys[i]);                           \
      free(table->keys), free(table->used);                                                  \
      *table = grown;                                                                        \
    }                                                                                        \
    size_t slot = name##_slot(table, key);                                                   \
    table->count += !table->used[slot];                                                      \
    table->used[slot] = 1, table->keys[slot] = key;                                          \
  }                                                                                          \
  static void name##_sift(T *items, size_t at, size_t count) {                               \
    for (size_t child; (child = 2 * at + 1) < count; at = child) {                           \
      if (child + 1 < count && items[child] < items[child + 1]) child++;                     \
      if (items[at] >= items[child]) return;                                                 \
      T moved = items[at];                                                                   \
      items[at] = items[child], items[child] = moved;                                        \
    }                                                                                        \
  }                                                                                          \
  void name##_sort(T *items, size_t count) {                                                 \
    for (size_t at = count / 2; at-- > 0;) name##_sift(items, at, count);                    \
    while (count-- > 1) {                                                                    \
      T largest = items[0];                                                                  \
      items[0] = items[count], items[count] = largest;                                       \
      name##_sift(items, 0, count);                                                          \
    }                                                                                        \
  }                                                                                          \
  void name##_multiply(T *restrict out, const T *left, const T *right, size_t n) {           \
    for (size_t i = 0; i < n; i++)                                                           \
      for (size_t k = 0; k < n; k++)                                                         \
        for (size_t j = 0; j < n; j++) out[i * n + j] += left[i * n + k] * right[k * n + j]; \
  }

CONTAINERS(i8, signed char)
CONTAINERS(u8, unsigned char)
CONTAINERS(i16, short)
CONTAINERS(u16, unsigned short)
CONTAINERS(i32, int)
CONTAINERS(u32, unsigned)
CONTAINERS(i64, long)
CONTAINERS(u64, unsigned long)
CONTAINERS(i128, __int128)
CONTAINERS(f32, float)
CONTAINERS(f64, double)
CONTAINERS(f80, long double)
