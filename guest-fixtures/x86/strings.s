# Repeated string instructions, counting loops and bit strings, over enough memory to miss the caches.
  .data
text: .fill 3000,1,7
  .bss
  .balign 4096
low: .skip 0x8000
high: .skip 0x8000
  .skip 4096
stack:
  .text
  .globl _start
  .type _start,@function
_start:
  lea stack(%rip),%rsp
  mov $300,%r8d
  mov $1,%r9d
round:
  imul $1103515245,%r9d,%r9d
  add $12345,%r9d
  mov %r9d,%r10d
  shr $12,%r10d
  and $0x3fff,%r10d
  mov %r9d,%r11d
  shr $26,%r11d

  lea text(%rip),%rsi
  lea low(%r10),%rdi
  mov %r11d,%ecx
  rep movsq
  lea high+3(%r10),%rdi
  mov %r11d,%ecx
  mov %r8d,%eax
  rep stosl
  std
  lea high+600(%r10),%rsi
  lea low+700(%r10),%rdi
  mov %r11d,%ecx
  rep movsw
  cld
  lea low(%r10),%rsi
  lea text(%rip),%rdi
  lea (,%r11,8),%ecx
  repe cmpsb
  lea high(%r10),%rdi
  mov %r11d,%ecx
  mov $7,%al
  repne scasb

  lea 1(%r11),%ecx
1:
  bts %r10,low(%rip)
  loop 1b
  neg %r10
  bt %r10,high(%rip)
  jrcxz 2f
  nop
2:
  push low+64(%rip)
  pop high+4096(%rip)
  enter $32,$0
  leave
  dec %r8d
  jne round

  mov $60,%eax
  xor %edi,%edi
  syscall
  .size _start,.-_start
