# Long stretches with no place where a slice may end, which fill the native engine's log in the middle of a record.
# Valgrind reads no symbols from a program without data.
  .data
  .quad 1
  .bss
  .balign 4096
low: .skip 0x30000
high: .skip 0x30000
  .skip 0x10000
stack:
  .text
  .globl _start
  .type _start,@function
_start:
  lea stack(%rip),%rsp
  mov $3,%r8d
round:
  lea low(%r8),%rdi
  mov $1,%eax
  mov $50001,%ecx
  repne scasb
  lea low(%rip),%rsi
  lea high+5(%r8),%rdi
  mov $20000,%ecx
  rep movsq
  std
  lea high+0x20003(%r8),%rdi
  mov $30001,%ecx
  rep stosl
  lea low+0x20000(%rip),%rsi
  lea high+0x20001(%r8),%rdi
  mov $40000,%ecx
  rep movsw
  cld
  lea low(%rip),%r11
  .rept 4000
  pushq 8(%r11)
  pushq 2040(%r11,%r8,8)
  lea 36(%r11),%r11
  popq 4(%r11)
  pop %r10
  mov %r10,61(%r11)
  mov %r8,%rcx
  lea high(%rip),%rdi
  rep stosb
  .endr
  dec %r8d
  jnz round
  mov $60,%eax
  xor %edi,%edi
  syscall
  .size _start,.-_start
