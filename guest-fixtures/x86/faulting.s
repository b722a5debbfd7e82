# Each function faults part of the way through, and the handler goes on after it.
  .data
  .balign 8
action: .quad handler, 0x04000004, restorer, 0
resume: .quad 0
  .bss
  .balign 4096
buffer: .skip 4096
unmapped: .skip 4096
  .text

.macro FAULTS name, setup, body
  movq $9f,resume(%rip)
  \setup
  .type \name,@function
\name: \body
  nop
  .size \name,.-\name
9:
.endm

  .globl _start
_start:
  .irp signal,4,8,11
  mov $\signal,%edi; mov $action,%esi; xor %edx,%edx; mov $8,%r10d; mov $13,%eax; syscall
  .endr
  mov $unmapped,%edi; mov $4096,%esi; mov $11,%eax; syscall

  FAULTS load, "", "nop; mov buffer,%rax; mov unmapped,%rax"
  FAULTS store, "", "nop; mov %rax,unmapped+64"
  FAULTS divide, "xor %ecx,%ecx", "nop; nop; div %ecx"
  FAULTS illegal, "", "nop; ud2"
  FAULTS misaligned, "", "nop; movaps buffer+1025,%xmm0"
  FAULTS indirect, "", "nop; call *unmapped+128"
  FAULTS save, "", "nop; fxsave unmapped+512"
  FAULTS fill, "mov $unmapped-10,%edi; mov $50,%ecx; xor %eax,%eax", "rep stosb"
  FAULTS scan, "mov $unmapped-10,%edi; mov $50,%ecx; mov $1,%al", "repne scasb"
  xor %edi,%edi; mov $60,%eax; syscall

handler:
  mov resume(%rip),%rax
  mov %rax,40+16*8(%rdx)
  ret
restorer:
  mov $15,%eax; syscall
