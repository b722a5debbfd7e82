//! Disassembles the bytes that a profile recorded. They are what ran, whatever has become of the binary.

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm, arm64, x86};
use rustc_hash::FxHashMap;

use super::{Excerpt, ExcerptRow};
use crate::text::{base_name, grouped, hex};
use crate::{Costs, Function, Instruction, InstructionSet, Metric, Profile};

pub struct Disassembler<'a> {
    profile: &'a Profile,
    /// The function whose first executed instruction is at each address of each object.
    entries: FxHashMap<(Option<u32>, u64), &'a str>,
    /// By instruction set, and whether for Thumb.
    engines: FxHashMap<(InstructionSet, bool), Option<Capstone>>,
}

fn engine(isa: InstructionSet, is_thumb: bool) -> Option<Capstone> {
    match isa {
        InstructionSet::X86_64 => Capstone::new().x86().mode(x86::ArchMode::Mode64).build(),
        InstructionSet::Aarch64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
        InstructionSet::Arm if is_thumb => Capstone::new().arm().mode(arm::ArchMode::Thumb).build(),
        InstructionSet::Arm => Capstone::new().arm().mode(arm::ArchMode::Arm).build(),
    }
    .ok()
}

/// Strings the instructions into runs that follow each other in memory.
///
/// Generated code may have had several instructions at one address. Each then goes to the run that ran as often.
fn runs(code: &[Instruction]) -> Vec<Vec<&Instruction>> {
    let mut runs: Vec<Vec<&Instruction>> = Vec::new();
    let mut open: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for instruction in code {
        let waiting = open.entry(instruction.address).or_default();
        let distance =
            |&at: &usize| runs[waiting[at]].last().map(|it| it.counts[0].abs_diff(instruction.counts[0]));
        let run =
            (0..waiting.len()).min_by_key(distance).map(|at| waiting.swap_remove(at)).unwrap_or_else(|| {
                runs.push(Vec::new());
                runs.len() - 1
            });
        runs[run].push(instruction);
        open.entry(instruction.address.wrapping_add(instruction.bytes.len() as u64)).or_default().push(run);
    }
    runs
}

impl<'a> Disassembler<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let entry = |function: &'a Function| {
            let is_arm = profile.object_of(function)?.isa == Some(InstructionSet::Arm);
            Some((
                (function.object, function.code.first()?.address & !u64::from(is_arm)),
                function.name.as_str(),
            ))
        };
        Self {
            profile,
            entries: profile.functions.iter().filter_map(entry).collect(),
            engines: FxHashMap::default(),
        }
    }

    /// The hottest blocks of `function`, up to about `most` instructions, or nothing if no code is recorded.
    pub fn excerpt(&mut self, function: &Function, metric: &Metric, most: usize) -> Option<Excerpt> {
        let object = self.profile.object_of(function).filter(|_| !function.code.is_empty())?;
        let runs = runs(&function.code);
        let blocks = runs.iter().flat_map(|run| {
            let blocks =
                run.chunk_by(|a, b| a.counts[0] == b.counts[0]).flat_map(|block| block.chunks(most.max(1)));
            blocks.enumerate().map(|(index, block)| (index == 0, block))
        });
        let blocks: Vec<(bool, &[&Instruction])> = blocks.collect();
        let mut by_heat: Vec<usize> = (0..blocks.len()).collect();
        by_heat.sort_by_cached_key(|&at| -blocks[at].1.iter().map(|it| metric.of(&it.counts)).sum::<i128>());
        let mut is_shown = vec![false; blocks.len()];
        let mut shown = 0;
        for at in by_heat {
            is_shown[at] = shown < most;
            shown += blocks[at].1.len();
        }

        let mut rows = Vec::new();
        let marked: Vec<_> = is_shown.into_iter().zip(blocks).collect();
        for group in marked.chunk_by(|a, b| a.0 == b.0 && !(b.0 && b.1.0)) {
            let code: Vec<&Instruction> = group.iter().flat_map(|(_, (_, block))| *block).copied().collect();
            if group[0].0 {
                if rows.last().is_some_and(|row: &ExcerptRow| !row.label.is_empty()) {
                    rows.push(ExcerptRow { text: "...".into(), ..ExcerptRow::default() });
                }
                self.disassemble(function, object.isa?, &code, &mut rows);
            } else {
                let mut costs = Costs::zero(self.profile.events.len());
                code.iter().for_each(|instruction| costs.add_counts(&instruction.counts));
                let text = format!("... {} colder instructions", grouped(code.len() as i128));
                rows.push(ExcerptRow { costs: Some(costs), text, ..ExcerptRow::default() });
            }
        }
        Some(Excerpt { heading: format!("instructions that ran, in {}", object.name()), rows })
    }

    /// `code` is consecutive. It is decoded in one go, since an IT block changes how the next instructions read.
    fn disassemble(
        &mut self,
        function: &Function,
        isa: InstructionSet,
        code: &[&Instruction],
        rows: &mut Vec<ExcerptRow>,
    ) {
        let thumb_bit = u64::from(isa == InstructionSet::Arm) & code[0].address;
        let engine = self.engines.entry((isa, thumb_bit == 1)).or_insert_with(|| engine(isa, thumb_bit == 1));
        let mut texts: Vec<String> = Vec::new();
        while texts.len() < code.len() {
            let rest = &code[texts.len()..code.len().min(texts.len() + 512)];
            let bytes: Vec<u8> =
                rest.iter().flat_map(|instruction| instruction.bytes.iter().copied()).collect();
            let decoded =
                engine.as_ref().and_then(|it| it.disasm_all(&bytes, rest[0].address ^ thumb_bit).ok());
            let mut decoded = decoded.iter().flat_map(|all| all.iter());
            for instruction in rest {
                let (mut parts, mut len) = (Vec::new(), 0);
                while len < instruction.bytes.len()
                    && let Some(part) = decoded.next()
                {
                    len += part.len();
                    let operands = part.op_str().unwrap_or_default();
                    let target = operands.trim_start_matches('#').strip_prefix("0x");
                    let callee = target.and_then(|it| {
                        self.entries.get(&(function.object, u64::from_str_radix(it, 16).ok()?))
                    });
                    let callee = callee.map(|name| format!(" <{name}>")).unwrap_or_default();
                    parts.push(
                        format!("{} {operands}{callee}", part.mnemonic().unwrap_or_default())
                            .trim()
                            .to_owned(),
                    );
                }
                if len == 0 || len != instruction.bytes.len() {
                    texts.push(if instruction.bytes.is_empty() {
                        "(not recorded)".into()
                    } else {
                        format!("(bytes {})", hex(&instruction.bytes))
                    });
                    break;
                }
                texts.push(parts.join("; "));
            }
        }
        for (instruction, text) in code.iter().zip(texts) {
            let mut remark = String::new();
            if instruction.line != 0 {
                remark = format!("{}:{}", base_name(self.profile.file(instruction.file)), instruction.line);
            }
            if let Some(call) = instruction.inlined {
                remark = format!("{remark} in {}", self.profile.inlined[call as usize].name);
            }
            let costs = Some(instruction.counts.iter().copied().collect());
            rows.push(ExcerptRow {
                costs,
                label: format!("{:#x}", instruction.address ^ thumb_bit),
                text,
                remark,
            });
        }
    }
}
