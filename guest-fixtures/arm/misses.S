// Misses that can be worked out, for the default caches. Each `EVENT = COUNT` is what its line must cost.
#ifdef __aarch64__
#define R(n) x##n
#define WIDE_LOAD ldp q0, q1, [R(4)]
#define CALL_REGISTER blr
#define RETURN ret
#else
	.syntax	unified
	.fpu	neon
#ifdef __thumb__
	.thumb
#endif
#define R(n) r##n
#define WIDE_LOAD vldm R(4), {d0-d3}
#define CALL_REGISTER blx
#define RETURN bx lr
#endif
	.globl	_start
	.type	_start, %function
	.balign	64
_start:
	mov	R(6), #2			// I1mr = 1, ILmr = 1
	// Two passes over twice as many lines as D1 holds: each read misses it, and the first pass misses LL.
1:	ldr	R(4), =lines
	mov	R(5), #1024
2:	ldr	R(0), [R(4)]			// Dr = 2048, D1mr = 2048, DLmr = 1024
	str	R(0), [R(4), #8]		// Dw = 2048, D1mw = 0
	add	R(4), R(4), #64
	subs	R(5), R(5), #1
	bne	2b
	subs	R(6), R(6), #1
	bne	1b

	// An access that straddles two lines is one miss, and brings in both.
	ldr	R(4), =fresh + 48
	WIDE_LOAD				// Dr = 1, D1mr = 1, DLmr = 1
	ldr	R(0), [R(4), #32]		// D1mr = 0
	str	R(0), [R(4), #128]		// D1mw = 1, DLmw = 1
#ifndef __aarch64__
	cmp	R(0), R(0)
	it	ne
	ldrne	R(0), [R(4), #256]		// D1mr = 0
#endif
	ldr	R(0), [R(4), #256]		// D1mr = 1

	// Only the first call of the same target is mispredicted.
	ldr	R(4), =far
	mov	R(5), #100
3:	CALL_REGISTER R(4)			// Bi = 100, Bim = 1
	subs	R(5), R(5), #1
	// Seven turns fill the history, two train its counter, and the last leaves the loop.
	bne	3b				// Bc = 100, Bcm = 10

	mov	R(0), #0
#ifdef __aarch64__
	mov	x8, #93
#else
	mov	r7, #1
#endif
	svc	#0
	.ltorg
	.size	_start, . - _start

	.balign	1024
	.type	far, %function
far:	RETURN					// Ir = 100, I1mr = 1, ILmr = 1
	.size	far, . - far

	.bss
	.balign	64
lines:	.skip	1024 * 64
fresh:	.skip	1024
