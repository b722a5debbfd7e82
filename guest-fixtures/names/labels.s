# Each way in which assembly may or may not name its code. A `nop` more or less tells the pieces apart.
        .text
        .globl _start
_start:                                 # no size: reaches the next symbol
        call outer
        call .Lpast_the_end
        call .Lunwound
        call label
        call .Lafter_label
        call first_alias
        mov $60, %eax
        xor %edi, %edi
        syscall

        .type outer, @function
outer:  nop
        .type inner, @function
inner:  nop
        nop
        .size inner, . - inner
ignored:                                # inside a symbol that has a size
        nop
        nop
        ret
        .size outer, . - outer

.Lpast_the_end:
        .fill 10, 1, 0x90
        ret

.Lunwound:
        .cfi_startproc
        .fill 20, 1, 0x90
        ret
        .cfi_endproc

label:  .fill 30, 1, 0x90
        ret

.Lafter_label:
        .cfi_startproc
        .fill 40, 1, 0x90
        ret
        .cfi_endproc

first_alias:
short:
        ret
        .size first_alias, 1
        .size short, 1

        .section .note.GNU-stack, "", @progbits
