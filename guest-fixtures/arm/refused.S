// Runs one instruction, which the test defines.
	.globl	_start
	.type	_start, %function
_start:
	nop
	INSTRUCTION
	nop
	.size	_start, . - _start
