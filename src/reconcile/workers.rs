//! The threads that run passes in the daemon.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Cost, Job, Reconciler};
use crate::script::limits;

/// How long a stop waits for passes that wait on the outside world.
const LONGEST_STOP: Duration = Duration::from_secs(15);

pub struct Workers {
    reconciler: Reconciler,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(reconciler: &Reconciler, count: usize) -> std::io::Result<Self> {
        let stopping = Arc::new(AtomicBool::new(false));
        let (own, is_stopping) = (reconciler.clone(), stopping.clone());
        let work = move || {
            while !is_stopping.load(Ordering::Acquire) {
                own.work_or_wait();
            }
            own.0.feed.nudge();
        };
        let threads = (0..count).map(|_| limits::spawn("worker", work.clone())).collect::<Result<_, _>>()?;
        Ok(Self { reconciler: reconciler.clone(), stopping, threads })
    }

    /// Lets the passes that are running end.
    pub fn stop(self) {
        self.stopping.store(true, Ordering::Release);
        self.reconciler.0.feed.nudge();
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
        let started = Instant::now();
        while self.reconciler.stats().iter().any(|stats| stats.running > 0) && started.elapsed() < LONGEST_STOP {
            self.reconciler.0.feed.drain();
            self.reconciler.0.feed.wait(Some(Duration::from_secs(1)));
        }
    }
}

impl Reconciler {
    fn work_or_wait(&self) {
        match self.next(None) {
            Ok(job) if job.is_slow => self.run_aside(job),
            Ok(job) => self.run_measured(job),
            Err(due) => self.0.feed.wait_until(due, self.0.store.clock()),
        }
    }

    fn run_measured(&self, job: Job) {
        let (started, cpu_before) = (Instant::now(), limits::cpu_time());
        let completed = self.run(job, None);
        let cpu = limits::cpu_time() - cpu_before;
        self.finish(completed, Cost { cpu, elapsed: started.elapsed() });
    }

    /// On a thread of its own, so that it holds up no other controller.
    fn run_aside(&self, job: Job) {
        let (own, job) = (self.clone(), Arc::new(Mutex::new(Some(job))));
        let work = move || {
            let job = job.lock().take();
            job.into_iter().for_each(|job| own.run_measured(job));
            own.0.feed.nudge();
        };
        if limits::spawn("slow-pass", work.clone()).is_err() {
            work();
        }
    }
}
