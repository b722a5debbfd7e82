// Every counting rule on AArch64. `= Ir Dr Dw Bc Bi` gives what its line must cost in all.
	.arch	armv8.4-a+crypto
	.globl	_start
	.type	_start, %function
_start:
	adrp	x20, buffer			// = 1 0 0 0 0
	add	x20, x20, :lo12:buffer		// = 1 0 0 0 0
	mov	x1, #2

	// A memory operand is one access, however wide.
	ldrb	w0, [x20]			// = 1 1 0 0 0
	ldrsw	x0, [x20, w1, sxtw #2]		// = 1 1 0 0 0
	ldur	q0, [x20, #57]			// = 1 1 0 0 0
	ldr	x0, literal			// = 1 1 0 0 0
	ldp	x2, x3, [x20]			// = 1 1 0 0 0
	ld2	{v0.16b, v1.16b}, [x20]		// = 1 1 0 0 0
	ld4r	{v0.4s-v3.4s}, [x20]		// = 1 1 0 0 0
	ldar	x0, [x20]			// = 1 1 0 0 0
	ldapr	x0, [x20]			// = 1 1 0 0 0
	ldapur	x0, [x20, #8]			// = 1 1 0 0 0
	str	xzr, [x20, x1, lsl #3]		// = 1 0 1 0 0
	stp	q0, q1, [x20]			// = 1 0 1 0 0
	stp	x29, x30, [sp, #-16]!		// = 1 0 1 0 0
	ldp	x29, x30, [sp], #16		// = 1 1 0 0 0
	st1	{v0.2d-v3.2d}, [x20]		// = 1 0 1 0 0
	st1	{v0.b}[3], [x20]		// = 1 0 1 0 0
	stlr	x0, [x20]			// = 1 0 1 0 0
	dc	zva, x20			// = 1 0 1 0 0

	// A store-exclusive is one write, even the second, which fails. An atomic is one read.
	ldxr	x0, [x20]			// = 1 1 0 0 0
	stxr	w2, x0, [x20]			// = 1 0 1 0 0
	stxr	w2, x0, [x20]			// = 1 0 1 0 0
	cbz	w2, wrong			// = 1 0 0 1 0
	ldaxp	x2, x3, [x20]			// = 1 1 0 0 0
	stlxp	w4, x2, x3, [x20]		// = 1 0 1 0 0
	ldadd	x1, x0, [x20]			// = 1 1 0 0 0
	stadd	x1, [x20]			// = 1 1 0 0 0
	stsmaxb	w1, [x20]			// = 1 1 0 0 0
	swpal	x1, x0, [x20]			// = 1 1 0 0 0
	casal	x0, x1, [x20]			// = 1 1 0 0 0
	casp	x2, x3, x4, x5, [x20]		// = 1 1 0 0 0

	// These touch nothing.
	prfm	pldl1keep, [x20]		// = 1 0 0 0 0
	dc	cvau, x20			// = 1 0 0 0 0
	ic	ivau, x20			// = 1 0 0 0 0
	dmb	ish				// = 1 0 0 0 0
	isb					// = 1 0 0 0 0
	clrex					// = 1 0 0 0 0
	yield					// = 1 0 0 0 0
	wfe					// = 1 0 0 0 0
	csel	x0, x1, x2, eq			// = 1 0 0 0 0
	aese	v0.16b, v1.16b			// = 1 0 0 0 0
	mrs	x0, tpidr_el0			// = 1 0 0 0 0
	mrs	x0, ctr_el0			// = 1 0 0 0 0
	mrs	x0, cntvct_el0			// = 1 0 0 0 0
	paciasp					// = 1 0 0 0 0
	autiasp					// = 1 0 0 0 0

	// Conditional branches, taken or not.
	mov	x0, #5
1:	tbz	x0, #0, 2f			// = 5 0 0 5 0
	nop					// = 3 0 0 0 0
2:	subs	x0, x0, #1			// = 5 0 0 0 0
	b.ne	1b				// = 5 0 0 5 0
	cbnz	x0, wrong			// = 1 0 0 1 0
	tbnz	x0, #63, wrong			// = 1 0 0 1 0

	// Returns and direct branches are neither Bc nor Bi.
	b	3f				// = 1 0 0 0 0
	nop					// = 0 0 0 0 0
3:	bl	leaf				// = 1 0 0 0 0
	adr	x2, leaf
	blr	x2				// = 1 0 0 0 1
	adr	x2, 4f
	br	x2				// = 1 0 0 0 1
4:	adr	x2, 5f
	ret	x2				// = 1 0 0 0 0
5:	bl	signed_leaf			// = 1 0 0 0 0

	mov	x8, #93
	svc	#0				// = 1 0 0 0 0
wrong:	udf	#0				// = 0 0 0 0 0
leaf:	ret					// = 2 0 0 0 0
signed_leaf:
	paciasp
	retaa					// = 1 0 0 0 0
	.balign	8
literal:
	.quad	1
	.size	_start, . - _start

	.bss
	.balign	64
buffer:	.skip	256
