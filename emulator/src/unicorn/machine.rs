//! Unicorn's C interface: registers, hooks, and one flat view of guest memory.
//!
//! The hooks are raw because they run for every block, and the registers because hooks read them.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};

use unicorn_engine::{
    Context, ControlType, HookType, MemType, Prot, TlbEntry, TlbType, TranslationBlock, Unicorn, uc_ctl,
    uc_emu_stop, uc_engine, uc_error, uc_hook_add, uc_reg_read2, uc_reg_write2, uc_version,
};

use crate::{Access, EngineError, GuestAddr, Memory, PAGE_SIZE, Protection};

pub type Handle = Unicorn<'static, ()>;

/// The crate silently links a system library if there is one. It ships 2.1.4 under its own number 2.1.5.
const VERSIONS: Range<u32> = 0x0201_0400..0x0202_0000;
/// Unicorn's physical address of a page that holds nothing but x86 breakpoints.
const FILLER_PAGE: u64 = 0;
const INT3: u8 = 0xcc;

pub fn internal(error: uc_error) -> EngineError {
    EngineError::Internal(format!("Unicorn answered {error:?}"))
}

/// Works only until the first use of the CPU.
pub fn set_code_cache_size(unicorn: &mut Handle, bytes: u32) -> Result<(), EngineError> {
    // SAFETY: the engine is alive, and this control takes one `uint32_t`.
    let status = unsafe { uc_ctl(unicorn.get_handle(), setting(ControlType::TCG_BUFFER_SIZE), bytes) };
    Result::from(status).map_err(internal)
}

fn setting(control: ControlType) -> ControlType {
    const WRITE: u32 = 1 << 30;
    ControlType(control.0 | WRITE)
}

/// The registers of a live [`Machine`]. Neither hooks nor the engine keep one beyond a call.
#[derive(Clone, Copy)]
pub struct Cpu(*mut uc_engine);

impl Cpu {
    pub fn of(unicorn: &Handle) -> Self {
        Self(unicorn.get_handle())
    }

    /// For registers of up to 8 bytes. Others read as zero.
    #[inline]
    pub fn get(self, register: impl Into<i32>) -> u64 {
        u64::from_le_bytes(self.get_bytes(register))
    }

    #[inline]
    pub fn set(self, register: impl Into<i32>, value: u64) {
        self.set_bytes(register, &value.to_le_bytes());
    }

    #[inline]
    pub fn get_bytes<const N: usize>(self, register: impl Into<i32>) -> [u8; N] {
        let (mut value, mut size) = (Aligned([0; N]), N);
        // SAFETY: the engine is alive, and it writes no more than `size` bytes.
        let status =
            unsafe { uc_reg_read2(self.0, register.into(), value.0.as_mut_ptr().cast(), &raw mut size) };
        debug_assert_eq!(status, uc_error::OK);
        value.0
    }

    #[inline]
    pub fn set_bytes<const N: usize>(self, register: impl Into<i32>, value: &[u8; N]) {
        let (value, mut size) = (Aligned(*value), N);
        // SAFETY: the engine is alive, and it reads no more than `size` bytes.
        let status =
            unsafe { uc_reg_write2(self.0, register.into(), value.0.as_ptr().cast(), &raw mut size) };
        debug_assert_eq!(status, uc_error::OK);
    }

    /// From a hook: ends the run before the block or instruction that the hook is about.
    pub fn stop(self) {
        // SAFETY: the engine is alive.
        unsafe { uc_emu_stop(self.0) };
    }

    pub fn flush_tlb(self) {
        // SAFETY: the engine is alive, and this control takes no argument.
        unsafe { uc_ctl(self.0, setting(ControlType::TLB_FLUSH)) };
    }
}

#[repr(align(8))]
struct Aligned<const N: usize>([u8; N]);

/// The answer to a miss in Unicorn's TLB.
pub enum Fill {
    /// The guest's page at this address, which the host must have mapped for at least these accesses.
    Page(GuestAddr, Protection),
    /// Something harmless to translate, which must never run.
    Filler,
    Fault,
}

