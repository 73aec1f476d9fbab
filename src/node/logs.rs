//! Reads a run's output back from the segments that its shim writes.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;

use super::run;
use super::shim::output::{self, LARGEST_FRAME};
use crate::handlers::LogRequest;
use crate::linux::shortage;

const POLL_EVERY: Duration = Duration::from_millis(100);
const POLL_FOR_ECHO: Duration = Duration::from_millis(10);

/// A reader that has taken nothing for this long has its files closed, since an open one keeps its room on the disk.
const HOLD_FOR: Duration = Duration::from_secs(1);
const GAP_NOTICE: &str = "[setpoint: some output was rotated away before it was read]\n";

/// Reads frames in order, and follows the log into new segments.
struct Frames {
    folder: PathBuf,
    /// The segment that is being read and at most one more, by number. They stay readable when the shim removes them.
    segments: VecDeque<(u64, File)>,
    /// The segment and the offset at which reading goes on. `None` before the first read.
    position: Option<(u64, u64)>,
    /// The last segment to read.
    last: u64,
    /// Segments were removed before they had been read. The reader clears this.
    has_gap: bool,
    buffer: Vec<u8>,
}

impl Frames {
    fn open(folder: &Path) -> Self {
        let (segments, buffer) = Default::default();
        let mut frames =
            Self { folder: folder.to_owned(), segments, position: None, last: u64::MAX, has_gap: false, buffer };
        frames.open_segments();
        frames
    }

    /// Opens what comes next, or what `close` has closed.
    fn open_segments(&mut self) {
        let first = self.segments.back().map(|(number, _)| number + 1).or(self.position.map(|(number, _)| number));
        let entries = fs::read_dir(&self.folder).inspect_err(shortage::note).into_iter().flatten().flatten();
        let mut numbers: Vec<_> =
            entries.filter_map(|entry| output::segment_number(entry.file_name().to_str()?)).collect();
        numbers.retain(|number| (first.unwrap_or(0)..=self.last).contains(number));
        numbers.sort_unstable();
        for number in numbers.into_iter().take(2 - self.segments.len()) {
            match File::open(self.folder.join(format!("{number}.log"))) {
                Ok(file) => self.segments.push_back((number, file)),
                Err(error) if shortage::is_cause_of(&error) => return shortage::note(&error),
                Err(_) => {}
            }
        }
    }

    fn close(&mut self) {
        self.segments.clear();
        self.buffer = Vec::new();
    }

    /// Visits the frames of one read, and says whether there may be more.
    fn read(&mut self, mut visit: impl FnMut(u64, &[u8])) -> io::Result<bool> {
        let Some((number, segment)) = self.segments.front_mut() else { return Ok(false) };
        let (expected, offset) = self.position.get_or_insert((*number, 0));
        if expected != number {
            (*expected, *offset, self.has_gap) = (*number, 0, true);
            return Ok(true);
        }
        self.buffer.clear();
        segment.seek(SeekFrom::Start(*offset))?;
        Read::take(&*segment, 2 * LARGEST_FRAME as u64).read_to_end(&mut self.buffer)?;
        let mut rest = &self.buffer[..];
        while let Some((time, data, after)) = output::split_frame(rest) {
            visit(time, data);
            rest = after;
        }
        // Half a frame is read again: it is either still being written, or taken back because the disk is full.
        let length = self.buffer.len() - rest.len();
        *offset += length as u64;
        if length > 0 || self.segments.len() == 1 {
            return Ok(length > 0);
        }
        self.position = self.segments.pop_front().map(|(number, _)| (number + 1, 0));
        Ok(true)
    }

    /// Counts the lines that are there, and goes back to the start.
    fn count_lines(&mut self) -> io::Result<usize> {
        let all =
            self.segments.iter().map(|(number, file)| Ok((*number, file.try_clone()?))).collect::<io::Result<_>>()?;
        let (mut ends, mut is_open) = (0, false);
        while self.read(|_, data| {
            ends += data.iter().filter(|byte| **byte == b'\n').count();
            is_open = !data.ends_with(b"\n");
        })? {}
        (self.segments, self.position, self.has_gap) = (all, None, false);
        Ok(ends + usize::from(is_open))
    }
}

/// Turns frames into the lines that were asked for.
struct Reader {
    frames: Frames,
    request: LogRequest,
    lines_to_skip: usize,
    /// Whether the line that has begun is shown. `None` between lines.
    showing: Option<bool>,
}

impl Reader {
    fn open(folder: &Path, request: LogRequest) -> io::Result<Self> {
        let mut frames = Frames::open(folder);
        if !request.follow {
            frames.last = frames.segments.back().map_or(u64::MAX, |(number, _)| *number);
        }
        let lines_to_skip = match request.tail_lines {
            Some(wanted) => frames.count_lines()?.saturating_sub(wanted),
            None => 0,
        };
        Ok(Self { frames, request, lines_to_skip, showing: None })
    }

    /// The next piece of text, which is empty at the end of what is there.
    fn next(&mut self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        let mut more = true;
        while more && text.is_empty() {
            more = self.frames.read(|time, data| {
                let time = run::timestamp(time);
                for piece in data.split_inclusive(|byte| *byte == b'\n') {
                    let shown = self.showing.unwrap_or_else(|| {
                        let shown = self.lines_to_skip == 0 && self.request.since.is_none_or(|since| time >= since);
                        self.lines_to_skip = self.lines_to_skip.saturating_sub(1);
                        if shown && self.request.timestamps {
                            let _ = write!(text, "{time:.9} ");
                        }
                        shown
                    });
                    if shown {
                        text.extend_from_slice(piece);
                    }
                    self.showing = (!piece.ends_with(b"\n")).then_some(shown);
                }
            })?;
            if std::mem::take(&mut self.frames.has_gap) {
                text.extend((self.showing.take() == Some(true)).then_some(b'\n'));
                text.extend(GAP_NOTICE.as_bytes());
            }
        }
        Ok(text)
    }
}

