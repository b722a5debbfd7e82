// Every counting rule on ARMv7, in ARM or Thumb. `= Ir Dr Dw Bc Bi` gives what its line must cost in all,
// and `thumb =` or `arm =` what it must cost in that state. In ARM state `it` is no instruction.
	.syntax	unified
	.arch	armv7-a
	.fpu	neon-vfpv4
#ifdef __thumb__
	.thumb
#define STATE 1
#else
	.arm
#define STATE 0
#endif
	.globl	_start
	.type	_start, %function
_start:
	ldr	r8, =buffer			// = 1 1 0 0 0
	mov	r1, #2

	// A memory operand is one access, however wide.
	ldrb	r0, [r8]			// = 1 1 0 0 0
	ldrsh	r0, [r8, r1]			// = 1 1 0 0 0
	ldr	r0, [r8, r1, lsl #2]		// = 1 1 0 0 0
	ldrd	r2, r3, [r8, #8]		// = 1 1 0 0 0
	ldm	r8, {r2-r7}			// = 1 1 0 0 0
	vldr	d0, [r8, #16]			// = 1 1 0 0 0
	vldm	r8, {d0-d15}			// = 1 1 0 0 0
	vld2.8	{d0-d3}, [r8:128]		// = 1 1 0 0 0
	vld1.32	{d0[]}, [r8]			// = 1 1 0 0 0
	strd	r2, r3, [r8]			// = 1 0 1 0 0
	stm	r8, {r2-r7}			// = 1 0 1 0 0
	vst4.16	{d0-d3}, [r8]			// = 1 0 1 0 0
	push	{r4-r7, lr}			// = 1 0 1 0 0
	pop	{r4-r7, lr}			// = 1 1 0 0 0
	vpush	{d8-d15}			// = 1 0 1 0 0
	vpop	{d8-d15}			// = 1 1 0 0 0

	// A store-exclusive is one write, even the second, which fails.
	ldrex	r0, [r8]			// = 1 1 0 0 0
	strex	r2, r0, [r8]			// = 1 0 1 0 0
	strex	r2, r0, [r8]			// = 1 0 1 0 0
	cmp	r2, #0
	beq	wrong				// = 1 0 0 1 0

	// These touch nothing.
	pld	[r8]				// = 1 0 0 0 0
	dmb	ish				// = 1 0 0 0 0
	yield					// = 1 0 0 0 0
	wfe					// = 1 0 0 0 0
	mrc	p15, 0, r0, c13, c0, 3		// = 1 0 0 0 0

	// An instruction whose condition fails is one Ir with no access.
	mov	r0, #5
1:	tst	r0, #1
	itete	ne				// thumb = 5 0 0 0 0
	ldrne	r2, [r8]			// = 5 3 0 0 0
	streq	r2, [r8]			// = 5 0 2 0 0
	vldrne	d0, [r8]			// = 5 3 0 0 0
	addeq	r2, #1				// = 5 0 0 0 0
	// The flags may change between the conditional instructions.
	cmp	r0, #2
	itt	hi
	cmphi	r0, #4				// = 5 0 0 0 0
	stmhi	r8, {r2, r3}			// = 5 0 1 0 0
	subs	r0, #1
	bne	1b				// = 5 0 0 5 0

	// Every conditional write to the PC is one Bc. A computed one is Bi when taken, unless it returns.
	ldr	r4, =leaf
	cmp	r0, #0
	it	ne
	blne	leaf				// = 1 0 0 1 0
	it	eq
	bleq	leaf				// = 1 0 0 1 0
	it	ne
	blxne	r4				// = 1 0 0 1 0
	it	eq
	blxeq	r4				// = 1 0 0 1 1
	it	eq
	beq	2f				// = 1 0 0 1 0
	nop					// = 0 0 0 0 0
2:	ldr	r2, =3f + STATE
	str	r2, [r8]
	it	ne
	ldrne	pc, [r8]			// = 1 0 0 1 0
	it	eq
	ldreq	pc, [r8]			// = 1 1 0 1 1
3:	blx	r4				// = 1 0 0 0 1
	ldr	r2, =4f + STATE
	bx	r2				// = 1 0 0 0 1
4:	ldr	r2, =5f + STATE
	mov	pc, r2				// = 1 0 0 0 1
5:	ldr	r3, =6f + STATE
	stm	r8, {r2, r3}
	ldm	r8, {r2, pc}			// = 1 1 0 0 1
6:	bl	returns_by_move			// = 1 0 0 0 0
	bl	returns_by_pop
	bl	returns_by_load
	bl	returns_if_equal
	blx	other_state			// = 1 0 0 0 0
	mov	r2, #1
#ifdef __thumb__
	cbz	r2, wrong			// thumb = 1 0 0 1 0
	tbb	[pc, r2]			// thumb = 1 1 0 0 1
7:	.byte	(wrong - 7b) / 2, (8f - 7b) / 2
8:	tbh	[pc, r2, lsl #1]		// thumb = 1 1 0 0 1
7:	.short	(wrong - 7b) / 2, (8f - 7b) / 2
8:	cbnz	r2, 9f				// thumb = 1 0 0 1 0
#else
	add	pc, pc, r2, lsl #2		// arm = 1 0 0 0 1
	b	wrong
	b	wrong
	ldr	pc, [pc, r2, lsl #2]		// arm = 1 1 0 0 1
	.word	wrong, wrong, 9f
#endif
	b	wrong

9:	mov	r0, #0
	mov	r7, #1
	svc	#0				// = 1 0 0 0 0
wrong:	udf	#0				// = 0 0 0 0 0

	.type	leaf, %function
leaf:	bx	lr				// = 3 0 0 0 0
returns_by_move:
	mov	pc, lr				// = 1 0 0 0 0
returns_by_pop:
	push	{r4, lr}
	pop	{r4, pc}			// = 1 1 0 0 0
returns_by_load:
	push	{lr}
	ldr	pc, [sp], #4			// = 1 1 0 0 0
returns_if_equal:
	push	{r4, lr}
	cmp	r0, r0
	it	ne
	bxne	lr				// = 1 0 0 1 0
	it	ne
	popne	{r4, pc}			// = 1 0 0 1 0
	it	eq
	popeq	{r4, pc}			// = 1 1 0 1 0
	.ltorg

	.balign	4
#ifdef __thumb__
	.arm
#else
	.thumb
#endif
	.type	other_state, %function
other_state:
	bx	lr				// = 1 0 0 0 0
	.size	_start, . - _start

	.bss
	.balign	64
buffer:	.skip	256
