/* Inlined into shapes.c, one inside the other. */
static inline __attribute__((always_inline)) unsigned rotate(unsigned value) {
  return value << 7 | value >> 25;
}

static inline __attribute__((always_inline)) unsigned mix(unsigned hash, unsigned value) {
  hash ^= value;
  return rotate(hash) * 2654435761u;
}
