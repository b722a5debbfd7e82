//! Writes seeded random x86_64 programs.
//!
//! In a template, `Q`, `D`, `W` and `B` stand for a general register of each width, `X` and `Y` for vector
//! registers, `M` for a memory operand, `I` for a small number, `C` for a condition, `S` for a shift, `A` for
//! an arithmetic operation and `L` for a label of the template's own. `Z` is one register, the same
//! throughout, and `%z` its lower half. `R` makes the next fault resume at `L`.

use std::fmt::Write;

const WIDE: [&str; 15] =
    ["rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
const WORDS: [&str; 7] = ["ax", "cx", "dx", "bx", "bp", "si", "di"];
const BYTES: [&str; 7] = ["al", "cl", "dl", "bl", "bpl", "sil", "dil"];
const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];
const OPERATIONS: [&str; 9] = ["add", "sub", "adc", "sbb", "and", "or", "xor", "cmp", "test"];
const SHIFTS: [&str; 7] = ["shl", "shr", "sar", "rol", "ror", "rcl", "rcr"];

const TEMPLATES: &str = "
A Q,Q | A D,D | A W,W | A B,B | A Q,M | A D,M | A B,M | Aq $I,M | A $I,Q | cmp M,Q | add M,D | sbb M,Q
mov Q,Q | mov M,Q | mov M,D | mov M,W | mov M,B | mov Q,M | mov B,M | movl $I,M | movzbl M,D | movswq M,Q
mov data+I(%rip),%ah | add %ch,data+I(%rip) | movzbl %dh,%esi | lea data+I(%rip),Q | lea data(%rip),D
lea data+I(%rip),W | lea I(Q,Q,4),Q | lea I(D,D,2),D | movabs $0x123456789abcdef,Q | cltq | cqo | bswap Q
inc Q | dec D | incq M | decb M | neg Q | not Q | notl M | S $I,Q | S $1,D | S %cl,Q | Sq %cl,M | Sl $0,M
shld $I,Q,Q | shrd %cl,Q,M | imul Q,Q | imul $I,M,D | mul Q | imulq M | mulx M,Q,Q | andn M,Q,Q
andn data(%rip),%r9,%r10 | shlx %r10,data(%rip),%r9 | bextr Q,M,Q | bzhi Q,Q,Q | blsr Q,Q | pext Q,Q,Q
rorx $I,M,Q | popcnt M,Q | lzcnt Q,Q | tzcnt M,D | bsf Q,Q | mov $0,%z; bsr Z,Q | movbe M,Q | crc32q M,Q
cmovC Q,Q | cmovC M,D | setC B | setC M | stc | clc | cmc | lahf | sahf | xchg Q,Q | xchg Q,M | xadd Q,M
lock add Q,M | lock cmpxchg Q,M | cmpxchg Q,Q | lock cmpxchg16b data+64(%rip) | bt Q,Q | btc $I,Q | btsq $I,M
movswq W,Z; btc Z,data+4096(%rip) | push Q; pop Q | pushq M; pop Q | push Q; popq M | pushf; pop Q
push Q; andq $0x8d5,(%rsp); popf | push W; pop W | mov Q,-I(%rsp) | mov -I(%rsp),Q | enter $24,$0; leave
lea data(%rip),%rbx; xlat | movabs %fs:72,%eax | movabs %al,%gs:9 | prefetcht0 M | nopl M | clflush M | pause
movups M,X | movups X,M | paddd X,X | addsd M,X | ucomisd M,X | cvtsi2sd Q,X | movq X,Q | pextrb $3,X,M
pcmpistri $0x1a,M,X | vmovdqu M,Y | vmovdqu Y,M | vpaddb M,Y,Y | vfmadd231ps M,Y,Y | vptest M,Y | vzeroupper
vpmovmskb Y,D | vcvtph2ps M,Y | vpermq $I,M,Y | vmaskmovps M,Y,Y | vpmaskmovq Y,Y,M | vmaskmovpd X,X,M
lea data+I(%rip),%rdi; maskmovdqu X,X | movq Q,%mm1; movq M,%mm2; lea data+I(%rip),%rdi; maskmovq %mm1,%mm2; emms
vpsrad $24,Y,%ymm1; lea data+2048(%rip),Z; vpgatherdd %ymm2,I(Z,%ymm1,4),%ymm3
vpsrlq $56,Y,%ymm9; lea data(%rip),Z; vgatherqps %xmm4,(Z,%ymm9,8),%xmm5
vpsrad $25,X,%xmm1; vgatherdpd %ymm12,%fs:2048(,%xmm1,8),%ymm0
fildl M; fildl M; fmulp; fstpt M | fldl M; fld1; fcomip; fcmovb %st(0),%st; fstpl M | fildq M | fnstsw %ax
fxsave data+512(%rip); fninit; pxor X,X; fxrstor data+512(%rip); movq $0,data+518(%rip); movq $0,data+526(%rip); movq $0,data+534(%rip); movw $0,data+542(%rip)
lea data+I(%rip),%rsi; lea data+900(%rip),%rdi; mov $I,%ecx; rep movsb
lea data+4096(%rip),%rdi; mov $I,%ecx; std; rep stosq; cld | lea data(%rip),%rsi; mov $I,%ecx; rep lodsw
lea data+I(%rip),%rdi; mov $I,%ecx; repne scasb | lea data+I(%rip),%rdi; mov $0,%ecx; repe scasl
lea data+I(%rip),%rsi; lea data+I(%rip),%rdi; mov $I,%ecx; repne cmpsb | lea data(%rip),%rsi; mov %rsi,%rdi; mov $I,%ecx; repe cmpsq
lea data+I(%rip),%rsi; lea data+I(%rip),%rdi; movsl
jC L; A Q,Q; L: | jC L; mov M,Q; inc Q; L: | jC L; L: | jmp L; ud2; L: | movzbl B,%ecx; jrcxz L; not Q; L: | jecxz L; not Q; L:
mov $3,%ecx; L: adc %rax,%r9; loop L | mov $5,%ecx; L: cmp %al,%r10b; loopne L | mov $4,%z; L: adc Z,data(%rip); dec Z; jne L
call L; L: pop Q | call L; jmp L_; L: A Q,Q; ret; L_: | push Q; call L; jmp L_; L: ret $8; L_:
call L; ud2; L: lea L_(%rip),Z; mov Z,(%rsp); ret; L_: | lea L(%rip),Z; push Z; ret; L:
lea L(%rip),Z; jmp *Z; ud2; L: | lea L(%rip),Z; call *Z; jmp L_; L: setC B; ret; L_:
lea L(%rip),Z; mov Z,data+72(%rip); jmp *data+72(%rip); L: | lea L(%rip),Z; mov Z,data+72(%rip); call *%fs:8; L: pop Q
lea L(%rip),Z; mov Z,data+200(%rip); jmp *%gs:8; L: | lea L(%rip),Z; push Z; call *(%rsp); L: pop Q; pop Q
lea -3(%rsp),%rsp; call L; jmp L_; L: ret; L_: lea 3(%rsp),%rsp | mov $24,%eax; syscall
R; mov $8,%z; mov (Z),Q; L: | R; mov $8,%z; add Q,(Z); L: | R; mov $8,%z; call *(Z); L: | R; mov $0,%z; div Z; L:
R; mov %ah,_start-0x100000(%rip); L: | R; add _start-0x100000(%rip),Q; L: | R; mov %gs:-0x200000,Q; L: | R; ud2; L:
R; movaps data+1(%rip),X; L: | R; mov $16,%edi; mov $9,%ecx; rep stosb; L: | R; fxsave data+8(%rip); L: | R; hlt; L:
R; mov $8,%z; jmp *Z; L:
";

pub struct Generator {
    state: u64,
    labels: usize,
    out: String,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, labels: 0, out: String::from(".include \"x86/random_frame.inc\"\n") }
    }

    /// Each case runs `rounds` times over, with other data each time, so that the engine finds it hot.
    pub fn program(mut self, cases: usize, rounds: usize) -> String {
        let templates: Vec<_> =
            TEMPLATES.split(['|', '\n']).map(str::trim).filter(|text| !text.is_empty()).collect();
        for _ in 0..cases {
            writeln!(self.out, "BEGIN_CASE {rounds}").unwrap();
            for _ in 0..40 {
                let template = self.pick(&templates);
                self.expand(template);
            }
            self.out.push_str("END_CASE\n");
        }
        self.out + "xor %edi,%edi\nKERNEL 60\n"
    }

    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// Half the time one of r9 to r11, which the engine borrows.
    fn register(&mut self) -> usize {
        if self.below(2) == 0 { 8 + self.below(3) } else { self.below(WIDE.len()) }
    }

    fn expand(&mut self, template: &str) {
        self.labels += 1;
        let (label, fixed) = (format!(".Lx{}", self.labels), self.register());
        for instruction in template.split(';') {
            let mut text = String::new();
            for letter in instruction.chars() {
                let register = self.register();
                let piece = match letter {
                    'Q' => format!("%{}", WIDE[register]),
                    'D' => format!("%{}", narrow(register)),
                    'W' => format!(
                        "%{}",
                        WORDS.get(register).map_or(format!("{}w", WIDE[register]), |name| name.to_string())
                    ),
                    'B' => format!(
                        "%{}",
                        BYTES.get(register).map_or(format!("{}b", WIDE[register]), |name| name.to_string())
                    ),
                    'Z' => format!("%{}", WIDE[fixed]),
                    'z' if text.ends_with('%') => narrow(fixed),
                    'X' => format!("%xmm{}", self.below(16)),
                    'Y' => format!("%ymm{}", self.below(16)),
                    'I' => self.below(100).to_string(),
                    'C' => self.pick(&CONDITIONS).into(),
                    'A' => self.pick(&OPERATIONS).into(),
                    'S' => self.pick(&SHIFTS).into(),
                    'L' => label.clone(),
                    'R' => format!("movq ${label}-_start,resume(%rip)"),
                    'M' => self.memory(),
                    other => other.into(),
                };
                text += &piece;
            }
            writeln!(self.out, "{text}").unwrap();
        }
    }

    /// Writes what sets up a valid address, leaving the flags alone, and returns the operand.
    fn memory(&mut self) -> String {
        let (base, index, offset) = (self.register(), self.register(), self.below(2000));
        let (base, narrow_index, index) = (WIDE[base], narrow(index), WIDE[index]);
        let scale = self.pick(&["1", "2", "4", "8"]);
        let small_index = format!("mov ${},%{narrow_index}", self.below(256));
        let (setup, operand) = match self.below(8) {
            0 | 1 => (String::new(), format!("data+{offset}(%rip)")),
            2 => (String::new(), format!("{}(%rsp)", offset % 256)),
            3 => (small_index, format!("%fs:{offset}(,%{index},{scale})")),
            4 => (small_index, format!("%gs:{offset}(%{narrow_index})")),
            5 if base != index => (
                format!("lea data(%rip),%{base}; {small_index}"),
                format!("{offset}(%{base},%{index},{scale})"),
            ),
            _ => (format!("lea data+{offset}(%rip),%{base}"), format!("(%{base})")),
        };
        writeln!(self.out, "{setup}").unwrap();
        operand
    }
}

fn narrow(register: usize) -> String {
    WORDS.get(register).map_or(format!("{}d", WIDE[register]), |name| format!("e{name}"))
}
