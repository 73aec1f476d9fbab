//! Keeps programs running for the passes that follow their output.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::{Audience, Topic};
use crate::object::{Str, Value};

const MOST_PROGRAMS: usize = 100;
/// Of the lines that no pass has taken yet. Past either, the oldest are dropped and counted.
const MOST_LINES: usize = 10_000;
const MOST_BYTES: usize = 8 << 20;
/// A longer line comes in pieces.
const LONGEST_LINE: u64 = 64 << 10;
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// Lines are numbered over all programs, so that a number from before a restart skips none.
static NEXT_LINE: AtomicU64 = AtomicU64::new(0);

/// Starts the program in a process group of its own, and gives its output.
pub type Launch = Box<dyn Fn() -> io::Result<(Child, PipeReader)> + Send>;

pub struct Programs {
    audience: Arc<dyn Audience>,
    followed: Mutex<HashMap<Topic, Arc<Followed>>>,
}

#[derive(Default)]
struct Followed {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    lines: VecDeque<(u64, Str)>,
    bytes: usize,
    dropped: usize,
    /// `None` between two runs.
    group: Option<Pid>,
    /// Of the last run that has ended.
    code: Option<i32>,
    is_released: bool,
}

impl Programs {
    pub fn new(audience: Arc<dyn Audience>) -> Self {
        Self { audience, followed: Mutex::default() }
    }

    /// What `follow` gives a script, with the number of the line after the last as `next`. Lines before `from` are done with.
    pub fn lines(&self, topic: &Topic, from: u64, launch: Launch) -> io::Result<Value> {
        let followed = self.start(topic, launch)?;
        let mut state = followed.state.lock();
        while state.lines.front().is_some_and(|(number, _)| *number < from) {
            state.drop_oldest();
        }
        let next = state.lines.back().map_or(from, |(number, _)| number + 1);
        Ok(value!({
            "lines": state.lines.iter().map(|(_, line)| line).collect::<Value>(),
            "dropped": std::mem::take(&mut state.dropped) as i64,
            "running": state.group.is_some(), "code": state.code, "next": next as i64,
        }))
    }

    fn start(&self, topic: &Topic, launch: Launch) -> io::Result<Arc<Followed>> {
        let mut all = self.followed.lock();
        if let Some(known) = all.get(topic) {
            return Ok(known.clone());
        }
        if all.len() >= MOST_PROGRAMS {
            return Err(io::Error::other(format!("at most {MOST_PROGRAMS} programs can be followed at once")));
        }
        let (first, followed) = (launch()?, Arc::new(Followed::default()));
        followed.state.lock().group = Some(Pid::from_child(&first.0));
        let (own, audience, heard) = (followed.clone(), self.audience.clone(), topic.clone());
        let keep = move || own.keep_running(first, &launch, |cause| audience.tell(&heard, cause, None));
        std::thread::Builder::new().name("follow".into()).spawn(keep).inspect_err(|_| followed.stop())?;
        all.insert(topic.clone(), followed.clone());
        Ok(followed)
    }

    pub fn release(&self, topic: &Topic) {
        let mut all = self.followed.lock();
        if !self.audience.listens_to(topic) {
            all.remove(topic).iter().for_each(|followed| followed.stop());
        }
    }
}

impl Drop for Programs {
    fn drop(&mut self) {
        self.followed.get_mut().values().for_each(|followed| followed.stop());
    }
}

impl State {
    fn drop_oldest(&mut self) {
        self.bytes -= self.lines.pop_front().map_or(0, |(_, line)| line.len());
    }

    fn kill(&self) {
        _ = self.group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

impl Followed {
    fn stop(&self) {
        let mut state = self.state.lock();
        state.is_released = true;
        state.kill();
        self.released.notify_all();
    }

    fn keep_running(&self, first: (Child, PipeReader), launch: &Launch, tell: impl Fn(&str)) {
        let (mut run, mut pause) = (Ok(first), BACK_OFF.0);
        loop {
            let started = Instant::now();
            if let Ok((mut child, output)) = run {
                self.read(output, &tell);
                // It is not reaped yet, so its id can't be another's while `stop` may use it.
                _ = waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
                let mut state = self.state.lock();
                state.kill();
                (state.group, state.code) = (None, Some(child.wait().ok().and_then(|it| it.code()).unwrap_or(-1)));
            }
            tell("a program that it follows has ended");
            pause = if started.elapsed() > BACK_OFF.1 { BACK_OFF.0 } else { pause };
            let mut state = self.state.lock();
            self.released.wait_while_for(&mut state, |state| !state.is_released, pause);
            if state.is_released {
                return;
            }
            (run, pause) = (launch(), (pause * 2).min(BACK_OFF.1));
            state.group = run.as_ref().ok().map(|(child, _)| Pid::from_child(child));
            drop(state);
            tell("a program that it follows has been started again");
        }
    }

    fn read(&self, output: PipeReader, tell: impl Fn(&str)) {
        let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
            let line = Str::unique(String::from_utf8_lossy(&bytes).trim_end_matches(['\n', '\r']));
            bytes.clear();
            let mut state = self.state.lock();
            state.bytes += line.len();
            state.lines.push_back((NEXT_LINE.fetch_add(1, Ordering::Relaxed), line));
            while state.lines.len() > MOST_LINES || state.bytes > MOST_BYTES {
                state.drop_oldest();
                state.dropped += 1;
            }
            drop(state);
            if !output.buffer().contains(&b'\n') {
                tell("a program that it follows has written a line");
            }
        }
    }
}
