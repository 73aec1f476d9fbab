//! A line of JSON for each request. Lines are written in batches, so that no request waits for the disk.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Request, header};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::server::Client;
use crate::object::printable;

const GATHER_FOR: Duration = Duration::from_millis(200);
/// Of lines that wait for the disk. Further ones are dropped.
const MOST_BYTES: usize = 16 << 20;
const LONGEST_TEXT: usize = 1024;

pub struct AccessLog {
    path: PathBuf,
    waiting: Mutex<Vec<u8>>,
    /// Held while a batch is written. Says whether the last one failed.
    has_failed: Mutex<bool>,
}

pub struct Entry {
    log: Arc<AccessLog>,
    began: Instant,
    client: IpAddr,
    /// Scheme, method, host, path and agent. A query may hold a key, and is left out.
    texts: [String; 5],
    /// 499 if the client left before any answer, as nginx has it.
    pub status: u16,
    pub bytes: usize,
}

/// It is opened anew for each batch, so a log that has been rotated needs no signal.
fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

impl AccessLog {
    pub fn open(path: &Path) -> io::Result<Arc<Self>> {
        append_to(path)
            .map_err(|error| io::Error::other(format!("cannot write the access log {}: {error}", path.display())))?;
        Ok(Arc::new(Self { path: path.into(), waiting: Mutex::default(), has_failed: false.into() }))
    }

    pub fn begin<B>(self: &Arc<Self>, client: &Client, request: &Request<B>) -> Box<Entry> {
        let header = |name| String::from_utf8_lossy(request.headers().get(name).map_or(&[][..], |it| it.as_bytes()));
        let host = request.uri().authority().map_or_else(|| header(header::HOST), |it| it.as_str().into());
        let texts =
            [client.scheme.name(), request.method().as_str(), &host, request.uri().path(), &header(header::USER_AGENT)];
        let texts = texts.map(|text| printable(&text[..text.floor_char_boundary(LONGEST_TEXT)]).into());
        Box::new(Entry {
            log: self.clone(),
            began: Instant::now(),
            client: client.address,
            texts,
            status: 499,
            bytes: 0,
        })
    }

    pub fn flush(&self) {
        let mut has_failed = self.has_failed.lock();
        let batch = std::mem::take(&mut *self.waiting.lock());
        let written = append_to(&self.path).and_then(|mut file| file.write_all(&batch));
        if let (false, Err(error)) = (std::mem::replace(&mut *has_failed, written.is_err()), written) {
            tracing::warn!("lines of the access log are lost: {error}");
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let [scheme, method, host, path, agent] = &self.texts;
        let line = serde_json::json!({
            "time": format!("{:.3}", Timestamp::now()), "client": self.client, "scheme": scheme, "method": method, "host": host,
            "path": path, "agent": agent, "status": self.status, "bytes": self.bytes, "ms": self.began.elapsed().as_millis() as u64,
        });
        let mut waiting = self.log.waiting.lock();
        if waiting.is_empty() {
            let log = self.log.clone();
            tokio::task::spawn_blocking(move || {
                std::thread::sleep(GATHER_FOR);
                log.flush();
            });
        }
        if waiting.len() < MOST_BYTES {
            _ = writeln!(waiting, "{line}");
        }
    }
}
