//! How threads fall asleep and are woken. Waking needs no access to the kernel, so `Drop` can do it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use crate::files::{Events, Interest};
use crate::process::Tid;

#[derive(Default)]
pub struct RunQueue(RefCell<VecDeque<Tid>>);

impl RunQueue {
    pub fn push(&self, tid: Tid) {
        self.0.borrow_mut().push_back(tid);
    }

    pub fn pop(&self) -> Option<Tid> {
        self.0.borrow_mut().pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn remove(&self, tid: Tid) {
        self.0.borrow_mut().retain(|&queued| queued != tid);
    }
}

/// The handle by which a thread is woken.
pub struct Sleeper {
    tid: Tid,
    run_queue: Rc<RunQueue>,
    asleep: Cell<bool>,
    /// Tells this sleep from earlier ones, whose entries in wait queues are left to go stale.
    nap: Cell<u64>,
}

impl Sleeper {
    pub fn new(tid: Tid, run_queue: &Rc<RunQueue>) -> Rc<Self> {
        Rc::new(Self { tid, run_queue: Rc::clone(run_queue), asleep: Cell::new(false), nap: Cell::new(0) })
    }

    pub fn sleep(&self) {
        self.asleep.set(true);
    }

    pub fn wake(&self) {
        if self.asleep.get() {
            self.stop_waiting();
            self.run_queue.push(self.tid);
        }
    }

    /// Leaves all wait queues.
    pub fn stop_waiting(&self) {
        self.asleep.set(false);
        self.nap.set(self.nap.get() + 1);
    }
}

/// Those who want to know when something changes. A thread that wakes tries its syscall again.
#[derive(Default)]
pub struct WaitQueue {
    waiters: RefCell<Vec<Waiter>>,
    interests: RefCell<Vec<Weak<Interest>>>,
}

struct Waiter {
    sleeper: Rc<Sleeper>,
    nap: u64,
    events: Events,
}

impl Waiter {
    fn is_current(&self) -> bool {
        self.sleeper.nap.get() == self.nap
    }
}

impl WaitQueue {
    pub fn add(&self, sleeper: &Rc<Sleeper>, events: Events) {
        let mut waiters = self.waiters.borrow_mut();
        if waiters.len() == waiters.capacity() {
            waiters.retain(Waiter::is_current);
        }
        waiters.push(Waiter { sleeper: Rc::clone(sleeper), nap: sleeper.nap.get(), events });
    }

    /// Tells an epoll instance of every change from now on, for as long as `interest` lives.
    pub fn watch(&self, interest: &Rc<Interest>) {
        let mut interests = self.interests.borrow_mut();
        interests.retain(|interest| interest.strong_count() > 0);
        interests.push(Rc::downgrade(interest));
    }

    pub fn wake(&self, events: Events) {
        self.waiters.borrow_mut().retain(|waiter| {
            if waiter.is_current() && waiter.events & events != 0 {
                waiter.sleeper.wake();
            }
            waiter.is_current()
        });
        for interest in self.interests.borrow().iter().filter_map(Weak::upgrade) {
            interest.notify(events);
        }
    }

    pub fn wake_all(&self) {
        self.wake(Events::MAX);
    }

    /// The events that anyone is waiting for.
    pub fn awaited(&self) -> Events {
        let (waiters, interests) = (self.waiters.borrow(), self.interests.borrow());
        let by_threads = waiters.iter().filter(|waiter| waiter.is_current()).map(|waiter| waiter.events);
        let by_epoll = interests.iter().filter_map(Weak::upgrade).map(|interest| interest.events());
        by_threads.chain(by_epoll).fold(0, |all, events| all | events)
    }
}
