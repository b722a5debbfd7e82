# What surrounds generated instruction sequences. BEGIN_CASE loads every register from the data, and END_CASE
# prints a line with the registers, the flags and hashes of the vector state, the data and the stack.
# A fault is hashed with all that its handler sees, and goes on at the offset in `resume`.
  .bss
  .balign 4096
data: .skip 8192
  .skip 2048
stack: .skip 2048
memory_end:
  .balign 64
vectors: .skip 16*32+128
vectors_end:
state: .skip 20*8
faults: .skip 8
state_end:
resume: .skip 8
rounds_left: .skip 8
line: .skip 512
handler_stack: .skip 65536
  .data
  .balign 8
noise: .quad 0x9e3779b97f4a7c15
action: .quad handler, 0x0c000004, restorer, 0
alternate: .quad handler_stack, 0, 65536

.macro BEGIN_CASE rounds
  movq $\rounds,rounds_left(%rip)
9:
  lea handler_stack+65536(%rip),%rsp
  call scramble
  lea data(%rip),%rsp
  .irp r,rax,rcx,rdx,rbx,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15
  pop %\r
  .endr
  lea stack(%rip),%rsp
  cmp %rcx,%rdx
.endm

.macro END_CASE
  mov %rsp,state(%rip)
  lea state+17*8(%rip),%rsp
  pushf
  .irp r,rax,rcx,rdx,rbx,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15
  push %\r
  .endr
  lea handler_stack+65536(%rip),%rsp
  call report
  decq rounds_left(%rip)
  jnz 9b
.endm

.macro KERNEL number
  mov $\number,%eax
  syscall
.endm

  .text
  .globl _start
_start:
  lea alternate(%rip),%rdi
  xor %esi,%esi
  KERNEL 131
  .irp signal,4,8,11
  mov $\signal,%edi
  lea action(%rip),%rsi
  xor %edx,%edx
  mov $8,%r10d
  KERNEL 13
  .endr
  mov $0x1002,%edi
  lea data+64(%rip),%rsi
  KERNEL 158
  mov $0x1001,%edi
  lea data+192(%rip),%rsi
  KERNEL 158
  jmp cases

# rax = the hash of the words from rsi to rdi, starting from rax.
hash:
  xor (%rsi),%rax
  imul $0x01000193,%rax,%rax
  rol $23,%rax
  add $8,%rsi
  cmp %rdi,%rsi
  jb hash
  ret

scramble:
  mov noise(%rip),%rax
  lea data(%rip),%rdi
  mov $1024,%ecx
1:
  imul $0x5851f42d,%rax,%rax
  rol $29,%rax
  add %rcx,%rax
  stosq
  loop 1b
  mov %rax,noise(%rip)
  fninit
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  vmovdqu data+256+32*\n(%rip),%ymm\n
  .endr
  ret

report:
  cld
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  vmovdqu %ymm\n,vectors+32*\n(%rip)
  .endr
  fnsave vectors+512(%rip)
  movq $0,vectors+512+12(%rip)
  movq $0,vectors+512+20(%rip)
  stmxcsr vectors+512+112(%rip)
  xor %eax,%eax
  lea vectors(%rip),%rsi
  lea vectors_end(%rip),%rdi
  call hash
  mov %rax,state+17*8(%rip)
  lea data(%rip),%rsi
  lea memory_end(%rip),%rdi
  call hash
  mov %rax,state+18*8(%rip)
  lea state(%rip),%rsi
  lea line(%rip),%rdi
1:
  lodsq
  mov %rax,%rdx
  mov $16,%ecx
2:
  rol $4,%rdx
  mov %edx,%eax
  and $15,%eax
  lea digits(%rip),%rbx
  xlat
  stosb
  loop 2b
  mov $' ',%al
  stosb
  lea state_end(%rip),%rax
  cmp %rax,%rsi
  jb 1b
  movb $'\n',-1(%rdi)
  lea line(%rip),%rsi
  mov %rdi,%rdx
  sub %rsi,%rdx
  mov $1,%edi
  KERNEL 1
  ret
digits: .ascii "0123456789abcdef"

handler:
  mov 40+17*8(%rdx),%rax
  and $0xcd5,%eax
  add %rdi,%rax
  xor faults(%rip),%rax
  lea 40(%rdx),%rsi
  lea 40+17*8(%rdx),%rdi
  call hash
  mov %rax,faults(%rip)
  xor %ecx,%ecx
  xchg %rcx,resume(%rip)
  jrcxz unplanned
  lea _start(%rip),%rax
  add %rcx,%rax
  mov %rax,40+16*8(%rdx)
  ret
unplanned:
  mov $1,%edi
  KERNEL 60
restorer:
  KERNEL 15

cases:
