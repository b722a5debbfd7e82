//! Decodes an instruction and says how it is counted.

use iced_x86::{
    Code, CpuidFeature, DecoderError, DecoderOptions, EncodingKind, FlowControl, Instruction,
    InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::accesses::{DataAccess, Lanes, accesses};
use super::intercept::Intercepted;
use crate::{Fault, GuestAddr};

/// Four rotations of `rdi` that cancel out, and the first bytes of the `xchg` that ends a client request.
const REQUEST_PREAMBLE: &[u8] = b"\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33\x48\x87";

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(GuestAddr),
    Call(GuestAddr),
    /// `jcc`, `jrcxz` or a `loop`: one Bc.
    Conditional(GuestAddr),
    /// One Bi.
    IndirectJump,
    /// One Bi.
    IndirectCall,
    Return,
    /// A string instruction with a repeat prefix. Each test of the count is one Ir and one Bc, which is taken
    /// while the count is not zero. Each element makes the accesses, and with `while_equal` one more Bc,
    /// which is taken while the zero flag has that value.
    Repeat {
        while_equal: Option<bool>,
    },
    Syscall,
    /// An instruction whose result the host's CPU must not decide.
    Intercepted(Intercepted),
}

#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    pub instruction: Instruction,
    /// Longer than `instruction` for a client request, whose five instructions count as one.
    pub len: u8,
    /// How many of its bytes come before the displacement and the immediate.
    pub head_len: u8,
    pub displacement_len: u8,
    pub flow: Flow,
    pub accesses: [Option<DataAccess>; 2],
    /// Where present, the one access is made once for each active lane.
    pub lanes: Option<Lanes>,
    /// A bit for each general register whose old value matters, in encoding order.
    pub registers_read: u16,
    pub registers_written: u16,
    /// Whether it reads or changes the x87 and MMX state.
    pub uses_x87: bool,
}

/// Why there is no instruction to run at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecodable {
    /// It goes on beyond the bytes given.
    CutShort,
    Faults(Fault),
}

pub struct Decoder {
    info: InstructionInfoFactory,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { info: InstructionInfoFactory::new() }
    }
}

impl Decoder {
    /// The most bytes that one call of [`Decoder::decode`] looks at.
    pub const LONGEST: usize = REQUEST_PREAMBLE.len() + 1;

    /// Decodes the instruction that `bytes` begin with.
    pub fn decode(&mut self, address: GuestAddr, bytes: &[u8]) -> Result<Decoded, Undecodable> {
        let mut decoder = iced_x86::Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE);
        let instruction = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => {}
            DecoderError::NoMoreBytes => return Err(Undecodable::CutShort),
            _ => return Err(Undecodable::Faults(Fault::Illegal)),
        }
        let (flow, len) = match client_request(bytes) {
            Some(request) => (Flow::Intercepted(request), Self::LONGEST),
            None => (flow(&instruction).map_err(Undecodable::Faults)?, instruction.len()),
        };
        let info = self.info.info(&instruction);
        let (mut registers_read, mut registers_written) = (0, 0);
        // These leave their destination as it was when the source is zero.
        let may_keep = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr);
        for used in info.used_registers().iter().filter(|used| used.register().is_gpr()) {
            let bit = 1 << used.register().full_register().number();
            if used.access() != OpAccess::Write || used.register().size() < 4 || may_keep {
                registers_read |= bit;
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                registers_written |= bit;
            }
        }
        let is_x87 = |feature| {
            matches!(
                feature,
                CpuidFeature::FPU | CpuidFeature::FPU287 | CpuidFeature::FPU387 | CpuidFeature::MMX
            )
        };
        let uses_x87 = instruction.cpuid_features().iter().copied().any(is_x87)
            || instruction.mnemonic() == Mnemonic::Wait
            || info.used_registers().iter().any(|used| used.register().is_mm() || used.register().is_st());
        let (accesses, lanes) = accesses(&instruction, info);
        let constants = decoder.get_constant_offsets(&instruction);
        let head_len = match (constants.has_displacement(), constants.has_immediate()) {
            (true, _) => constants.displacement_offset(),
            (_, true) => constants.immediate_offset(),
            _ => instruction.len(),
        };
        Ok(Decoded {
            instruction,
            len: len as u8,
            head_len: head_len as u8,
            displacement_len: constants.displacement_size() as u8,
            flow,
            accesses,
            lanes,
            registers_read,
            registers_written,
            uses_x87,
        })
    }
}

impl Decoded {
    pub fn address(&self) -> GuestAddr {
        GuestAddr(self.instruction.ip())
    }

    pub fn end(&self) -> GuestAddr {
        self.address() + self.len.into()
    }

    /// The Dr and Dw of one execution, one element or one lane.
    pub fn reads_and_writes(&self) -> (u8, u8) {
        let count =
            |write: bool| self.accesses.iter().flatten().filter(|access| access.is_write == write).count();
        (count(false) as u8, count(true) as u8)
    }

