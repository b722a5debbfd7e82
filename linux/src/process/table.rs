//! Threads or processes by id. Ids count up from the first pid, and are never used again.

use std::ops::{Index, IndexMut};

use crate::machine::FIRST_PID;

pub struct Table<T> {
    slots: Vec<Option<Box<T>>>,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), len: 0 }
    }
}

fn index(id: u32) -> usize {
    id.wrapping_sub(FIRST_PID) as usize
}

impl<T> Table<T> {
    pub fn get(&self, id: u32) -> Option<&T> {
        self.slots.get(index(id))?.as_deref()
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.slots.get_mut(index(id))?.as_deref_mut()
    }

    /// `id` is not in use.
    pub fn insert(&mut self, id: u32, value: T) {
        self.slots.resize_with(self.slots.len().max(index(id) + 1), || None);
        self.slots[index(id)] = Some(Box::new(value));
        self.len += 1;
    }

    pub fn remove(&mut self, id: u32) -> Option<Box<T>> {
        self.slots.get_mut(index(id))?.take().inspect(|_| self.len -= 1)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl<T> Index<u32> for Table<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, id: u32) -> &T {
        self.get(id).expect("the kernel holds only ids that exist")
    }
}

impl<T> IndexMut<u32> for Table<T> {
    #[track_caller]
    fn index_mut(&mut self, id: u32) -> &mut T {
        self.get_mut(id).expect("the kernel holds only ids that exist")
    }
}
