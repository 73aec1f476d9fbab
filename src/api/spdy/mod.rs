//! As much of SPDY/3.1 as `kubectl port-forward` speaks: frames from bytes and back, with no I/O.
//!
//! Kubernetes' clients ignore SPDY's flow control, so window updates and settings are skipped.

mod headers;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use headers::{Deflater, Inflater};

const VERSION: u16 = 3;
const CONTROL: u32 = 1 << 31;
const FIN: u8 = 1;
const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const GOAWAY: u16 = 7;
const HEADERS: u16 = 8;
const REFUSED_STREAM: u32 = 3;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SpdyError {
    #[error("SPDY version {0} is not supported")]
    Version(u16),
    #[error("a SPDY frame is shorter than its type needs")]
    Truncated,
    #[error("a SPDY header block is malformed or too large")]
    Headers,
}

/// A frame from a client that a server must act on.
#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    Open { stream: u32, headers: Vec<(String, String)> },
    Data { stream: u32, bytes: Bytes, last: bool },
    Reset { stream: u32 },
    Ping(u32),
    GoAway,
}

/// What a server sends.
#[derive(Debug)]
pub enum Answer {
    Accept { stream: u32 },
    Refuse { stream: u32 },
    Data { stream: u32, bytes: Bytes, last: bool },
    Ping(u32),
}

#[derive(Default)]
pub struct Decoder {
    pending: BytesMut,
    inflater: Inflater,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// The next whole frame, or `None` until more is fed.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, SpdyError> {
        while let Some(mut head) = self.pending.get(..8) {
            let (first, flags, length) = (head.get_u32(), head.get_u8(), head.get_uint(3) as usize);
            if self.pending.len() < 8 + length {
                break;
            }
            let payload = self.pending.split_to(8 + length).freeze().slice(8..);
            if first & CONTROL == 0 {
                return Ok(Some(Frame::Data { stream: first, bytes: payload, last: flags & FIN != 0 }));
            }
            let version = ((first & !CONTROL) >> 16) as u16;
            if version != VERSION {
                return Err(SpdyError::Version(version));
            }
            if let Some(frame) = self.control(first as u16, &payload)? {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }

    fn control(&mut self, kind: u16, payload: &[u8]) -> Result<Option<Frame>, SpdyError> {
        let word = || payload.first_chunk().map(|bytes| u32::from_be_bytes(*bytes)).ok_or(SpdyError::Truncated);
        let block = |offset| payload.get(offset..).ok_or(SpdyError::Truncated);
        Ok(match kind {
            SYN_STREAM => Some(Frame::Open { stream: word()? & !CONTROL, headers: self.inflater.read(block(10)?)? }),
            RST_STREAM => Some(Frame::Reset { stream: word()? & !CONTROL }),
            PING => Some(Frame::Ping(word()?)),
            GOAWAY => Some(Frame::GoAway),
            // Unwanted, but all header blocks are one zlib stream, in which none may be missed.
            SYN_REPLY | HEADERS => self.inflater.read(block(4)?).map(|_| None)?,
            _ => None,
        })
    }
}

#[derive(Default)]
pub struct Encoder {
    deflater: Deflater,
}

impl Encoder {
    /// The bytes of one frame. Data must be shorter than 16 MiB.
    pub fn encode(&mut self, answer: &Answer) -> Bytes {
        match answer {
            Answer::Accept { stream } => control(SYN_REPLY, &[&stream.to_be_bytes(), &self.deflater.write(&[])]),
            Answer::Refuse { stream } => control(RST_STREAM, &[&stream.to_be_bytes(), &REFUSED_STREAM.to_be_bytes()]),
            Answer::Data { stream, bytes, last } => frame(*stream, if *last { FIN } else { 0 }, &[bytes]),
            Answer::Ping(id) => control(PING, &[&id.to_be_bytes()]),
        }
    }
}

fn control(kind: u16, parts: &[&[u8]]) -> Bytes {
    frame(CONTROL | u32::from(VERSION) << 16 | u32::from(kind), 0, parts)
}

fn frame(first: u32, flags: u8, parts: &[&[u8]]) -> Bytes {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut bytes = BytesMut::with_capacity(8 + length);
    bytes.put_u32(first);
    bytes.put_u8(flags);
    bytes.put_uint(length as u64, 3);
    parts.iter().for_each(|part| bytes.put_slice(part));
    bytes.freeze()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Random frames, and the bytes that a client would send for them.
    fn conversation(random: &mut Rng) -> (Vec<Frame>, Vec<u8>) {
        let mut deflater = Deflater::default();
        let (mut frames, mut wire) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..12) {
            let stream = random.u32(1..CONTROL);
            let id = stream.to_be_bytes();
            let (sent, bytes) = match random.u8(..5) {
                0 => {
                    let port = random.u16(..).to_string();
                    let block = deflater.write(&[("streamtype", "data"), ("port", &port)]);
                    let headers = vec![("streamtype".into(), "data".into()), ("port".into(), port)];
                    (Some(Frame::Open { stream, headers }), control(SYN_STREAM, &[&id, &[0; 6], &block]))
                }
                1 => {
                    let bytes: Bytes = (0..random.usize(..300)).map(|_| random.u8(..)).collect();
                    let last = random.bool();
                    let encoded = frame(stream, u8::from(last), &[&bytes]);
                    (Some(Frame::Data { stream, bytes, last }), encoded)
                }
                2 => (Some(Frame::Reset { stream }), control(RST_STREAM, &[&id, &[0, 0, 0, 5]])),
                3 => (Some(Frame::Ping(stream)), control(PING, &[&id])),
                _ => (None, control(HEADERS, &[&id, &deflater.write(&[("a", "b")])])),
            };
            frames.extend(sent);
            wire.extend_from_slice(&bytes);
        }
        (frames, wire)
    }

    fn decode(wire: &[u8], piece: usize) -> Result<Vec<Frame>, SpdyError> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for bytes in wire.chunks(piece) {
            decoder.feed(bytes);
            while let Some(frame) = decoder.next_frame()? {
                frames.push(frame);
            }
        }
        Ok(frames)
    }

    #[test]
    fn frames_survive_being_split_anywhere() {
        for seed in 0..200 {
            let mut random = Rng::with_seed(seed);
            let (frames, wire) = conversation(&mut random);
            assert_eq!(decode(&wire, random.usize(1..40)), Ok(frames), "seed {seed}");
        }
    }

    #[test]
    fn damaged_bytes_have_one_outcome_however_they_arrive() {
        let mut refused = 0;
        for seed in 0..600 {
            let mut random = Rng::with_seed(seed);
            let (_, mut wire) = conversation(&mut random);
            for _ in 0..random.usize(1..6) {
                let place = random.usize(..wire.len());
                wire[place] = random.u8(..);
            }
            let outcome = decode(&wire, wire.len());
            assert_eq!(outcome, decode(&wire, random.usize(1..20)), "seed {seed}");
            refused += usize::from(outcome.is_err());
        }
        assert!(refused > 50, "only {refused} conversations were refused");
    }

    #[test]
    fn a_header_block_that_inflates_without_bound_is_refused() {
        let block = Deflater::default().write(&[("port", &"0".repeat(1 << 20))]);
        assert_eq!(decode(&control(SYN_STREAM, &[&[0; 10], &block]), 4096), Err(SpdyError::Headers));
    }
}