    /// Whether Intel's and AMD's CPUs give different results.
    pub fn is_vendor_specific(&self) -> bool {
        use Mnemonic::*;
        matches!(
            self.instruction.mnemonic(),
            Rcpps
                | Rcpss
                | Rsqrtps
                | Rsqrtss
                | Vrcpps
                | Vrcpss
                | Vrsqrtps
                | Vrsqrtss
                | Fsin
                | Fcos
                | Fsincos
                | Fptan
                | Fpatan
                | F2xm1
                | Fyl2x
                | Fyl2xp1
        )
    }

    pub fn mnemonic(&self) -> String {
        mnemonic(&self.instruction)
    }
}

fn mnemonic(instruction: &Instruction) -> String {
    format!("{:?}", instruction.mnemonic()).to_lowercase()
}

/// The fault for an instruction that some CPU runs and the engine cannot.
pub fn unsupported(instruction: &Instruction) -> Fault {
    let names = instruction.cpuid_features().iter().map(|feature| format!("{feature:?}"));
    let names = names.collect::<Vec<_>>().join(", ");
    let instruction_set = if names.contains("AVX512") { format!("AVX-512: {names}") } else { names };
    Fault::Unsupported { mnemonic: mnemonic(instruction), instruction_set }
}

fn client_request(bytes: &[u8]) -> Option<Intercepted> {
    match bytes.strip_prefix(REQUEST_PREAMBLE)?.first()? {
        0xdb => Some(Intercepted::ClientRequest),
        0xc9 => Some(Intercepted::UnredirectedAddress),
        _ => None,
    }
}

fn flow(instruction: &Instruction) -> Result<Flow, Fault> {
    if let Some(intercepted) = Intercepted::of(instruction) {
        return Ok(Flow::Intercepted(intercepted));
    }
    if is_refused(instruction) {
        return Err(unsupported(instruction));
    }
    if instruction.is_privileged() || instruction.mnemonic() == Mnemonic::Rdpmc {
        return Err(Fault::Protection);
    }
    let target = GuestAddr(instruction.near_branch_target());
    Ok(match (instruction.flow_control(), instruction.code()) {
        (FlowControl::Next, _) => repetition(instruction).unwrap_or(Flow::Next),
        (FlowControl::ConditionalBranch, _) => Flow::Conditional(target),
        (_, Code::Jmp_rel8_64 | Code::Jmp_rel32_64) => Flow::Jump(target),
        (_, Code::Call_rel32_64) => Flow::Call(target),
        (_, Code::Jmp_rm64) => Flow::IndirectJump,
        (_, Code::Call_rm64) => Flow::IndirectCall,
        (_, Code::Retnq | Code::Retnq_imm16) => Flow::Return,
        (_, Code::Syscall) => Flow::Syscall,
        (FlowControl::Exception, _) => return Err(Fault::Illegal),
        (_, Code::Int_imm8) if instruction.immediate8() != 0x80 => return Err(Fault::Protection),
        (_, Code::Int_imm8 | Code::Sysenter) => {
            let instruction_set = "32-bit x86 system calls".into();
            return Err(Fault::Unsupported { mnemonic: mnemonic(instruction), instruction_set });
        }
        _ => return Err(unsupported(instruction)),
    })
}

fn repetition(instruction: &Instruction) -> Option<Flow> {
    let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    (repeats && instruction.is_string_instruction()).then(|| Flow::Repeat {
        while_equal: (instruction.rflags_written() != 0).then(|| instruction.has_repe_prefix()),
    })
}

/// Refused on every host: instructions that need state which no engine keeps, or that would show the host.
fn is_refused(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    let needs_more_state = |feature: &CpuidFeature| {
        matches!(
            feature,
            AVX512F
                | AVX512DQ
                | AVX512BW
                | AMX_TILE
                | AMX_INT8
                | AMX_BF16
                | AMX_FP16
                | AMX_COMPLEX
                | PKU
                | RTM
                | HLE_or_RTM
                | WAITPKG
                | MONITORX
                | RDPRU
                | CLZERO
                | UINTR
        )
    };
    let is_segment = matches!(instruction.op0_register(), Register::FS | Register::GS);
    let has_implicit_address = instruction.is_string_instruction()
        || matches!(
            instruction.mnemonic(),
            Mnemonic::Xlatb | Mnemonic::Maskmovq | Mnemonic::Maskmovdqu | Mnemonic::Vmaskmovdqu
        );
    instruction.encoding() == EncodingKind::EVEX
        || instruction.cpuid_features().iter().any(needs_more_state)
        || (instruction.segment_prefix() == Register::GS && (has_implicit_address || instruction.is_vsib()))
        || match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Pop => is_segment,
            Mnemonic::Lfs | Mnemonic::Lgs | Mnemonic::Lsl | Mnemonic::Lar => true,
            Mnemonic::Sgdt | Mnemonic::Sidt | Mnemonic::Sldt | Mnemonic::Str | Mnemonic::Smsw => true,
            _ => false,
        }
}
