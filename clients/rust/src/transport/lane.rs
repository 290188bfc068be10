//! One lane: a long-lived stream to one voter.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use prost::Message;
use tokio::time::{MissedTickBehavior, interval};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Streaming};

use super::traffic::Traffic;
use crate::config::root_cause;
use crate::proto::lanes_client::LanesClient;
use crate::proto::{Notice, Replies};
use crate::{Error, Result};

/// Silence is counted in our own ticks, so that a stalled client does not blame the voter.
const TICK: Duration = Duration::from_millis(100);
const ASK_AFTER_TICKS: usize = 5;
const IDLE_ASK_AFTER_TICKS: usize = 50;
const ANSWER_TICKS: usize = 15;
/// About 1 Mbit/s. A voter cannot answer a frame until the whole of it has arrived.
const SLOWEST_BYTES_PER_TICK: usize = 12_000;
const LARGEST_FRAME_BYTES: usize = 2_200_000;
const PROGRESS_EVERY: Duration = Duration::from_millis(400);
/// Far more than any voter sends as the parts of one frame.
const JOINED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Lane {
    pub traffic: Arc<Traffic>,
    pub channel: Channel,
}

impl PartialEq for Lane {
    fn eq(&self, other: &Lane) -> bool {
        Arc::ptr_eq(&self.traffic, &other.traffic)
    }
}

/// The reading end of a lane. Dropping it closes the lane.
pub struct Reader {
    pub lane: Lane,
    replies: Option<Streaming<Replies>>,
    parts: Vec<u8>,
    silent_ticks: usize,
    /// The count of silent ticks at which we give up, once we have asked for a word.
    give_up_at: Option<usize>,
}

impl Reader {
    /// Returns it with the voter's first frame.
    pub async fn open(endpoint: Endpoint) -> Result<(Reader, Replies)> {
        let connected = endpoint.connect().await;
        let channel = connected.map_err(|error| Error::Unavailable(root_cause(&error)))?;
        let traffic = Arc::<Traffic>::default();
        traffic.ask_for_notice(); // which also says that we take parts
        let frames = stream::unfold(traffic.clone(), |traffic| async {
            Some((traffic.next_frame().await?, traffic))
        });
        let mut stub = LanesClient::new(channel.clone());
        let mut reader = Reader {
            lane: Lane { traffic, channel },
            replies: None,
            parts: Vec::new(),
            silent_ticks: 0,
            give_up_at: None,
        };
        reader.replies = Some(stub.open(frames).await.map_err(failure)?.into_inner());
        let first = reader.next_piece().await?;
        Ok((reader, first))
    }

    /// Hands out replies and notices until the lane fails.
    pub async fn run(&mut self, on_notice: impl Fn(Notice)) -> Result<Infallible> {
        let (mut ticks, mut progress) = (interval(TICK), interval(PROGRESS_EVERY));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        progress.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let piece = tokio::select! {
                piece = self.next_piece() => piece?,
                _ = ticks.tick() => {
                    self.lane.traffic.stop_gathering();
                    self.count_silence()?;
                    continue;
                }
                _ = progress.tick() => { self.lane.traffic.ask_for_progress(); continue }
            };
            (self.silent_ticks, self.give_up_at) = (0, None);
            if let Some(mut frame) = self.join(piece)? {
                let notice = frame.notice.take();
                self.lane.traffic.deliver(frame);
                notice.into_iter().for_each(&on_notice);
            }
        }
    }

    async fn next_piece(&mut self) -> Result<Replies> {
        let ended = || Error::Unavailable("it has ended the lane".into());
        let replies = self.replies.as_mut().ok_or_else(ended)?;
        replies.message().await.map_err(failure)?.ok_or_else(ended)
    }

    /// A whole frame, if this piece is one or ends one.
    fn join(&mut self, piece: Replies) -> Result<Option<Replies>> {
        if piece.part.is_empty() {
            return Ok(Some(piece));
        }
        self.parts.extend_from_slice(&piece.part);
        if self.parts.len() > JOINED_BYTES {
            return Err(Error::Protocol("a frame has too many parts".into()));
        }
        if !piece.is_last_part {
            return Ok(None);
        }
        let whole = bytes::Bytes::from(std::mem::take(&mut self.parts));
        Ok(Some(Replies::decode(whole)?))
    }

    fn count_silence(&mut self) -> Result<()> {
        self.silent_ticks += 1;
        let traffic = &self.lane.traffic;
        let patience = if traffic.is_idle() { IDLE_ASK_AFTER_TICKS } else { ASK_AFTER_TICKS };
        match self.give_up_at {
            Some(ticks) if self.silent_ticks >= ticks => {
                return Err(Error::Unavailable("it does not answer".into()));
            }
            None if self.silent_ticks >= patience => {
                traffic.ask_for_notice();
                let on_the_way = traffic.unanswered_bytes().min(LARGEST_FRAME_BYTES);
                let sending_ticks = on_the_way / SLOWEST_BYTES_PER_TICK;
                self.give_up_at = Some(self.silent_ticks + sending_ticks + ANSWER_TICKS);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.lane.traffic.close();
    }
}

fn failure(status: tonic::Status) -> Error {
    match status.code() {
        Code::PermissionDenied => Error::PermissionDenied(status.message().into()),
        _ => Error::Unavailable(root_cause(&status)),
    }
}
