//! `epoll`, with a list of what may be ready, so that a wait costs nothing for what is not.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use super::{ALWAYS_REPORTED, Events, FileObject, OpenFile, READABLE, events_if};
use crate::errno::{EEXIST, ELOOP, ENOENT, EPERM, Result, require};
use crate::kernel::Kernel;
use crate::sched::WaitQueue;

const EDGE_TRIGGERED: Events = libc::EPOLLET as Events;
const ONE_SHOT: Events = libc::EPOLLONESHOT as Events;

#[derive(Default)]
pub struct Epoll {
    /// By descriptor and the address of its file, which is only ever compared for equality.
    interests: RefCell<BTreeMap<(i32, usize), Rc<Interest>>>,
    candidates: RefCell<VecDeque<Weak<Interest>>>,
    queue: WaitQueue,
}

pub struct Interest {
    epoll: Weak<Epoll>,
    file: Weak<OpenFile>,
    events: Cell<Events>,
    data: Cell<u64>,
    is_candidate: Cell<bool>,
}

fn key(fd: i32, file: &Rc<OpenFile>) -> (i32, usize) {
    (fd, Rc::as_ptr(file) as usize)
}

impl Interest {
    pub fn events(&self) -> Events {
        events_if(self.file.strong_count() > 0, self.events.get())
    }

    pub fn notify(self: &Rc<Self>, events: Events) {
        let Some(epoll) = self.epoll.upgrade().filter(|_| events & self.events() != 0) else { return };
        if !self.is_candidate.replace(true) {
            epoll.candidates.borrow_mut().push_back(Rc::downgrade(self));
        }
        epoll.queue.wake(READABLE);
    }

    fn ready(&self, kernel: &mut Kernel) -> Events {
        self.file.upgrade().map_or(0, |file| file.object.ready(kernel, self.events.get()) & self.events.get())
    }

    fn set(self: &Rc<Self>, kernel: &mut Kernel, events: Events, data: u64) {
        self.events.set(events | ALWAYS_REPORTED);
        self.data.set(data);
        self.notify(self.ready(kernel));
    }
}

impl Epoll {
    pub fn add(
        self: &Rc<Self>,
        kernel: &mut Kernel,
        fd: i32,
        file: &Rc<OpenFile>,
        events: Events,
        data: u64,
    ) -> Result<()> {
        let queue = file.object.queue().ok_or(EPERM)?;
        require(!file.is::<Epoll>().is_some_and(|inner| inner.reaches(self)), ELOOP)?;
        self.forget_closed(fd);
        require(!self.interests.borrow().contains_key(&key(fd, file)), EEXIST)?;
        let interest = Rc::new(Interest {
            epoll: Rc::downgrade(self),
            file: Rc::downgrade(file),
            events: Cell::new(0),
            data: Cell::new(0),
            is_candidate: Cell::new(false),
        });
        queue.watch(&interest);
        interest.set(kernel, events, data);
        self.interests.borrow_mut().insert(key(fd, file), interest);
        Ok(())
    }

    pub fn modify(
        &self,
        kernel: &mut Kernel,
        fd: i32,
        file: &Rc<OpenFile>,
        events: Events,
        data: u64,
    ) -> Result<()> {
        let interest = self.interests.borrow().get(&key(fd, file)).cloned().ok_or(ENOENT)?;
        interest.set(kernel, events, data);
        Ok(())
    }

    pub fn remove(&self, fd: i32, file: &Rc<OpenFile>) -> Result<()> {
        self.interests.borrow_mut().remove(&key(fd, file)).map(drop).ok_or(ENOENT)
    }

    fn forget_closed(&self, fd: i32) {
        let mut interests = self.interests.borrow_mut();
        interests
            .extract_if((fd, 0)..=(fd, usize::MAX), |_, interest| interest.file.strong_count() == 0)
            .for_each(drop);
    }

    fn reaches(&self, other: &Epoll) -> bool {
        let interests = self.interests.borrow();
        let mut files = interests.values().filter_map(|interest| interest.file.upgrade());
        std::ptr::eq(self, other)
            || files.any(|file| file.is::<Epoll>().is_some_and(|inner| inner.reaches(other)))
    }

    /// Takes up to `most` events, each with its data.
    pub fn collect(&self, kernel: &mut Kernel, most: usize) -> Vec<(Events, u64)> {
        let mut found = Vec::new();
        let count = self.candidates.borrow().len();
        for _ in 0..count {
            if found.len() == most {
                break;
            }
            let Some(interest) = self.candidates.borrow_mut().pop_front().and_then(|weak| weak.upgrade())
            else {
                continue;
            };
            interest.is_candidate.set(false);
            let ready = interest.ready(kernel);
            if ready == 0 {
                continue;
            }
            found.push((ready, interest.data.get()));
            if interest.events.get() & ONE_SHOT != 0 {
                interest.events.set(0);
            } else if interest.events.get() & EDGE_TRIGGERED == 0 {
                interest.notify(ready);
            }
        }
        found
    }
}

impl FileObject for Epoll {
    fn ready(&self, kernel: &mut Kernel, _wanted: Events) -> Events {
        let candidates: Vec<_> = self.candidates.borrow().iter().filter_map(Weak::upgrade).collect();
        events_if(candidates.iter().any(|interest| interest.ready(kernel) != 0), READABLE)
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }
}
