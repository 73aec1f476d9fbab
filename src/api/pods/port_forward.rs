//! Port forwarding. kubectl opens two SPDY streams for each connection, one for data and one for an error, inside a
//! WebSocket or without one. Other clients name their ports up front, and get two WebSocket channels for each.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::{Sink, SinkExt, Stream, StreamExt, sink, stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::{self, Message};

use super::channel;
use super::upgrade::{self, Socket, Upgrade};
use crate::api::reply::Reply;
use crate::api::request::Request;
use crate::api::spdy::{Answer, Decoder, Encoder, Frame};
use crate::api::{Api, Target, bad_request};
use crate::handlers::{HandlerError, PodHandler};
use crate::object::Object;
use crate::store::Refusal;

const PROTOCOL: &str = "portforward.k8s.io";
const TUNNEL: &str = "SPDY/3.1+portforward.k8s.io";
const READ_SIZE: usize = 32 << 10;
const QUEUED_PIECES: usize = 32;
const MOST_PORTS: usize = 127;

/// One client's connections to one Pod.
struct Relays {
    pod: Object,
    access: Arc<dyn PodHandler>,
    answers: mpsc::Sender<Answer>,
    /// By data stream. Removing one closes that connection's input.
    inputs: HashMap<u32, mpsc::Sender<Bytes>>,
    tasks: JoinSet<()>,
}

impl Api {
    pub(in crate::api) fn port_forward(&self, target: &Target, mut request: Request) -> Result<Reply, Refusal> {
        let (pod, access) = self.reach(target)?;
        let (answers, outbox) = mpsc::channel(QUEUED_PIECES);
        let relays = Relays { pod, access, answers, inputs: HashMap::new(), tasks: JoinSet::new() };
        if upgrade::asks_for(&request, "SPDY/3.1") {
            return Ok(Upgrade::spdy(&mut request, PROTOCOL)?.then(async |connection| {
                let (reader, writer) = tokio::io::split(connection);
                let sink = sink::unfold(writer, async |mut writer, bytes: Bytes| {
                    writer.write_all(&bytes).await.and(writer.flush().await).map(|()| writer)
                });
                over_spdy(relays, outbox, pieces(reader), sink).await;
            }));
        }
        let upgrade = Upgrade::websocket(&mut request, &[TUNNEL, channel::V4, channel::V5, ""])?;
        if upgrade.protocol == TUNNEL {
            return Ok(upgrade.then(async |connection| {
                let (sink, source) = upgrade::socket(connection).await.split();
                let source = source.filter_map(|message| ready(message.ok().filter(Message::is_binary)));
                let sink = sink.with(|bytes| ready(Ok::<_, tungstenite::Error>(Message::Binary(bytes))));
                over_spdy(relays, outbox, source.map(Message::into_data), sink).await;
            }));
        }
        let ports = request.all("ports").flat_map(|list| list.split(',')).map(|port| port.parse().ok());
        let ports = ports.collect::<Option<Vec<u16>>>().filter(|ports| (1..=MOST_PORTS).contains(&ports.len()));
        let ports =
            ports.ok_or_else(|| bad_request(format!("`ports` must list from 1 to {MOST_PORTS} port numbers")))?;
        Ok(upgrade
            .then(async |connection| over_channels(relays, outbox, upgrade::socket(connection).await, ports).await))
    }
}

impl Relays {
    fn open(&mut self, port: u16, data: u32, errors: u32) {
        let (input, inbox) = mpsc::channel(QUEUED_PIECES);
        self.inputs.insert(data, input);
        let (pod, access, answers) = (self.pod.clone(), self.access.clone(), self.answers.clone());
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(async move {
            let problem = match relay(&*access, pod, port, inbox, data, &answers).await {
                Ok(()) => String::new(),
                Err(error) => format!("cannot forward to port {port}: {error}"),
            };
            for (stream, bytes) in [(errors, problem.into()), (data, Bytes::new())] {
                let _ = answers.send(Answer::Data { stream, bytes, last: true }).await;
            }
        });
    }

    async fn deliver(&mut self, stream: u32, bytes: Bytes, last: bool) {
        let Some(input) = self.inputs.get(&stream) else { return };
        if input.send(bytes).await.is_err() || last {
            self.inputs.remove(&stream);
        }
    }
}