/// What Unicorn calls as it runs.
pub trait Hooks {
    /// Before each run of a translated block.
    fn block(&mut self, cpu: Cpu, memory: &Memory, start: u64, size: u32);
    /// Before each hooked instruction, except one in an IT block whose condition fails.
    fn instruction(&mut self, cpu: Cpu, address: u64);
    /// After a block is translated, for the first time or again.
    fn translated(&mut self, start: u64);
    fn exception(&mut self, cpu: Cpu, number: u32);
    fn fill(&mut self, cpu: Cpu, memory: &Memory, page: GuestAddr, access: Access) -> Fill;
}

struct Shared<H> {
    hooks: H,
    /// Set by each call that may run a hook.
    memory: *const Memory,
    physical_offset: u64,
}

pub struct Machine<H> {
    unicorn: Handle,
    /// An owned box, which hooks reach through copies of this pointer.
    shared: NonNull<Shared<H>>,
    pristine: Context,
}

impl<H: Hooks> Machine<H> {
    /// Takes a CPU that is in user mode, for a guest whose addresses are below `end`.
    pub fn new(mut unicorn: Handle, hooks: H, end: GuestAddr) -> Result<Self, EngineError> {
        // SAFETY: null pointers ask for the packed version alone.
        let version = unsafe { uc_version(ptr::null_mut(), ptr::null_mut()) };
        if !VERSIONS.contains(&version) {
            let [major, minor, patch, _] = version.to_be_bytes();
            return Err(EngineError::Unavailable(format!(
                "icount was linked with the system's Unicorn {major}.{minor}.{patch}; \
                 build it again with UNICORN_NO_PKG_CONFIG=1"
            )));
        }
        let pristine = unicorn.context_init().map_err(internal)?;
        unicorn.ctl_set_tlb_type(TlbType::VIRTUAL).map_err(internal)?;
        // With a list of exits, even an empty one, no address ends a run by itself.
        unicorn.ctl_exits_enable().map_err(internal)?;
        let shared = Box::new(Shared { hooks, memory: ptr::null(), physical_offset: end.0 });
        let mut machine = Self { unicorn, shared: NonNull::from(Box::leak(shared)), pristine };
        machine.connect(end).map_err(internal)?;
        Ok(machine)
    }

    fn connect(&mut self, end: GuestAddr) -> Result<(), uc_error> {
        // Unicorn's regions do not scale, so one covers everything and the fill hook applies the real map.
        // SAFETY: Unicorn touches only the pages that the fill hook names, which the host has mapped.
        unsafe {
            self.unicorn.mem_map_ptr(
                end.0 + PAGE_SIZE,
                end.0 - PAGE_SIZE,
                Prot::ALL,
                PAGE_SIZE as *mut c_void,
            )
        }?;
        self.unicorn.mem_map(FILLER_PAGE, PAGE_SIZE, Prot::READ | Prot::EXEC)?;
        self.unicorn.mem_write(FILLER_PAGE, &[INT3; PAGE_SIZE as usize])?;
        let everywhere = 0..=u64::MAX;
        self.add_hook(HookType::BLOCK, on_block::<H> as _, everywhere.clone())?;
        self.add_hook(HookType::EDGE_GENERATED, on_translation::<H> as _, everywhere.clone())?;
        self.add_hook(HookType::INTR, on_exception::<H> as _, everywhere.clone())?;
        self.add_hook(HookType::TLB_FILL, on_fill::<H> as _, everywhere)?;
        // Each translation walks the whole TLB, unless a memory hook covers its virtual address. Stores take
        // the slow path if one covers their physical address. So physical addresses lie above virtual ones,
        // and this hook, which never fires, covers the latter. The walk is for data pages that become code,
        // whose entries the first fetch replaces anyway.
        self.add_hook(HookType::MEM_FETCH_PROT, never as _, 0..=end.0 - 1)
    }

    /// Translations made from now on call [`Hooks::instruction`] at these addresses.
    pub fn hook_instructions(&mut self, addresses: std::ops::RangeInclusive<u64>) -> Result<(), EngineError> {
        self.add_hook(HookType::CODE, on_instruction::<H> as _, addresses).map_err(internal)
    }

    fn add_hook(
        &mut self,
        kind: HookType,
        callback: *mut c_void,
        addresses: std::ops::RangeInclusive<u64>,
    ) -> Result<(), uc_error> {
        let (mut id, shared, (first, last)) = (0, self.shared.as_ptr().cast(), addresses.into_inner());
        // SAFETY: each callback has the signature for its kind, and `shared` outlives every run.
        unsafe { uc_hook_add(self.cpu().0, &raw mut id, kind.0 as c_int, callback, shared, first, last) }
            .into()
    }

