//! Decodes instructions quickly, by remembering what their first bytes mean.
//!
//! An instruction's *head* is all that comes before its displacement and immediate. The head decides its
//! *shape*, which is all that translation needs to know. Programs have millions of instructions and only
//! thousands of heads, and looking one up takes a fraction of the time of a full decoder.

use iced_x86::{Code, Encoder, EncodingKind, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use super::heads::Heads;
use super::ops::{Accesses, Kind, Op, Shape, ShapeId};
use super::relocation::{Relocation, relocation};
use crate::GuestAddr;
use crate::native::assembler::{Condition, Reg};
use crate::native::list::List;
use crate::x86::{Address, DataAccess, Decoded, Decoder, Flow, Undecodable};

/// The head of `rol $3, %rdi`, with which a client request begins.
const REQUEST_HEAD: &[u8] = &[0x48, 0xc1, 0xc7];

pub struct Shapes {
    shapes: List<Shape>,
    accesses: List<Accesses>,
    pub relocations: Vec<Relocation>,
    by_head: Heads,
    /// The few whose head does not decide their shape.
    by_bytes: FxHashMap<Vec<u8>, ShapeId>,
    decoder: Decoder,
    encoder: Encoder,
}

impl Default for Shapes {
    fn default() -> Self {
        let (shapes, accesses, relocations, by_head, by_bytes, decoder) = Default::default();
        Self { shapes, accesses, relocations, by_head, by_bytes, decoder, encoder: Encoder::new(64) }
    }
}

impl Shapes {
    #[inline]
    pub fn of(&self, op: &Op) -> &Shape {
        &self.shapes[op.shape.0 as usize]
    }

    /// The first or the second access that `op` makes.
    #[inline]
    pub fn access(&self, op: &Op, index: u8) -> Option<DataAccess> {
        let accesses = &self.accesses[op.shape.0 as usize];
        let mut access = accesses.both[usize::from(index)]?;
        if accesses.explicit == Some(index) {
            access.address.displacement =
                access.address.displacement.wrapping_add(op.displacement(self.of(op)));
        }
        Some(access)
    }

    /// Decodes the instruction that `code` begins with.
    #[inline(always)]
    pub fn decode(&mut self, address: GuestAddr, code: &[u8]) -> Result<Op, Undecodable> {
        match code.first_chunk().and_then(|bytes| Some((*bytes, self.by_head.find(bytes)?))) {
            Some((bytes, shape)) => Ok(Op { address, bytes, shape: ShapeId(shape) }),
            None => self.learn(address, code),
        }
    }

    #[cold]
    fn learn(&mut self, address: GuestAddr, code: &[u8]) -> Result<Op, Undecodable> {
        let decoded = self.decoder.decode(address, code)?;
        let (whole, head) = (&code[..decoded.len.into()], &code[..decoded.head_len.into()]);
        let known = self.by_head.find(head).map(ShapeId).or_else(|| self.by_bytes.get(whole).copied());
        let shape = known.unwrap_or(ShapeId(self.shapes.len() as u32));
        if known.is_none() {
            let kind = self.kind(&decoded);
            self.shapes.push(Shape::new(&decoded, kind));
            self.accesses.push(Accesses::new(&decoded));
            let head_decides = head != REQUEST_HEAD
                && decoded.instruction.mnemonic() != Mnemonic::Int
                && decoded.instruction.encoding() != EncodingKind::D3NOW;
            if !head_decides || self.by_head.insert(head, shape.0).is_none() {
                self.by_bytes.insert(whole.to_vec(), shape);
            }
        }
        Ok(Op { address, bytes: std::array::from_fn(|at| code.get(at).copied().unwrap_or(0)), shape })
    }

    fn kind(&mut self, decoded: &Decoded) -> Kind {
        let instruction = &decoded.instruction;
        let first_register = || Reg(instruction.op0_register().number() as u8);
        let target_register = || (instruction.op0_kind() == OpKind::Register).then(first_register);
        let stores_x87_addresses = matches!(instruction.mnemonic(), Mnemonic::Fnstenv | Mnemonic::Fnsave);
        match decoded.flow {
            Flow::Jump(_) => Kind::Jump,
            Flow::Call(_) => Kind::Call,
            Flow::Conditional(_) if instruction.is_jcc_short_or_near() => {
                Kind::Conditional(Condition(instruction.condition_code() as u8 - 1))
            }
            Flow::Conditional(_) => Kind::OnCount(counting_opcode(instruction.code())),
            Flow::IndirectJump => Kind::IndirectJump(target_register()),
            Flow::IndirectCall => Kind::IndirectCall(target_register()),
            Flow::Return => Kind::Return,
            Flow::Repeat { .. } => Kind::Repeat,
            Flow::Syscall => Kind::Syscall,
            Flow::Intercepted(_) => Kind::Intercepted,
            Flow::Next if decoded.lanes.is_some() => Kind::Lanes,
            Flow::Next if stores_x87_addresses || Address::behind_gs(instruction).is_some() => Kind::Awkward,
            Flow::Next if !instruction.is_ip_rel_memory_operand() => Kind::Plain,
            Flow::Next if instruction.memory_base() == Register::EIP => Kind::Awkward,
            Flow::Next
                if instruction.mnemonic() == Mnemonic::Lea && instruction.op0_register().size() >= 4 =>
            {
                Kind::RelativeLea { to: first_register(), is_narrow: instruction.op0_register().size() == 4 }
            }
            Flow::Next => match (relocation(decoded, &mut self.encoder), self.relocations.len().try_into()) {
                (Some(relocation), Ok(index)) => {
                    self.relocations.push(relocation);
                    Kind::Relative(index)
                }
                _ => Kind::Awkward,
            },
        }
    }
}

/// The bytes before the displacement of a branch on rcx, the first of which is a prefix for ecx or padding.
fn counting_opcode(code: Code) -> [u8; 2] {
    let is_narrow = matches!(
        code,
        Code::Jecxz_rel8_64 | Code::Loop_rel8_64_ECX | Code::Loope_rel8_64_ECX | Code::Loopne_rel8_64_ECX
    );
    let opcode = match code.mnemonic() {
        Mnemonic::Loopne => 0xe0,
        Mnemonic::Loope => 0xe1,
        Mnemonic::Loop => 0xe2,
        _ => 0xe3,
    };
    [if is_narrow { 0x67 } else { 0x90 }, opcode]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes at every offset of `code`, so that most instructions meet a shape that another one taught.
    fn assert_agrees_with_the_full_decoder(code: &[u8]) {
        let (mut shapes, mut decoder, mut agreed) = (Shapes::default(), Decoder::default(), 0);
        for offset in 0..code.len() {
            let address = GuestAddr(0x1234_5678_9000 + offset as u64);
            let (op, decoded) =
                match (shapes.decode(address, &code[offset..]), decoder.decode(address, &code[offset..])) {
                    (Ok(op), Ok(decoded)) => (op, decoded),
                    (quick, full) => {
                        assert_eq!(quick.err(), full.err(), "at {offset}");
                        continue;
                    }
                };
            let (shape, context) = (*shapes.of(&op), &op.bytes[..decoded.len.into()]);
            assert_eq!(shape, Shape::new(&decoded, shape.kind), "{context:x?}");
            match (shape.kind, shapes.kind(&decoded)) {
                (Kind::Relative(known), Kind::Relative(_)) => {
                    assert_eq!(shapes.relocations.pop(), Some(shapes.relocations[usize::from(known)]));
                }
                (known, fresh) => assert_eq!(known, fresh, "{context:x?}"),
            }
            let cut = |access: Option<DataAccess>| {
                access.map(|mut access| {
                    access.address.displacement &= u64::MAX >> (32 * u8::from(access.address.narrow));
                    access
                })
            };
            assert_eq!(
                [0, 1].map(|index| cut(shapes.access(&op, index))),
                decoded.accesses.map(cut),
                "{context:x?}"
            );
            if let Flow::Jump(target) | Flow::Call(target) | Flow::Conditional(target) = decoded.flow {
                assert_eq!(op.target(&shape), target, "{context:x?}");
            }
            agreed += 1;
        }
        assert!(agreed > code.len() / 2 && shapes.shapes.len() < agreed / 2);
    }

    #[test]
    fn remembered_shapes_are_those_of_compiled_code() {
        let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let samples = program.chunks(1024).step_by(program.len() / (400 << 10) + 1);
        assert_agrees_with_the_full_decoder(&samples.collect::<Vec<_>>().concat());
    }

    #[test]
    fn remembered_shapes_are_those_of_random_bytes() {
        let telling =
            [0x0f, 0x48, 0x41, 0x64, 0x65, 0x66, 0x67, 0xf3, 0xc5, 0xff, 0x8f, 0x05, 0x04, 0x24, 0x44, 0x84];
        let mut random = fastrand::Rng::with_seed(1);
        let byte = |_| if random.bool() { random.u8(..) } else { telling[random.usize(..telling.len())] };
        assert_agrees_with_the_full_decoder(&(0..600_000).map(byte).collect::<Vec<_>>());
    }
}
