//! Gives the visits of a traced run their names.

use std::collections::BTreeMap;
use std::io::{self, Write};

use recording::{Image, PlaceId, Thread, Visits};
use report::formats::{TraceName, TraceWriter};
use rustc_hash::FxHashMap;

/// The function of each place in a run's call graphs.
#[derive(Default)]
pub struct PlaceNames {
    /// By pid and start.
    images: BTreeMap<(u32, u64), ImagePlaces>,
}

#[derive(Default)]
struct ImagePlaces {
    command: String,
    threads: Vec<Thread>,
    names: FxHashMap<PlaceId, TraceName>,
}

impl PlaceNames {
    pub(crate) fn add<'n>(&mut self, image: &Image, names: impl Iterator<Item = (PlaceId, &'n str)>) {
        let known = self.images.entry((image.pid, image.started)).or_default();
        known.command = image.command.join(" ".as_ref()).to_string_lossy().into();
        known.threads.clone_from(&image.threads);
        known.names.extend(names.map(|(place, name)| (place, TraceName::new(name))));
    }

    /// Holds one chunk of visits at a time.
    pub fn write_trace(
        &self,
        chunks: impl Iterator<Item = io::Result<Visits>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut trace = TraceWriter::new(out)?;
        for (&(pid, _), image) in &self.images {
            trace.name_process(pid, &image.command)?;
            image
                .threads
                .iter()
                .try_for_each(|it| trace.name_thread(it.pid, it.tid, &it.name.to_string_lossy()))?;
        }
        let unknown = TraceName::new(report::UNKNOWN);
        for chunk in chunks {
            let chunk = chunk?;
            let image = self.images.get(&(chunk.pid, chunk.started));
            for visit in chunk.visits {
                let thread = image.and_then(|image| image.threads.get(visit.thread as usize));
                let ids = thread.map_or((chunk.pid, chunk.pid), |thread| (thread.pid, thread.tid));
                let name = image.and_then(|image| image.names.get(&visit.function)).unwrap_or(&unknown);
                trace.call(ids, name, visit.start, visit.duration)?;
            }
        }
        trace.finish()
    }
}
