//! How much one pass may use. Rhai's own limits miss the work inside closures and make large arrays slow.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use rhai::{Dynamic, EvalAltResult, Position};
use rustix::time::{ClockId, clock_gettime};

use crate::allocator;

const OPERATIONS: u64 = 20_000_000;
pub const MEMORY: isize = 256 << 20;
const CPU_TIME: Duration = Duration::from_secs(10);
/// Rhai counts two levels for each call.
pub const CALL_LEVELS: usize = 128;
pub const DEEPEST_EXPRESSION: usize = 128;
pub const CREATES: usize = 10_000;
/// A call to a function is several operations, so the time is looked at after each call or two, however costly they are.
const CLOCK_EVERY: u32 = 4;

/// How much one call into a script may use.
pub struct Budget {
    pub operations: u64,
    pub memory: isize,
    pub cpu_time: Duration,
}

const PASS: Budget = Budget { operations: OPERATIONS, memory: MEMORY, cpu_time: CPU_TIME };
/// A writer waits for each call of a rule.
pub const RULE: Budget = Budget { operations: 1_000_000, memory: 32 << 20, cpu_time: Duration::from_secs(1) };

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
    /// False while no script runs on this thread.
    is_on: bool,
    budget: &'static Budget,
    operations: u64,
    /// How often the limits have been checked: for each operation, and for each item of a list inside a function.
    checks: u32,
    /// What this thread held when the pass began.
    held_before: isize,
    cpu_before: Option<Duration>,
    /// The `coarse_time` at which the CPU clock was last read. That is a system call, so it is read once for each tick.
    tick: i64,
    halt: Option<Halt>,
    /// How many more operations Rhai may start after a limit was reached. Its own way to stop a script loses the line, so
    /// the script goes on to its next variable or call of the host, and fails there.
    grace: u8,
}

const OFF: Meter = Meter {
    is_on: false,
    budget: &PASS,
    operations: 0,
    checks: 0,
    held_before: 0,
    cpu_before: None,
    tick: 0,
    halt: None,
    grace: 0,
};

thread_local! {
    static METER: Cell<Meter> = const { Cell::new(OFF) };
}

impl Meter {
    fn memory_left(&self) -> isize {
        if self.is_on { self.budget.memory - (allocator::held() - self.held_before) } else { MEMORY }
    }

    #[inline]
    fn exceeded(&mut self) -> Option<Limit> {
        self.checks = self.checks.wrapping_add(1);
        if self.memory_left() < 0 {
            return Some(Limit::Memory);
        }
        if !self.checks.is_multiple_of(CLOCK_EVERY) {
            return None;
        }
        if self.operations > self.budget.operations {
            return Some(Limit::Operations);
        }
        let tick = coarse_time();
        if std::mem::replace(&mut self.tick, tick) == tick {
            return None;
        }
        let now = cpu_time();
        (now - *self.cpu_before.get_or_insert(now) > self.budget.cpu_time).then_some(Limit::CpuTime)
    }
}

/// Runs `work` on a meter of its own, whose use doesn't count against the caller's.
pub fn metered<T>(work: impl FnOnce() -> T) -> (T, Option<Halt>) {
    let held_before = allocator::held();
    let outer = METER.replace(Meter { is_on: true, held_before, tick: coarse_time(), ..OFF });
    let result = work();
    let held_before = outer.held_before + (allocator::held() - held_before);
    (result, METER.replace(Meter { held_before, cpu_before: None, ..outer }).halt)
}

/// As `metered`, within `RULE`. Its time does count against the caller's, and most calls end before the clock is read.
pub fn metered_as_rule<T>(work: impl FnOnce() -> T) -> (T, Option<Halt>) {
    let own = Meter { is_on: true, budget: &RULE, held_before: allocator::held(), tick: coarse_time(), ..OFF };
    let outer = METER.replace(own);
    (work(), METER.replace(outer).halt)
}

/// Runs `work` on a stack as `spawn` gives one, for a rule. Any thread may write, and so call rules.
pub fn with_large_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(48 << 20, 256 << 20, work)
}

/// Adds to the count of operations, and says whether the script must stop now. A halt lasts, because scripts can catch
/// errors, and Rhai's `sort` and its kin swallow them.
#[inline]
fn must_stop(operations: u64) -> bool {
    let mut meter = METER.get();
    if !meter.is_on {
        return false;
    }
    meter.operations += operations;
    if meter.halt.is_some() {
        meter.grace = meter.grace.saturating_sub(1);
    } else if let Some(limit) = meter.exceeded() {
        // Each operation may double what a script holds.
        (meter.halt, meter.grace) = (Some(Halt::Limit(limit)), if limit == Limit::Memory { 2 } else { 32 });
    }
    METER.set(meter);
    meter.halt.is_some() && (meter.grace == 0 || operations == 0)
}

/// Rhai's progress hook: counts one operation.
pub fn step() -> Option<Dynamic> {
    must_stop(1).then_some(Dynamic::UNIT)
}

/// For a function to call between the items of a list, so that the limits hold inside one call too.
pub fn check() -> Result<(), Box<EvalAltResult>> {
    if must_stop(0) { Err(terminated()) } else { Ok(()) }
}

/// Fails if a limit has been reached.
#[inline]
pub fn within() -> Result<(), Box<EvalAltResult>> {
    if METER.with(|meter| meter.get().grace > 0) { Err(terminated()) } else { Ok(()) }
}

/// For each use of a variable.
#[inline]
pub fn at_variable(call_level: usize) -> Result<(), Box<EvalAltResult>> {
    if call_level > CALL_LEVELS { Err(halt(Halt::Limit(Limit::Calls))) } else { within() }
}

/// Changes every few milliseconds, and takes no system call to read.
fn coarse_time() -> i64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec * 1000 + now.tv_nsec / 1_000_000
}

/// Of this thread.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Stops the running script for good.
pub fn halt(why: Halt) -> Box<EvalAltResult> {
    METER.set(Meter { halt: METER.get().halt.or(Some(why)), ..METER.get() });
    terminated()
}

fn terminated() -> Box<EvalAltResult> {
    let meter = Meter { grace: 0, ..METER.get() };
    METER.set(meter);
    match meter.halt {
        // Only an ordinary error is given its line and its callers.
        Some(Halt::Limit(_)) => "terminated".into(),
        _ => EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into(),
    }
}

/// For a function that is about to take this much memory at a stroke.
pub fn reserve_memory(bytes: usize) -> Result<(), Box<EvalAltResult>> {
    let left = METER.get().memory_left();
    if isize::try_from(bytes).is_ok_and(|bytes| bytes <= left) { Ok(()) } else { Err(halt(Halt::Limit(Limit::Memory))) }
}

/// Starts a thread whose stack can free the most deeply nested value that the limits allow.
/// Only the pages in use cost memory.
pub fn spawn(name: &str, work: impl FnOnce() + Clone + Send + 'static) -> std::io::Result<std::thread::JoinHandle<()>> {
    let with_stack = |bytes| std::thread::Builder::new().name(name.into()).stack_size(bytes).spawn(work.clone());
    with_stack(1 << 30).or_else(|_| with_stack(64 << 20))
}
