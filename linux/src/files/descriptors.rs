//! A process's table of descriptors. The host's own numbers never show in it.

use std::rc::Rc;

use super::OpenFile;
use crate::errno::{EBADF, Result};
use crate::fs::LockOwner;
use crate::process::Pid;

pub struct Descriptor {
    pub file: Rc<OpenFile>,
    pub close_on_exec: bool,
    owner: Pid,
}

impl Drop for Descriptor {
    /// Closing any descriptor of a file drops all of the process's record locks on it.
    fn drop(&mut self) {
        self.file.inode.locks.release(LockOwner::Process(self.owner), self.file.object.on_disk());
    }
}

pub struct Descriptors {
    owner: Pid,
    slots: Vec<Option<Descriptor>>,
    /// Every slot below this is in use.
    dense_below: usize,
}

impl Descriptors {
    pub fn new(owner: Pid) -> Self {
        Self { owner, slots: Vec::new(), dense_below: 0 }
    }

    pub fn copy_for(&self, child: Pid) -> Self {
        let mut copy = Self::new(child);
        for (fd, descriptor) in self.iter() {
            copy.set(fd, Rc::clone(&descriptor.file), descriptor.close_on_exec);
        }
        copy
    }

    pub fn get(&self, fd: i32) -> Result<&Descriptor> {
        self.slots.get(fd as usize).and_then(Option::as_ref).ok_or(EBADF)
    }

    pub fn get_mut(&mut self, fd: i32) -> Result<&mut Descriptor> {
        self.slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(EBADF)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Descriptor)> {
        self.slots.iter().enumerate().filter_map(|(fd, slot)| Some((fd, slot.as_ref()?)))
    }

    pub fn first_free(&mut self, lowest: usize) -> usize {
        let free_from =
            |from: usize| from + self.slots.iter().skip(from).take_while(|slot| slot.is_some()).count();
        self.dense_below = free_from(self.dense_below);
        free_from(self.dense_below.max(lowest))
    }

    /// Closes whatever was there.
    pub fn set(&mut self, fd: usize, file: Rc<OpenFile>, close_on_exec: bool) {
        self.slots.resize_with(self.slots.len().max(fd + 1), || None);
        self.slots[fd] = Some(Descriptor { file, close_on_exec, owner: self.owner });
    }

    pub fn close(&mut self, fd: i32) -> Result<()> {
        self.slots.get_mut(fd as usize).and_then(Option::take).ok_or(EBADF)?;
        self.dense_below = self.dense_below.min(fd as usize);
        Ok(())
    }

    /// Closes each descriptor for which `keep` says no.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, &mut Descriptor) -> bool) {
        for (fd, slot) in self.slots.iter_mut().enumerate() {
            slot.take_if(|descriptor| !keep(fd, descriptor));
        }
        self.dense_below = 0;
    }
}
