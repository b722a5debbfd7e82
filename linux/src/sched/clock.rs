//! Virtual time, and the alarms set on it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::WaitQueue;
use crate::machine::NANOS_PER_SECOND;
use crate::process::{Pid, Tid};

/// A deadline this late, 146 years into a run, never comes.
pub const NEVER: u64 = 1 << 62;

/// A date, or a length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub seconds: i64,
    pub nanos: u32,
}

impl Time {
    pub fn from_nanos(nanos: u64) -> Self {
        Self { seconds: (nanos / NANOS_PER_SECOND) as i64, nanos: (nanos % NANOS_PER_SECOND) as u32 }
    }

    /// The nanoseconds from `origin` to this, from zero to [`NEVER`].
    pub fn since(self, origin: Time) -> u64 {
        let total =
            |time: Time| i128::from(time.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(time.nanos);
        (total(self) - total(origin)).clamp(0, NEVER.into()) as u64
    }

    pub fn as_nanos(self) -> u64 {
        self.since(Time::default())
    }
}

pub enum Alarm {
    Thread(Tid),
    Timer(Pid, i32),
    Readable(Rc<WaitQueue>),
}

/// An alarm's time, and then the order in which it was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AlarmKey(u64, u64);

pub struct Clock {
    /// Nanoseconds since the run began.
    pub now: u64,
    pub epoch: Time,
    alarms: BTreeMap<AlarmKey, Alarm>,
    alarms_set: u64,
    /// No alarm is earlier than this.
    quiet_until: u64,
}

impl Clock {
    pub fn new(epoch: i64) -> Self {
        let epoch = Time { seconds: epoch, nanos: 0 };
        Self { now: 0, epoch, alarms: BTreeMap::new(), alarms_set: 0, quiet_until: NEVER }
    }

    pub fn date(&self) -> Time {
        let elapsed = Time::from_nanos(self.now);
        Time { seconds: self.epoch.seconds + elapsed.seconds, ..elapsed }
    }

    pub fn after(&self, nanos: u64) -> u64 {
        self.now.saturating_add(nanos).min(NEVER)
    }

    pub fn set_alarm(&mut self, time: u64, alarm: Alarm) -> Option<AlarmKey> {
        (time < NEVER).then(|| {
            self.alarms_set += 1;
            self.quiet_until = self.quiet_until.min(time);
            let key = AlarmKey(time, self.alarms_set);
            self.alarms.insert(key, alarm);
            key
        })
    }

    pub fn cancel(&mut self, key: Option<AlarmKey>) {
        if let Some(key) = key {
            self.alarms.remove(&key);
        }
    }

    pub fn next_alarm(&self) -> Option<u64> {
        self.alarms.first_key_value().map(|(key, _)| key.0)
    }

    pub fn is_alarm_due(&self) -> bool {
        self.now >= self.quiet_until
    }

    pub fn take_due_alarm(&mut self) -> Option<Alarm> {
        self.quiet_until = self.next_alarm().unwrap_or(u64::MAX);
        if self.is_alarm_due() { self.alarms.pop_first().map(|(_, alarm)| alarm) } else { None }
    }
}
