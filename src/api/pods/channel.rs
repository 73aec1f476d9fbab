//! Kubernetes' streams over a WebSocket: each message is a channel's number and then its bytes.

use tokio_tungstenite::tungstenite::Message;

pub const V5: &str = "v5.channel.k8s.io";
/// As `V5`, but without `CLOSE`.
pub const V4: &str = "v4.channel.k8s.io";

pub const STDIN: u8 = 0;
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
/// Carries one Status, at the end.
pub const OUTCOME: u8 = 3;
pub const RESIZE: u8 = 4;
/// Its one byte is the channel that has ended.
pub const CLOSE: u8 = 255;

pub fn message(channel: u8, bytes: &[u8]) -> Message {
    Message::binary([&[channel], bytes].concat())
}

/// A message's channel and bytes, unless it is one of the WebSocket's own.
pub fn open(message: &Message) -> Option<(u8, &[u8])> {
    let payload = match message {
        Message::Binary(bytes) => bytes.as_ref(),
        Message::Text(text) => text.as_bytes(),
        _ => return None,
    };
    payload.split_first().map(|(channel, bytes)| (*channel, bytes))
}
