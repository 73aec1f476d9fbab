//! How much one pass may use. Rhai's own limits miss the work inside closures and make large arrays slow.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use rhai::{Dynamic, EvalAltResult, Position};
use rustix::time::{ClockId, clock_gettime};

use super::value::ScriptResult;
use crate::allocator;

const OPERATIONS: u64 = 20_000_000;
const MEMORY: isize = 256 << 20;
const CPU_TIME: Duration = Duration::from_secs(10);
/// Rhai counts two levels for each call.
pub const CALL_LEVELS: usize = 128;
pub const CREATES: usize = 10_000;
/// Reading the CPU clock is a system call.
const CLOCK_EVERY: u64 = 512;

/// Why a script was stopped in a way that it can't catch.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Halt {
    /// What the pass read is out of date, so it starts over.
    Conflict,
    /// The object is about to be deleted with its Namespace, so there is nothing more to do for it.
    NamespaceTerminating,
    /// A test's simulated crash.
    Crash,
    Limit(Limit),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Limit {
    Operations,
    Memory,
    CpuTime,
    Calls,
    Creates,
    Objects(usize),
}

impl Limit {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Operations | Self::CpuTime => "look for a loop that never ends, or do less in each pass",
            Self::Memory => "look for a text, list or map that grows without end",
            Self::Calls => "look for a function that calls itself without end",
            Self::Creates => "look for a loop that never ends, or create the rest in a later pass",
            Self::Objects(_) => "if it is meant to make so many, raise `max_objects` in CONTROLS",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Operations => write!(f, "{} million operations in one pass", OPERATIONS / 1_000_000),
            Self::Memory => write!(f, "{} MiB of memory in one pass", MEMORY >> 20),
            Self::CpuTime => write!(f, "{} s of CPU time in one pass", CPU_TIME.as_secs()),
            Self::Calls => write!(f, "{} nested calls", CALL_LEVELS / 2),
            Self::Creates => write!(f, "{CREATES} new objects in one pass"),
            Self::Objects(most) => write!(f, "{most} objects made by one controller"),
        }
    }
}

#[derive(Clone, Copy)]
struct Meter {
    operations: u64,
    /// What this thread held when the pass began.
    held_before: isize,
    cpu_before: Option<Duration>,
    halt: Option<Halt>,
}

thread_local! {
    static METER: Cell<Meter> = const { Cell::new(Meter { operations: 0, held_before: 0, cpu_before: None, halt: None }) };
}

/// Runs `work` on a meter of its own, whose use doesn't count against the caller's.
pub fn metered<T>(work: impl FnOnce() -> T) -> (T, Option<Halt>) {
    let held_before = allocator::held();
    let outer = METER.replace(Meter { operations: 0, held_before, cpu_before: None, halt: None });
    let result = work();
    let held_before = outer.held_before + (allocator::held() - held_before);
    (result, METER.replace(Meter { held_before, cpu_before: None, ..outer }).halt)
}

/// Counts one operation. A halt lasts, because Rhai's `sort` and its kin swallow or wrap errors.
pub fn step() -> Option<Dynamic> {
    let mut meter = METER.get();
    meter.operations += 1;
    let exceeded = if allocator::held() - meter.held_before > MEMORY {
        Some(Limit::Memory)
    } else if !meter.operations.is_multiple_of(CLOCK_EVERY) {
        None
    } else if meter.operations > OPERATIONS {
        Some(Limit::Operations)
    } else {
        let now = cpu_time();
        (now - *meter.cpu_before.get_or_insert(now) > CPU_TIME).then_some(Limit::CpuTime)
    };
    meter.halt = meter.halt.or(exceeded.map(Halt::Limit));
    METER.set(meter);
    meter.halt.map(|_| Dynamic::UNIT)
}

/// Of this thread.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Stops the running script for good.
pub fn halt(why: Halt) -> Box<EvalAltResult> {
    METER.set(Meter { halt: METER.get().halt.or(Some(why)), ..METER.get() });
    EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into()
}

/// For a function that could take any amount of memory in one call.
pub fn reserve_memory(bytes: usize) -> ScriptResult<()> {
    let left = MEMORY - (allocator::held() - METER.get().held_before);
    if isize::try_from(bytes).is_ok_and(|bytes| bytes <= left) { Ok(()) } else { Err(halt(Halt::Limit(Limit::Memory))) }
}

/// Starts a thread whose stack can free the most deeply nested value that the limits allow.
/// Only the pages in use cost memory.
pub fn spawn(name: &str, work: impl FnOnce() + Clone + Send + 'static) -> std::io::Result<std::thread::JoinHandle<()>> {
    let with_stack = |bytes| std::thread::Builder::new().name(name.into()).stack_size(bytes).spawn(work.clone());
    with_stack(1 << 30).or_else(|_| with_stack(64 << 20))
}