/// The output of the run in `folder`. With `follow`, it ends when the run does.
pub async fn stream(folder: PathBuf, request: LogRequest) -> io::Result<BoxStream<'static, io::Result<Bytes>>> {
    let reader = tokio::task::spawn_blocking(move || Reader::open(&folder, request)).await??;
    // A task of its own, because a stream that nobody polls could not close its files.
    let (sender, mut pieces) = mpsc::channel(1);
    tokio::spawn(send_all(reader, sender));
    Ok(futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)).boxed())
}

/// Goes on until the log ends or the receiver is dropped.
async fn send_all(mut reader: Reader, sender: mpsc::Sender<io::Result<Bytes>>) -> Option<()> {
    loop {
        let room = match tokio::time::timeout(HOLD_FOR, sender.reserve()).await {
            Ok(room) => room.ok()?,
            Err(_) => {
                reader.frames.close();
                sender.reserve().await.ok()?
            }
        };
        let mark = shortage::Mark::now();
        // Asked first, so that the last lines of a run that ends meanwhile are read.
        let goes_on = reader.request.follow && run::is_held(&reader.frames.folder);
        reader.frames.open_segments();
        let has_opened_all = reader.frames.segments.len() < 2;
        match reader.next() {
            Err(error) => {
                room.send(Err(error));
                return None;
            }
            Ok(text) if !text.is_empty() => room.send(Ok(text.into())),
            Ok(_) if !has_opened_all => {}
            Ok(_) if goes_on || mark.has_run_short() => {
                tokio::time::sleep(if reader.request.is_interactive { POLL_FOR_ECHO } else { POLL_EVERY }).await
            }
            Ok(_) => return None,
        }
    }
}

/// The output of a run that has ended.
pub fn read(folder: &Path, request: LogRequest) -> io::Result<Vec<u8>> {
    let (mut reader, mut all) = (Reader::open(folder, request)?, Vec::new());
    loop {
        match reader.next()? {
            text if text.is_empty() => return Ok(all),
            text => all.extend(text),
        }
    }
}

/// The end of a run's output: at most 80 lines and 2 KiB.
pub fn tail(folder: &Path) -> String {
    const MOST_BYTES: usize = 2048;
    let (mut frames, mut kept) = (Frames::open(folder), Vec::new());
    while let Ok(true) = frames.read(|_, data| kept.extend_from_slice(&data[data.len().saturating_sub(MOST_BYTES)..])) {
        kept.drain(..kept.len().saturating_sub(MOST_BYTES));
    }
    let text = String::from_utf8_lossy(&kept);
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    lines[lines.len().saturating_sub(80)..].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(segments: &[&str], request: LogRequest) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (number, frames) in segments.iter().enumerate() {
            fs::write(folder.path().join(format!("{}.log", number + 9)), frames).unwrap();
        }
        let mut reader = Reader::open(folder.path(), request).unwrap();
        let pieces = std::iter::from_fn(|| Some(reader.next().unwrap()).filter(|text| !text.is_empty()));
        String::from_utf8(pieces.flatten().collect()).unwrap()
    }

    const LOG: &[&str] = &["1 6\none\ntw", "2 4\no\nth3 3\nree4 9\nhalf"];

    #[test]
    fn lines_are_joined_across_frames_and_segments_and_half_a_frame_is_left() {
        assert_eq!(read(LOG, LogRequest::default()), "one\ntwo\nthree");
    }

    #[test]
    fn a_reader_goes_on_where_its_files_were_closed_and_is_told_of_what_it_has_missed() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: u64| folder.path().join(format!("{number}.log"));
        fs::write(path(0), "1 2\na\n").unwrap();
        let mut reader = Reader::open(folder.path(), LogRequest { follow: true, ..LogRequest::default() }).unwrap();
        let mut resume = || {
            reader.frames.close();
            reader.frames.open_segments();
            String::from_utf8(reader.next().unwrap()).unwrap()
        };
        assert_eq!(resume(), "a\n");
        fs::write(path(0), "1 2\na\n2 1\nb").unwrap();
        assert_eq!(resume(), "b");
        fs::remove_file(path(0)).unwrap();
        fs::write(path(5), "3 2\nc\n").unwrap();
        assert_eq!([resume(), resume(), resume()], [format!("\n{GAP_NOTICE}"), "c\n".into(), String::new()]);
    }

    #[test]
    fn the_tail_counts_a_last_line_without_an_end() {
        let tail = |lines| read(LOG, LogRequest { tail_lines: Some(lines), ..LogRequest::default() });
        assert_eq!([0, 1, 2, 9].map(tail), ["", "three", "two\nthree", "one\ntwo\nthree"]);
    }

    #[test]
    fn a_line_has_the_time_at_which_it_began() {
        let request = LogRequest { since: Some(run::timestamp(2)), timestamps: true, ..LogRequest::default() };
        assert_eq!(read(LOG, request), "1970-01-01T00:00:00.000000002Z three");
    }
}
