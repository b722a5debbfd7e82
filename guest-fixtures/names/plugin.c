/* Built twice, with another NAME. The marker lets a program that has no loader find the function. */
#define TEXT(name) #name
#define DEFINE(name)                                                                                  \
  __asm__(".text; .ascii \"<entry>\"; .globl " TEXT(name) "; .type " TEXT(name) ", @function;"        \
          TEXT(name) ": dec %edi; jnz " TEXT(name) "; ret; .size " TEXT(name) ", . - " TEXT(name) ";" \
          ".protected " TEXT(name))
DEFINE(NAME);
