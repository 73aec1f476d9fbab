//! Reads a run's output back from the segments that its shim writes.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::run;
use super::shim::output::{self, LARGEST_FRAME};
use crate::handlers::LogRequest;

const POLL_EVERY: Duration = Duration::from_millis(100);

/// Reads frames in order, and follows the log into new segments.
struct Frames {
    folder: PathBuf,
    /// Open segments stay readable when the shim removes them.
    segments: VecDeque<File>,
    next_number: u64,
    unread: Vec<u8>,
}

impl Frames {
    fn open(folder: &Path) -> Self {
        let mut frames =
            Self { folder: folder.to_owned(), segments: VecDeque::new(), next_number: 0, unread: Vec::new() };
        frames.open_new_segments();
        frames
    }

    fn open_new_segments(&mut self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut numbers: Vec<_> =
            entries.filter_map(|entry| output::segment_number(entry.file_name().to_str()?)).collect();
        numbers.retain(|number| *number >= self.next_number);
        numbers.sort_unstable();
        for number in numbers {
            self.segments.extend(File::open(self.folder.join(format!("{number}.log"))));
            self.next_number = number + 1;
        }
    }

    /// Visits the frames of one read, and says whether there may be more.
    fn read(&mut self, mut visit: impl FnMut(u64, &[u8])) -> io::Result<bool> {
        let Some(segment) = self.segments.front_mut() else { return Ok(false) };
        self.unread.clear();
        Read::take(&*segment, 2 * LARGEST_FRAME as u64).read_to_end(&mut self.unread)?;
        let mut rest = &self.unread[..];
        while let Some((time, data, after)) = output::split_frame(rest) {
            visit(time, data);
            rest = after;
        }
        // Half a frame is read again: it is either still being written, or taken back because the disk is full.
        segment.seek_relative(-(rest.len() as i64))?;
        let found_any = rest.len() < self.unread.len();
        Ok(found_any || (self.segments.len() > 1 && self.segments.pop_front().is_some()))
    }

    /// Counts the lines that are there, and goes back to the start.
    fn count_lines(&mut self) -> io::Result<usize> {
        let all = self.segments.iter().map(File::try_clone).collect::<io::Result<_>>()?;
        let (mut ends, mut is_open) = (0, false);
        while self.read(|_, data| {
            ends += data.iter().filter(|byte| **byte == b'\n').count();
            is_open = !data.ends_with(b"\n");
        })? {}
        self.segments = all;
        self.segments.iter_mut().try_for_each(Seek::rewind)?;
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
        }
        Ok(text)
    }
}

/// The output of the run in `folder`. With `follow`, it ends when the run does.
pub async fn stream(folder: PathBuf, request: LogRequest) -> io::Result<BoxStream<'static, io::Result<Bytes>>> {
    let reader = tokio::task::spawn_blocking(move || Reader::open(&folder, request)).await??;
    let pieces = futures_util::stream::try_unfold(reader, |mut reader| async move {
        loop {
            // Asked first, so that the last lines of a run that ends meanwhile are read.
            let goes_on = reader.request.follow && run::is_held(&reader.frames.folder);
            if reader.request.follow {
                reader.frames.open_new_segments();
            }
            match reader.next()? {
                text if !text.is_empty() => return Ok(Some((text.into(), reader))),
                _ if goes_on => tokio::time::sleep(POLL_EVERY).await,
                _ => return Ok(None),
            }
        }
    });
    Ok(pieces.boxed())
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
