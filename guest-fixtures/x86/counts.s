# One case a line (see case.inc). Its comment gives the Ir/Dr/Dw/Bc/Bi that icount must count, and then
# Cachegrind's where they differ.
.include "case.inc"
BEGIN
CASE load, "", "mov (%rbx),%rax"  # 1/1/0/0/0
CASE store, "", "mov %rax,(%rbx)"  # 1/0/1/0/0
CASE add_m_r, "", "add %rcx,(%rbx)"  # 1/1/0/0/0
CASE add_m_r_disp, "", "add %rcx,8(%rbx,%rax,8)"  # 1/1/0/0/0
CASE add_m_r_rip, "", "add %rcx,buf(%rip)"  # 1/1/0/0/0
CASE inc_m, "", "incl (%rbx)"  # 1/1/0/0/0
CASE not_m, "", "notl (%rbx)"  # 1/1/0/0/0
CASE adc_m, "", "adc %rcx,(%rbx)"  # 1/1/0/0/0
CASE shl_m_cl, "", "shlq %cl,(%rbx)"  # 1/1/0/0/0
CASE xadd_m, "", "xadd %rcx,(%rbx)"  # 1/1/0/0/0
CASE and_m_0, "", "andl $0,(%rbx)"  # 1/1/0/0/0
CASE or_m_ones, "", "orl $-1,(%rbx)"  # 1/1/0/0/0
CASE add_m_fs, "mov %rbx,%rsi; mov $158,%eax; mov $0x1002,%edi; syscall", "addl $1,%fs:8"  # 1/1/0/0/0
CASE add_m_abs, "", "addl $1,buf"  # 1/1/0/0/0
CASE bts_m_imm, "", "btsq $3,(%rbx)"  # 1/1/0/0/0
CASE shld_m, "", "shld $3,%rcx,(%rbx)"  # 1/1/0/0/0
CASE push_m_same_slot, "", "push -8(%rsp)"  # 1/1/1/0/0
CASE movsb_same_addr, "", "mov %rsi,%rdi; movsb"  # 2/1/1/0/0 2/1/0/0/0
CASE lock_add, "", "lock add %rcx,(%rbx)"  # 1/1/0/0/0 1/2/0/1/0
CASE lock_inc, "", "lock incl (%rbx)"  # 1/1/0/0/0 1/2/0/1/0
CASE lock_xadd, "", "lock xadd %rcx,(%rbx)"  # 1/1/0/0/0 1/2/0/1/0
CASE lock_or_sp, "", "lock orq $0,(%rsp)"  # 1/1/0/0/0 1/2/0/1/0
CASE lock_bts_imm, "", "lock btsq $3,(%rbx)"  # 1/1/0/0/0 1/2/0/1/0
CASE xchg_m, "", "xchg %rcx,(%rbx)"  # 1/1/0/0/0 1/2/0/1/0
CASE cmpxchg_ok, "", "cmpxchg %rcx,(%rbx)"  # 1/1/0/0/0
CASE cmpxchg_fail, "inc %eax", "cmpxchg %rcx,(%rbx)"  # 1/1/0/0/0
CASE lock_cmpxchg_ok, "", "lock cmpxchg %rcx,(%rbx)"  # 1/1/0/0/0
CASE lock_cmpxchg_fail, "inc %eax", "lock cmpxchg %rcx,(%rbx)"  # 1/1/0/0/0
CASE lock_cmpxchg8b, "", "lock cmpxchg8b (%rsi)"  # 1/1/0/0/0
CASE lock_cmpxchg16b, "", "lock cmpxchg16b (%rsi)"  # 1/1/0/0/0
CASE push_r, "", "push %rax"  # 1/0/1/0/0
CASE pop_r, "push %rax", "pop %rax"  # 1/1/0/0/0
CASE push_m, "", "push (%rbx)"  # 1/1/1/0/0
CASE pop_m, "push %rax", "pop (%rbx)"  # 1/1/1/0/0
CASE pushf, "", "pushf"  # 1/0/1/0/0
CASE popf, "pushf", "popf"  # 1/1/0/0/0
CASE call, "", "call 1f; 1:"  # 1/0/1/0/0
CASE ret, "lea 1f(%rip),%rax; push %rax", "ret; 1:"  # 1/1/0/0/0
CASE call_r, "lea 1f(%rip),%rax", "call *%rax; 1:"  # 1/0/1/0/1
CASE call_m, "lea 1f(%rip),%rax; mov %rax,(%rbx)", "call *(%rbx); 1:"  # 1/1/1/0/1
CASE jmp, "", "jmp 1f; 1:"  # 1/0/0/0/0
CASE jmp_r, "lea 1f(%rip),%rax", "jmp *%rax; 1:"  # 1/0/0/0/1
CASE jmp_m, "lea 1f(%rip),%rax; mov %rax,(%rbx)", "jmp *(%rbx); 1:"  # 1/1/0/0/1
CASE lea_jmp_r, "", "lea 1f(%rip),%rax; jmp *%rax; 1:"  # 2/0/0/0/1
CASE leave, "push %rbp; mov %rsp,%rbp", "leave"  # 1/1/0/0/0
CASE enter, "", "enter $16,$0"  # 1/0/1/0/0
CASE movsb, "", "movsb"  # 1/1/1/0/0
CASE rep_movsb_0, "mov $0,%ecx", "rep movsb"  # 1/0/0/1/0
CASE rep_movsb_1, "", "rep movsb"  # 2/1/1/2/0
CASE rep_movsb_10, "mov $10,%ecx", "rep movsb"  # 11/10/10/11/0
CASE rep_movsq_10, "mov $10,%ecx", "rep movsq"  # 11/10/10/11/0
CASE rep_stosb_0, "mov $0,%ecx", "rep stosb"  # 1/0/0/1/0
CASE rep_stosb_1, "", "rep stosb"  # 2/0/1/2/0
CASE rep_stosb_10, "mov $10,%ecx", "rep stosb"  # 11/0/10/11/0
CASE mov_rep_stosb_10, "", "mov $10,%ecx; rep stosb"  # 12/0/10/11/0
CASE repne_scasb_0, "mov $0,%ecx", "repne scasb"  # 1/0/0/1/0
CASE repne_scasb_miss_10, "mov $10,%ecx; mov $7,%al", "repne scasb"  # 11/10/0/21/0
CASE repne_scasb_hit_5th, "mov $10,%ecx; mov $7,%al; mov %al,4(%rdi)", "repne scasb", "movb $0,2052(%rbx)"  # 5/5/0/10/0
CASE repe_cmpsb_equal_10, "mov $10,%ecx", "repe cmpsb"  # 11/20/0/21/0
CASE loop_10, "mov $10,%ecx", "1: loop 1b"  # 10/0/0/10/0
CASE loope_10, "mov $10,%ecx; cmp %eax,%eax", "1: loope 1b"  # 10/0/0/10/0
CASE jrcxz_taken, "mov $0,%ecx", "jrcxz 1f; nop; 1:"  # 1/0/0/1/0
CASE jrcxz_not, "", "jrcxz 1f; nop; 1:"  # 2/0/0/1/0
CASE cmov_m_true, "cmp %eax,%eax", "cmove (%rbx),%rcx"  # 1/1/0/0/0
CASE cmov_m_false, "cmp %eax,%eax", "cmovne (%rbx),%rcx"  # 1/1/0/0/0
CASE dead_load, "", "mov (%rbx),%rax; mov $1,%eax"  # 2/1/0/0/0
CASE dead_load_over_store, "", "mov (%rbx),%rax; mov %rcx,(%rdi); mov $1,%eax"  # 3/1/1/0/0
CASE dead_pop, "push %rax; push %rax", "pop %rax; pop %rax"  # 2/2/0/0/0
CASE dead_cmp_m, "", "cmp (%rbx),%rax; add %ecx,%edx"  # 2/1/0/0/0
CASE dead_vec_load, "", "movups (%rbx),%xmm0; pxor %xmm0,%xmm0"  # 2/1/0/0/0
CASE load_twice, "", "mov (%rbx),%rax; mov (%rbx),%rcx"  # 2/2/0/0/0
CASE store_twice, "", "mov %rax,(%rbx); mov %rcx,(%rbx)"  # 2/0/2/0/0
CASE load_and_0, "", "mov (%rbx),%rax; and $0,%rax"  # 2/1/0/0/0
CASE prefetcht0, "", "prefetcht0 (%rbx)"  # 1/0/0/0/0
CASE prefetchw, "", "prefetchw (%rbx)"  # 1/0/0/0/0
CASE clflush, "", "clflush (%rbx)"  # 1/0/0/0/0
CASE nop_long, "", "nopw 0(%rax,%rax,1)"  # 1/0/0/0/0
CASE endbr64, "", "endbr64"  # 1/0/0/0/0
CASE lea, "", "lea 8(%rbx,%rcx,4),%rax"  # 1/0/0/0/0
CASE mfence, "", "mfence"  # 1/0/0/0/0
CASE movups_load, "", "movups (%rbx),%xmm0"  # 1/1/0/0/0
CASE movups_store, "", "movups %xmm0,(%rbx)"  # 1/0/1/0/0
CASE movaps_load, "", "movaps (%rbx),%xmm0"  # 1/1/0/0/0
CASE movaps_store, "", "movaps %xmm0,(%rbx)"  # 1/0/1/0/0
CASE movdqa_load, "", "movdqa (%rbx),%xmm0"  # 1/1/0/0/0
CASE paddd_m, "", "paddd (%rbx),%xmm0"  # 1/1/0/0/0
CASE movntdq, "", "movntdq %xmm0,(%rbx)"  # 1/0/1/0/0
CASE vmovdqu_load32, "", "vmovdqu (%rbx),%ymm0"  # 1/1/0/0/0
CASE vmovdqu_store32, "", "vmovdqu %ymm0,(%rbx)"  # 1/0/1/0/0
CASE vmovdqa_load32, "", "vmovdqa (%rbx),%ymm0"  # 1/1/0/0/0
CASE vpcmpeqb_m32, "", "vpcmpeqb (%rbx),%ymm1,%ymm0"  # 1/1/0/0/0
CASE vbroadcastss, "", "vbroadcastss (%rbx),%ymm0"  # 1/1/0/0/0
CASE vfmadd_ps_m32, "", "vfmadd231ps (%rbx),%ymm1,%ymm0"  # 1/1/0/0/0 1/8/0/0/0
CASE vfmadd_pd_m32, "", "vfmadd231pd (%rbx),%ymm1,%ymm0"  # 1/1/0/0/0 1/4/0/0/0
CASE vfmadd_sd_m, "", "vfmadd231sd (%rbx),%xmm1,%xmm0"  # 1/1/0/0/0
CASE vmovddup_m32, "", "vmovddup (%rbx),%ymm0"  # 1/1/0/0/0 1/2/0/0/0
CASE cvtps2pd_m, "", "cvtps2pd (%rbx),%xmm0"  # 1/1/0/0/0 1/2/0/0/0
CASE psllq_m, "", "psllq (%rbx),%xmm0"  # 1/1/0/0/0
CASE pcmpistri_m, "", "pcmpistri $0x1a,(%rbx),%xmm0"  # 1/1/0/0/0
CASE aesenc_m, "", "aesenc (%rbx),%xmm0"  # 1/1/0/0/0
CASE vmaskmov_load_0, "vpxor %ymm1,%ymm1,%ymm1", "vmaskmovps (%rbx),%ymm1,%ymm0"  # 1/0/0/0/0
CASE vmaskmov_load_4, "vpcmpeqd %xmm1,%xmm1,%xmm1", "vmaskmovps (%rbx),%ymm1,%ymm0"  # 1/4/0/0/0
CASE vmaskmov_load_8, "vpcmpeqd %ymm1,%ymm1,%ymm1", "vmaskmovps (%rbx),%ymm1,%ymm0"  # 1/8/0/0/0
CASE vmaskmov_store_0, "vpxor %ymm1,%ymm1,%ymm1", "vmaskmovps %ymm0,%ymm1,(%rbx)"  # 1/0/0/0/0
CASE vmaskmov_store_4, "vpcmpeqd %xmm1,%xmm1,%xmm1", "vmaskmovps %ymm0,%ymm1,(%rbx)"  # 1/0/4/0/0
CASE maskmovdqu, "vpcmpeqd %xmm1,%xmm1,%xmm1", "maskmovdqu %xmm1,%xmm0"  # 1/0/16/0/0 1/1/0/0/0
CASE gather_0, "vpxor %ymm2,%ymm2,%ymm2; vpxor %ymm1,%ymm1,%ymm1", "vpgatherdd %ymm1,(%rbx,%ymm2,4),%ymm0"  # 1/0/0/0/0 1/8/0/0/0
CASE gather_4, "vpxor %ymm2,%ymm2,%ymm2; vpcmpeqd %xmm1,%xmm1,%xmm1", "vpgatherdd %ymm1,(%rbx,%ymm2,4),%ymm0"  # 1/4/0/0/0 1/8/0/0/0
CASE gather_8, "vpxor %ymm2,%ymm2,%ymm2; vpcmpeqd %ymm1,%ymm1,%ymm1", "vpgatherdd %ymm1,(%rbx,%ymm2,4),%ymm0"  # 1/8/0/0/0
CASE fldt, "fninit", "fldt (%rbx)"  # 1/1/0/0/0
CASE fstpt, "", "fstpt (%rbx)"  # 1/0/1/0/0
CASE fnstcw, "", "fnstcw (%rbx)"  # 1/0/1/0/0
CASE fldcw, "fnstcw (%rbx)", "fldcw (%rbx)"  # 1/1/0/0/0
CASE stmxcsr, "", "stmxcsr (%rbx)"  # 1/0/1/0/0
CASE ldmxcsr, "stmxcsr (%rbx)", "ldmxcsr (%rbx)"  # 1/1/0/0/0
CASE fxsave, "", "fxsave xarea(%rip)"  # 1/0/1/0/0 1/0/18/0/0
CASE fxrstor, "", "fxrstor xarea(%rip)"  # 1/1/0/0/0 1/18/0/0/0
CASE xsave_7, "mov $7,%eax; xor %edx,%edx", "xsave xarea(%rip)"  # 1/0/1/0/0 1/1/34/0/0
CASE xrstor_7, "mov $7,%eax; xor %edx,%edx", "xrstor xarea(%rip)"  # 1/1/0/0/0 1/37/0/0/0
CASE xsave_6, "mov $6,%eax; xor %edx,%edx", "xsave xarea(%rip)"  # 1/0/1/0/0 1/1/34/0/0
CASE xrstor_6, "mov $6,%eax; xor %edx,%edx", "xrstor xarea(%rip)"  # 1/1/0/0/0 1/37/0/0/0
CASE xsave_2, "mov $2,%eax; xor %edx,%edx", "xsave xarea(%rip)"  # 1/0/1/0/0 1/1/18/0/0
CASE xrstor_2, "mov $2,%eax; xor %edx,%edx", "xrstor xarea(%rip)"  # 1/1/0/0/0 1/21/0/0/0
CASE xsave_0, "xor %edx,%edx", "xsave xarea(%rip)"  # 1/0/1/0/0 1/1/2/0/0
CASE xrstor_0, "xor %edx,%edx", "xrstor xarea(%rip)"  # 1/1/0/0/0 1/5/0/0/0
CASE bt_m_r, "", "bt %rcx,(%rbx)"  # 1/1/0/0/0
CASE bts_m_r, "", "bts %rcx,(%rbx)"  # 1/1/0/0/0
CASE bt_r_r, "", "bt %rcx,%rax"  # 1/0/0/0/0 1/1/1/0/0
CASE bts_r_r, "", "bts %rcx,%rax"  # 1/0/0/0/0 1/2/1/0/0
CASE btr_r_r, "", "btr %rcx,%rax"  # 1/0/0/0/0 1/2/1/0/0
CASE bt_r_imm, "", "bt $3,%rax"  # 1/0/0/0/0
CASE div_r, "xor %edx,%edx", "div %rcx"  # 1/0/0/0/0
CASE div_m, "xor %edx,%edx; incl (%rbx)", "divq (%rbx)"  # 1/1/0/0/0
CASE syscall, "mov $39,%eax", "syscall"  # 1/0/0/0/0
CASE syscall_uname, "mov $63,%eax", "syscall"  # 1/0/0/0/0
CASE pause, "", "pause"  # 1/0/0/0/0
CASE cpuid, "", "cpuid"  # 1/0/0/0/0
CASE rdtsc, "", "rdtsc"  # 1/0/0/0/0
CASE jcc_taken, "cmp %eax,%eax", "je 1f; nop; 1:"  # 1/0/0/1/0
CASE jcc_not, "cmp %eax,%eax", "jne 1f; nop; 1:"  # 2/0/0/1/0
CASE const_je_taken, "", "xor %eax,%eax; test %eax,%eax; je 1f; nop; 1:"  # 3/0/0/1/0
CASE const_je_not, "", "mov $1,%eax; test %eax,%eax; je 1f; nop; 1:"  # 4/0/0/1/0
CASE const_jne_taken, "", "mov $1,%eax; test %eax,%eax; jne 1f; nop; 1:"  # 3/0/0/1/0
CASE const_jne_not, "", "xor %eax,%eax; test %eax,%eax; jne 1f; nop; 1:"  # 4/0/0/1/0
CASE const_jrcxz_taken, "", "mov $0,%ecx; jrcxz 1f; nop; 1:"  # 2/0/0/1/0
CASE const_jrcxz_not, "", "mov $1,%ecx; jrcxz 1f; nop; 1:"  # 3/0/0/1/0
CASE const_cmp_je, "", "mov $1,%eax; cmp $1,%eax; je 1f; nop; 1:"  # 3/0/0/1/0
CASE const_rep_0, "", "mov $0,%ecx; rep stosb"  # 2/0/0/1/0
CASE const_call, "", "lea 1f(%rip),%rax; call *%rax; 1:"  # 2/0/1/0/1
CASE and_first_fails, "", "test %eax,%eax; je 1f; cmp $5,%ecx; je 1f; nop; 1: nop; nop; nop"  # 5/0/0/1/0
CASE and_second_fails, "inc %eax; mov $5,%ecx", "test %eax,%eax; je 1f; cmp $5,%ecx; je 1f; nop; 1: nop; nop; nop"  # 7/0/0/2/0
CASE and_both_hold, "inc %eax", "test %eax,%eax; je 1f; cmp $5,%ecx; je 1f; nop; 1: nop; nop; nop"  # 8/0/0/2/0
CASE and_long_first_fails, "", "test %eax,%eax; je 1f; add $1,%ecx; add $2,%ecx; add $3,%ecx; cmp $5,%ecx; je 1f; nop; 1: nop; nop; nop"  # 5/0/0/1/0
CASE and_load_first_fails, "", "test %eax,%eax; je 1f; cmpl $5,(%rbx); je 1f; nop; 1: nop; nop; nop"  # 5/0/0/1/0
CASE count_loop_10, "mov $10,%ecx", "1: dec %ecx; jne 1b"  # 20/0/0/10/0
CASE dead_load_loop_10, "mov $10,%ecx", "1: mov (%rbx),%rax; dec %ecx; jne 1b"  # 30/10/0/10/0
CASE client_request, "movq $0x1001,(%rbx); mov %rbx,%rax", "rol $3,%rdi; rol $13,%rdi; rol $61,%rdi; rol $51,%rdi; xchg %rbx,%rbx"  # 1/0/0/0/0
CASE client_nraddr, "", "rol $3,%rdi; rol $13,%rdi; rol $61,%rdi; rol $51,%rdi; xchg %rcx,%rcx"  # 1/0/0/0/0
END
