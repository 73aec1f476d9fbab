//! The threads that carry traffic. They start with the first listener, so a daemon without Services pays nothing.

use std::io;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

const MOST_THREADS: usize = 4;

/// The runtime lasts as long as the process, because Pods drain through it while the daemon stops.
pub fn runtime() -> io::Result<Handle> {
    static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut started = RUNTIME.lock();
    if let Some(runtime) = &*started {
        return Ok(runtime.handle().clone());
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("proxy").enable_all().build()?;
    Ok(started.insert(runtime).handle().clone())
}
