//! Patches exits to lead straight to their fragments, and back to the dispatcher.

use super::arena::Arena;
use super::assembler::{CALL, HostAddr, JUMP, JUMP_BYTES, NOP_OVER_THREE, branch_bytes};
use super::records::{ExitId, FragmentId, Records};
use super::translate::{CALL_ENTRY_BYTES, unlinked_site};

/// Does nothing to an exit that is linked already.
pub fn link(arena: &mut Arena, records: &mut Records, id: ExitId, to: FragmentId) {
    let (exit, fragment) = (&mut records.exits[id.index()], &mut records.fragments[to.index()]);
    if { exit.next_incoming }.is_some() {
        return;
    }
    exit.next_incoming = fragment.incoming.replace(id).or(Some(id));
    let (site, entry) = (arena.layout.address_at(exit.site), arena.layout.address_at(fragment.entry));
    let call_entry = HostAddr(entry.0 - CALL_ENTRY_BYTES);
    let bytes = match exit.kind.is_direct_call() {
        true => branch_bytes(CALL, site, call_entry),
        false if site.plus(JUMP_BYTES) == call_entry => NOP_OVER_THREE,
        false => branch_bytes(JUMP, site, entry),
    };
    arena.write(site, &bytes);
}

/// Unlinks every exit that leads to `from`, or links it to `successor` instead.
pub fn divert(arena: &mut Arena, records: &mut Records, from: FragmentId, successor: Option<FragmentId>) {
    let mut incoming = records.fragment_mut(from).incoming.take();
    while let Some(id) = incoming {
        let exit = records.exit(id);
        incoming = { exit.next_incoming }.filter(|&next| next != id);
        records.exits[id.index()].next_incoming = None;
        let site = arena.layout.address_at(exit.site);
        match successor {
            Some(successor) => link(arena, records, id, successor),
            None if exit.kind.is_direct_call() => {
                arena.write(site, &branch_bytes(CALL, site, arena.gates.leave_from_call))
            }
            None => arena.write(site, &unlinked_site(id, &exit, site)),
        }
    }
}
