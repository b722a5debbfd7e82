//! An ELF file's headers, and the mappings that they ask for.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use emulator::{Contents, GUEST_END, GuestAddr, MapError, MapRequest, Memory, PAGE_SIZE, Protection};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{ET_CORE, ET_DYN, ET_EXEC, ET_REL};
use goblin::elf::program_header::{PT_GNU_STACK, PT_INTERP, PT_LOAD};
use goblin::elf::{Elf, Header, ProgramHeader};
use recording::{Backing, Isa};
use rustix::io::Errno;

use crate::error::Refusal;
use crate::files::{Executable, Files};
use crate::foreign::identify;

const PATH_MAX: u64 = 4096;

pub(crate) struct Object {
    pub isa: Isa,
    pub backing: Backing,
    pub header: Header,
    /// The pages that its segments cover, at their link-time addresses.
    pub span: Range<u64>,
    program_headers: Vec<ProgramHeader>,
    file: File,
}

impl Object {
    pub fn parse(executable: Executable, files: &mut dyn Files) -> Result<Self, Refusal> {
        let Executable { file, host_path, head } = executable;
        let isa = identify(&head)?;
        let container = if isa == Isa::Arm { Container::Little } else { Container::Big };
        let context = Ctx::new(container, Endian::Little);
        if head.len() < Header::size(context) {
            return Err(truncated());
        }
        let header = Elf::parse_header(&head).map_err(|_| damaged("ELF header"))?;
        match header.e_type {
            ET_EXEC | ET_DYN => {}
            ET_REL => return Err(Refusal::format("it is an object file, which must be linked first")),
            ET_CORE => return Err(Refusal::format("it is a core dump")),
            _ => return Err(damaged("ELF header")),
        }
        let (size, count) = (ProgramHeader::size(context), usize::from(header.e_phnum));
        if usize::from(header.e_phentsize) != size {
            return Err(damaged("ELF header"));
        }
        let file_size = file.metadata()?.len();
        if header.e_phoff > file_size {
            return Err(truncated());
        }
        let mut table = vec![0; size * count];
        file.read_exact_at(&mut table, header.e_phoff)?;
        let program_headers =
            ProgramHeader::parse(&table, 0, count, context).map_err(|_| damaged("table of segments"))?;
        let span = checked_span(&program_headers, file_size)?;
        let backing = files.backing(&file, &host_path);
        Ok(Self { isa, backing, header, span, program_headers, file })
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type == ET_DYN
    }

    /// What the distance between its link-time and its guest addresses must be a multiple of.
    pub fn alignment(&self) -> u64 {
        let alignments =
            self.segments().map(|segment| segment.p_align).filter(|align| align.is_power_of_two());
        alignments.fold(PAGE_SIZE, u64::max)
    }

    pub fn interpreter(&self) -> Result<Option<PathBuf>, Refusal> {
        let Some(entry) = self.entry_of_type(PT_INTERP) else { return Ok(None) };
        if !(2..=PATH_MAX).contains(&entry.p_filesz) {
            return Err(damaged("interpreter's name"));
        }
        let mut name = vec![0; entry.p_filesz as usize];
        self.file.read_exact_at(&mut name, entry.p_offset)?;
        let len = name.iter().position(|&byte| byte == 0).ok_or_else(|| damaged("interpreter's name"))?;
        Ok(Some(OsStr::from_bytes(&name[..len]).into()))
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.entry_of_type(PT_GNU_STACK).map_or(self.isa == Isa::Arm, ProgramHeader::is_executable)
    }

    /// The link-time address of the program headers, or zero if no segment holds them.
    pub fn program_headers_address(&self) -> u64 {
        let offset = self.header.e_phoff;
        self.segments()
            .find(|segment| offset.wrapping_sub(segment.p_offset) < segment.p_filesz)
            .map_or(0, |segment| segment.p_vaddr + (offset - segment.p_offset))
    }

    /// Maps each segment at its link-time address plus `bias`.
    pub fn map(&self, memory: &mut Memory, bias: GuestAddr) -> Result<(), MapError> {
        self.segments().try_for_each(|segment| self.map_segment(memory, bias + segment.p_vaddr, segment))
    }

    fn map_segment(
        &self,
        memory: &mut Memory,
        start: GuestAddr,
        segment: &ProgramHeader,
    ) -> Result<(), MapError> {
        let mut protection = Protection::empty();
        protection.set(Protection::READ, segment.is_read());
        protection.set(Protection::WRITE, segment.is_write());
        protection.set(Protection::EXECUTE, segment.is_executable());
        let mut zeros = start.page_start();
        if segment.p_filesz > 0 {
            let file_end = start + segment.p_filesz;
            zeros = file_end.page_end();
            let offset = segment.p_offset - segment.p_offset % PAGE_SIZE;
            memory.map(MapRequest {
                start: start.page_start(),
                len: zeros - start.page_start(),
                protection,
                shared: false,
                contents: Contents::File { file: self.file.as_fd(), offset },
                backing: self.backing.clone(),
            })?;
            if segment.p_memsz > segment.p_filesz && segment.is_write() {
                let rest_of_page = memory.writable(file_end, (zeros - file_end) as usize);
                rest_of_page.map_err(|_| MapError::Refused(Errno::FAULT))?.fill(0);
            }
        }
        let end = (start + segment.p_memsz).page_end();
        if end > zeros {
            let protection = protection | Protection::READ | Protection::WRITE;
            memory.map(MapRequest::anonymous(zeros, end - zeros, protection))?;
        }
        Ok(())
    }

    fn segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        segments(&self.program_headers)
    }

    fn entry_of_type(&self, kind: u32) -> Option<&ProgramHeader> {
        self.program_headers.iter().find(|entry| entry.p_type == kind)
    }
}

fn segments(program_headers: &[ProgramHeader]) -> impl Iterator<Item = &ProgramHeader> {
    program_headers.iter().filter(|entry| entry.p_type == PT_LOAD && entry.p_memsz > 0)
}

fn checked_span(program_headers: &[ProgramHeader], file_size: u64) -> Result<Range<u64>, Refusal> {
    let (mut lowest, mut highest) = (u64::MAX, 0);
    for segment in segments(program_headers) {
        let in_file = segment.p_filesz > 0;
        if in_file && segment.p_offset.saturating_add(segment.p_filesz) > file_size {
            return Err(truncated());
        }
        let is_misaligned = in_file && segment.p_offset % PAGE_SIZE != segment.p_vaddr % PAGE_SIZE;
        if is_misaligned || segment.p_filesz > segment.p_memsz {
            return Err(damaged("table of segments"));
        }
        lowest = lowest.min(segment.p_vaddr);
        highest = highest.max(segment.p_vaddr.saturating_add(segment.p_memsz));
    }
    match highest {
        0 => Err(Refusal::format("it has no segment to load")),
        end if end > GUEST_END.0 => Err(does_not_fit()),
        end => Ok(GuestAddr(lowest).page_start().0..GuestAddr(end).page_end().0),
    }
}

pub(crate) fn does_not_fit() -> Refusal {
    Refusal::new(Errno::NOMEM, "its segments do not fit in the guest's address space")
}

fn truncated() -> Refusal {
    Refusal::format("the file is truncated")
}

fn damaged(part: &str) -> Refusal {
    Refusal::format(format!("its {part} is damaged"))
}