/// Copies both ways until the Pod has nothing more to say.
async fn relay(
    access: &dyn PodHandler,
    pod: Object,
    port: u16,
    mut inbox: mpsc::Receiver<Bytes>,
    stream: u32,
    answers: &mpsc::Sender<Answer>,
) -> Result<(), HandlerError> {
    let (reader, mut writer) = access.connect(pod, port).await?.into_split();
    let inward = async move {
        while let Some(bytes) = inbox.recv().await
            && writer.write_all(&bytes).await.is_ok()
        {}
        drop((inbox, writer));
        std::future::pending().await
    };
    let outward = pieces(reader).for_each(async |bytes| {
        let _ = answers.send(Answer::Data { stream, bytes, last: false }).await;
    });
    tokio::select! {
        () = inward => Ok(()),
        () = outward => Ok(()),
    }
}

fn pieces(reader: impl AsyncRead + Unpin) -> impl Stream<Item = Bytes> {
    stream::unfold(reader, |mut reader| async {
        let mut bytes = BytesMut::with_capacity(READ_SIZE);
        (reader.read_buf(&mut bytes).await.ok()? > 0).then(|| (bytes.freeze(), reader))
    })
}

async fn over_spdy(
    mut relays: Relays,
    mut outbox: mpsc::Receiver<Answer>,
    source: impl Stream<Item = Bytes>,
    sink: impl Sink<Bytes>,
) {
    let mut encoder = Encoder::default();
    let answers = stream::poll_fn(|context| outbox.poll_recv(context));
    tokio::select! {
        _ = answers.map(|answer| Ok(encoder.encode(&answer))).forward(sink) => {}
        _ = take_frames(&mut relays, source) => {}
    }
}

/// Ends when the client goes or breaks the protocol.
async fn take_frames(relays: &mut Relays, source: impl Stream<Item = Bytes>) -> Option<()> {
    let (mut source, mut decoder) = (std::pin::pin!(source), Decoder::default());
    // The first stream of each pair, by the request that both name.
    let mut unpaired: HashMap<String, u32> = HashMap::new();
    loop {
        let Some(frame) = decoder.next_frame().ok()? else {
            decoder.feed(&source.next().await?);
            continue;
        };
        match frame {
            Frame::Open { stream, headers } => {
                let header = |name| headers.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value);
                let (Ok(port), role @ ("data" | "error")) = (header("port").parse(), header("streamtype")) else {
                    relays.answers.send(Answer::Refuse { stream }).await.ok()?;
                    continue;
                };
                relays.answers.send(Answer::Accept { stream }).await.ok()?;
                match unpaired.remove(header("requestid")) {
                    Some(other) if role == "data" => relays.open(port, stream, other),
                    Some(other) => relays.open(port, other, stream),
                    None => drop(unpaired.insert(header("requestid").to_owned(), stream)),
                }
            }
            Frame::Data { stream, bytes, last } => relays.deliver(stream, bytes, last).await,
            Frame::Reset { stream } => drop(relays.inputs.remove(&stream)),
            Frame::Ping(id) => relays.answers.send(Answer::Ping(id)).await.ok()?,
            Frame::GoAway => return None,
        }
    }
}

async fn over_channels(mut relays: Relays, mut outbox: mpsc::Receiver<Answer>, socket: Socket, ports: Vec<u16>) {
    let (mut sink, mut source) = socket.split();
    let mut greetings = Vec::new();
    for (port, data) in ports.iter().zip((0..).step_by(2)) {
        greetings.extend([data, data + 1].map(|number| channel::message(number as u8, &port.to_le_bytes())));
        relays.open(*port, data, data + 1);
    }
    let outward = async {
        sink.send_all(&mut stream::iter(greetings).map(Ok)).await.ok()?;
        let mut open = 2 * ports.len();
        while open > 0
            && let Answer::Data { stream, bytes, last } = outbox.recv().await?
        {
            if !bytes.is_empty() {
                sink.send(channel::message(stream as u8, &bytes)).await.ok()?;
            }
            open -= usize::from(last);
        }
        Some(())
    };
    let inward = async {
        while let Some(Ok(message)) = source.next().await {
            match channel::open(&message) {
                Some((channel::CLOSE, [number])) => relays.deliver((*number).into(), Bytes::new(), true).await,
                Some((number, bytes)) => relays.deliver(number.into(), Bytes::copy_from_slice(bytes), false).await,
                None => {}
            }
        }
    };
    tokio::select! {
        _ = outward => {}
        () = inward => {}
    }
    if let Ok(socket) = sink.reunite(source) {
        upgrade::close(socket).await;
    }
}
