/* Copies its "builtins" to the end of a code range and runs them there, as V8 does, beside other code. */
#include <string.h>
#include <sys/mman.h>

__asm__(".text; Builtins_First: .fill 40, 1, 0x90; ret; .size Builtins_First, . - Builtins_First;"
        ".fill 20000, 1, 0xcc;"
        "Builtins_Last: .rept 20; inc %eax; .endr; ret; .size Builtins_Last, . - Builtins_Last; end:");
extern char Builtins_First[], Builtins_Last[], end[];

static void call(char *code) { ((void (*)(void))code)(); }

int main(void) {
  char *range = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *copy = memcpy(range + (1 << 20) - 32768, Builtins_First, (size_t)(end - Builtins_First));
  range[0] = (char)0xc3;
  call(range);
  call(Builtins_First);
  call(copy);
  call(copy);
  call(copy + (Builtins_Last - Builtins_First));
  return 0;
}
