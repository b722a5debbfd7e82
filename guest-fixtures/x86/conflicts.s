# Straddling and wide accesses, and code and branches placed to collide in the caches and predictors.
  .data
table: .quad t0,t1,t2,t3
  .bss
  .balign 4096
buf: .skip 0x21000
  .text
  .globl _start
.type _start,@function
_start: mov $6000,%r8d
  mov $1,%r9d
top: imul $1103515245,%r9d,%r9d
  add $12345,%r9d
  mov %r9d,%esi
  shr $8,%esi
  and $0x1ffff,%esi
ld8: mov buf(%rsi),%r10
  mov %r9d,%edi
  shr $13,%edi
  and $0x3fff,%edi
st32: vmovdqu %ymm0,buf(%rdi)
  test $0x10000,%r9d
b1: je skip
rmw: addl $1,buf+61(%rdi)
skip: test $3,%r8d
b2: jne nofx
  and $~15,%esi
big: fnsave buf(%rsi)
nofx: mov %r9d,%eax
  shr $30,%eax
ind: jmp *table(,%rax,8)
  .org 0x200+61,0x90
t0: movabs $1,%r11
  jmp next
  .org 0x600+30,0x90
t1: movabs $2,%r11
  jmp next
  .org 0xa00,0x90
t2: lea next(%rip),%r11
  jmp pad
  .org 0xc00+(ind-_start),0x90
pad: jmp *%r11
  .org 0xe00+63,0x90
t3: jmp next
  .org 0x1000,0x90
next: dec %r8d
b3: jne top
  mov $60,%eax
  xor %edi,%edi
last: syscall
  .size _start,.-_start
