//! WebSockets. Their bytes pass as they are. The door only follows where frames end, so that it can put a close frame
//! between two of them when the Pod or the daemon stops.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::forward::Content;
use super::headers;
use super::server::Client;
use super::upstream::{Link, RequestBody};
use crate::proxy::drain::Connection;

/// Close frames with the code 1001, "going away". One for a server must have a mask, which may be all zeros.
const CLOSE_TO_CLIENT: &[u8] = &[0x88, 0x02, 0x03, 0xe9];
const CLOSE_TO_SERVER: &[u8] = &[0x88, 0x82, 0, 0, 0, 0, 0x03, 0xe9];
/// For the frame under way to end, and again for the client to answer.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);
const LARGEST_REFUSAL: usize = 1 << 20;
const BUFFER: usize = 8 << 10;

/// `None` if the Pod gives no answer.
pub async fn open(
    client: &Arc<Client>,
    link: Link,
    mut request: Request<RequestBody>,
    counted: Arc<Connection>,
) -> Option<Response<Content>> {
    let Link { mut sender, driver } = link;
    tokio::spawn(driver?.with_upgrades());
    let of_client = request.extensions_mut().remove::<OnUpgrade>()?;
    let mut reply = sender.send_request(request).await.ok()?;
    let of_server = hyper::upgrade::on(&mut reply);
    let (mut head, body) = reply.into_parts();
    headers::prepare_reply(&mut head.headers);
    if head.status != StatusCode::SWITCHING_PROTOCOLS {
        head.headers.remove(http::header::TRANSFER_ENCODING);
        let refusal = Limited::new(body, LARGEST_REFUSAL).collect().await.ok()?.to_bytes();
        return Some(Response::from_parts(head, Content::Own(Some(refusal))));
    }
    headers::ask_for_websocket(&mut head.headers);
    let client = client.clone();
    tokio::spawn(async move {
        if let Ok((near, far)) = tokio::try_join!(of_client, of_server) {
            carry(&client, near, far, &counted).await;
        }
    });
    Some(Response::from_parts(head, Content::Own(None)))
}

async fn carry(client: &Client, near: Upgraded, far: Upgraded, counted: &Connection) {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(TokioIo::new(near)), tokio::io::split(TokioIo::new(far)));
    let (is_ending, mut is_stopping) = (watch::Sender::new(false), client.door.is_stopping.subscribe());
    let both_ways = async {
        let up = pass(&mut from_client, &mut to_server, CLOSE_TO_SERVER, &is_ending);
        tokio::join!(up, pass(&mut from_server, &mut to_client, CLOSE_TO_CLIENT, &is_ending))
    };
    let time_up = async {
        let mut has_ended = is_ending.subscribe();
        tokio::select! {
            _ = is_stopping.wait_for(|it| *it) => {}
            _ = has_ended.wait_for(|it| *it) => {}
            () = counted.draining() => {}
        }
        is_ending.send_replace(true);
        sleep(TIME_TO_CLOSE).await;
    };
    tokio::select! { _ = both_ways => {} () = time_up => {} }
    // Closing a socket with bytes unread would reset it, and the client might never read the close frame.
    let farewell =
        async { to_client.shutdown().await.and(tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await) };
    _ = timeout(TIME_TO_CLOSE, farewell).await;
}

/// One direction, until its sender has gone or all is ending. Then `close` goes out, unless the sender's own has.
async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    close: &[u8],
    is_ending: &watch::Sender<bool>,
) {
    let (mut frames, mut buffer, mut ending) = (Frames::default(), vec![0; BUFFER], is_ending.subscribe());
    let mut send = async |bytes: &[u8]| to.write_all(bytes).await.and(to.flush().await);
    loop {
        let read = tokio::select! {
            biased;
            _ = ending.wait_for(|it| *it), if frames.is_between() => 0,
            read = from.read(&mut buffer) => read.unwrap_or(0),
        };
        let length = frames.follow(&buffer[..read], *is_ending.borrow());
        if read == 0 || send(&buffer[..length]).await.is_err() {
            break;
        }
    }
    is_ending.send_replace(true);
    if frames.is_between() && !frames.has_closed {
        _ = send(close).await;
    }
}

#[derive(Default)]
struct Frames {
    /// As much of a frame's header as has come.
    header: Vec<u8>,
    /// What is left of its payload.
    left: u64,
    has_closed: bool,
}

impl Frames {
    fn is_between(&self) -> bool {
        self.header.is_empty() && self.left == 0
    }

    /// Gives how many of the bytes it has taken: all, or with `stops` only those up to the first end of a frame.
    fn follow(&mut self, bytes: &[u8], stops: bool) -> usize {
        let mut at = 0;
        while at < bytes.len() && !(stops && at > 0 && self.is_between()) {
            if self.left > 0 {
                let taken = self.left.min((bytes.len() - at) as u64);
                (self.left, at) = (self.left - taken, at + taken as usize);
                continue;
            }
            self.header.push(bytes[at]);
            at += 1;
            let [first, second, rest @ ..] = &self.header[..] else { continue };
            let (short, mask) = (second & 0x7f, if second & 0x80 == 0 { 0 } else { 4 });
            let width = [(126, 2), (127, 8)].into_iter().find(|(mark, _)| *mark == short).map_or(0, |(_, width)| width);
            if rest.len() == width + mask {
                let long = rest[..width].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
                self.left = if width == 0 { short.into() } else { long };
                self.has_closed |= first & 0x0f == 8;
                self.header.clear();
            }
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_frames_are_found_wherever_the_bytes_are_cut() {
        let frames = [
            vec![0x89, 0],
            [&[0x81, 0x83, 1, 2, 3, 4][..], b"abc"].concat(),
            [&[0x82, 126, 1, 0][..], &[0x88; 256]].concat(),
            [&[0x82, 0xff, 0, 0, 0, 0, 0, 1, 0, 0, 9, 9, 9, 9][..], &[7; 1 << 16]].concat(),
        ];
        let mut one_by_one = Frames::default();
        for frame in &frames {
            let ends = frame.iter().map(|byte| one_by_one.follow(&[*byte], false) == 1 && one_by_one.is_between());
            assert_eq!(ends.collect::<Vec<_>>().iter().position(|is_end| *is_end), Some(frame.len() - 1));
            assert_eq!(Frames::default().follow(&frame.repeat(2), true), frame.len());
        }
        assert!(!one_by_one.has_closed);
        assert!(one_by_one.follow(CLOSE_TO_SERVER, false) == 8 && one_by_one.has_closed);
    }
}
