//! Function calls on a timeline, in the JSON trace format that Perfetto and Chrome open. Nothing is kept.

use std::io::{self, BufWriter, Write};

use serde_json::json;

pub struct TraceWriter<'a>(BufWriter<&'a mut dyn Write>);

/// A name that is escaped once, to be written many times.
pub struct TraceName(String);

impl TraceName {
    pub fn new(name: &str) -> Self {
        Self(json!(name).to_string())
    }
}

impl<'a> TraceWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        // With this first, every later event starts with a comma.
        out.write_all(br#"{"ph":"M","pid":0,"name":"icount_trace","args":{"version":1}}"#)?;
        Ok(Self(out))
    }

    pub fn name_process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        write!(
            self.0,
            ",\n{}",
            json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}})
        )
    }

    pub fn name_thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        write!(
            self.0,
            ",\n{}",
            json!({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name}})
        )
    }

    /// Times are in nanoseconds, which the format holds as microseconds with three decimals.
    pub fn call(
        &mut self,
        (pid, tid): (u32, u32),
        name: &TraceName,
        start: u64,
        duration: u64,
    ) -> io::Result<()> {
        let mut digits = itoa::Buffer::new();
        for (key, id) in [(",\n{\"ph\":\"X\",\"pid\":", pid), (",\"tid\":", tid)] {
            self.0.write_all(key.as_bytes())?;
            self.0.write_all(digits.format(id).as_bytes())?;
        }
        for (key, time) in [(",\"ts\":", start), (",\"dur\":", duration)] {
            self.0.write_all(key.as_bytes())?;
            self.0.write_all(digits.format(time / 1000).as_bytes())?;
            self.0.write_all(b".")?;
            self.0.write_all(&digits.format(time % 1000 + 1000).as_bytes()[1..])?;
        }
        [",\"name\":", &name.0, "}"].iter().try_for_each(|part| self.0.write_all(part.as_bytes()))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(b"]}\n")?;
        self.0.flush()
    }
}
