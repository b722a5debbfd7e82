//! A trie from the first bytes of instructions to small numbers. No key begins with another.

use crate::native::list::List;

/// An entry below this is a node's index, or zero for none. From here on it is a value.
const FIRST_VALUE: u16 = 8 << 10;

pub struct Heads {
    nodes: List<[u16; 256]>,
}

impl Default for Heads {
    fn default() -> Self {
        let mut nodes = List::default();
        nodes.push([0; 256]);
        Self { nodes }
    }
}

impl Heads {
    /// The value of the key that `bytes` begin with.
    #[inline(always)]
    pub fn find(&self, bytes: &[u8]) -> Option<u32> {
        let mut node = 0;
        for &byte in bytes {
            match self.nodes[node][usize::from(byte)] {
                entry @ FIRST_VALUE.. => return Some((entry - FIRST_VALUE).into()),
                0 => break,
                entry => node = entry.into(),
            }
        }
        None
    }

    /// Adds a key that is not there yet. Returns `None` if there is no room for it.
    pub fn insert(&mut self, key: &[u8], value: u32) -> Option<()> {
        let ((&last, before), mut node) = (key.split_last()?, 0);
        let entry = u16::try_from(value).ok()?.checked_add(FIRST_VALUE)?;
        for &byte in before {
            if self.nodes[node][usize::from(byte)] == 0 {
                self.nodes[node][usize::from(byte)] =
                    u16::try_from(self.nodes.len()).ok().filter(|&next| next < FIRST_VALUE)?;
                self.nodes.push([0; 256]);
            }
            node = self.nodes[node][usize::from(byte)].into();
        }
        self.nodes[node][usize::from(last)] = entry;
        Some(())
    }
}