    pub fn cpu(&self) -> Cpu {
        Cpu::of(&self.unicorn)
    }

    pub fn hooks(&mut self) -> &mut H {
        // SAFETY: hooks run only inside the methods that take `&mut self`.
        unsafe { &mut self.shared.as_mut().hooks }
    }

    /// Forgets all that the CPU holds beside its registers: the exclusive monitor and pending exceptions.
    pub fn reset(&mut self) {
        // This copies memory, and fails only for a context that holds a snapshot of the guest's.
        let restored = self.unicorn.context_restore(&self.pristine);
        debug_assert_eq!(restored, Ok(()));
    }

    /// Runs until a hook stops it or the guest faults. The guest writes `memory`.
    pub fn run(&mut self, memory: &mut Memory, start: u64) -> Result<(), uc_error> {
        self.lend(memory);
        self.unicorn.emu_start(start, 0, 0, 0)
    }

    /// Drops the translations that overlap `range`. This asks the fill hook for its first page.
    pub fn discard_translations(
        &mut self,
        memory: &Memory,
        range: Range<GuestAddr>,
    ) -> Result<(), EngineError> {
        self.lend(memory);
        self.unicorn.ctl_remove_cache(range.start.0, range.end.0).map_err(internal)
    }

    fn lend(&mut self, memory: &Memory) {
        // SAFETY: no hook is running.
        unsafe { self.shared.as_mut().memory = memory };
    }
}

impl<H> Drop for Machine<H> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and closing Unicorn runs no hook.
        drop(unsafe { Box::from_raw(self.shared.as_ptr()) });
    }
}

/// Whether the host has something behind a readable page. Beyond the end of a file it would raise `SIGBUS`.
pub fn is_backed(page: GuestAddr) -> bool {
    // SAFETY: this advice only faults the page in.
    let status =
        unsafe { libc::madvise(page.0 as *mut c_void, PAGE_SIZE as usize, libc::MADV_POPULATE_READ) };
    status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

impl<H> Shared<H> {
    #[inline]
    fn split(&mut self) -> (&mut H, &Memory) {
        // SAFETY: hooks run only inside the two calls that have just lent the memory. No hook calls another.
        (&mut self.hooks, unsafe { &*self.memory })
    }
}

extern "C" fn on_block<H: Hooks>(uc: *mut uc_engine, start: u64, size: u32, shared: &mut Shared<H>) {
    let (hooks, memory) = shared.split();
    hooks.block(Cpu(uc), memory, start, size);
}

extern "C" fn on_instruction<H: Hooks>(uc: *mut uc_engine, address: u64, _: u32, shared: &mut Shared<H>) {
    shared.hooks.instruction(Cpu(uc), address);
}

extern "C" fn on_translation<H: Hooks>(
    _: *mut uc_engine,
    new: &TranslationBlock,
    _: *const TranslationBlock,
    shared: &mut Shared<H>,
) {
    shared.hooks.translated(new.pc);
}

extern "C" fn on_exception<H: Hooks>(uc: *mut uc_engine, number: u32, shared: &mut Shared<H>) {
    shared.hooks.exception(Cpu(uc), number);
}

extern "C" fn on_fill<H: Hooks>(
    uc: *mut uc_engine,
    page: u64,
    kind: MemType,
    entry: &mut std::mem::MaybeUninit<TlbEntry>,
    shared: &mut Shared<H>,
) -> bool {
    let access = match kind {
        MemType::WRITE => Access::Write,
        MemType::FETCH => Access::Execute,
        _ => Access::Read,
    };
    let physical_offset = shared.physical_offset;
    let (hooks, memory) = shared.split();
    entry.write(match hooks.fill(Cpu(uc), memory, GuestAddr(page), access) {
        Fill::Page(page, protection) => {
            TlbEntry { paddr: page.0 + physical_offset, perms: Prot(protection.bits()) }
        }
        Fill::Filler => TlbEntry { paddr: FILLER_PAGE, perms: Prot::EXEC },
        Fill::Fault => return false,
    });
    true
}

extern "C" fn never(_: *mut uc_engine, _: MemType, _: u64, _: c_int, _: i64, _: *mut c_void) -> bool {
    false
}
