//! The calls and subscriptions of one lane: what goes into its next frame, and who gets each reply.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::{Doubt, decode};
use crate::Result;
use crate::proto::{Calls, EventPage, Method, Replies, WatchRequest};

const FRAME_CALLS: usize = 1024;
const FRAME_BYTES: usize = 1 << 20;
const LARGE_FRAME_CALLS: usize = 16;
/// Of one subscription. Past this it is ended, and its reader starts another once it has read all.
const UNREAD_BYTES: usize = 4 << 20;
const PAGE_OVERHEAD_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// Renewals and releases, which no other work may hold up.
    Urgent,
    Plain,
    /// The leader may sit on it, so nothing waits for its answer.
    Parked,
}

impl Priority {
    pub fn of(method: Method) -> Priority {
        match method {
            Method::KeepAlive | Method::KeepAliveMany | Method::Release => Priority::Urgent,
            Method::TakeTurn | Method::TakeJob => Priority::Parked,
            _ => Priority::Plain,
        }
    }
}

#[derive(Default)]
pub struct Traffic {
    state: Mutex<State>,
    has_frame: Notify,
}

#[derive(Default)]
struct State {
    last_tag: u64,
    calls: HashMap<u64, Call>,
    /// Tags of unsent calls. Those of withdrawn calls are skipped.
    urgent: VecDeque<u64>,
    waiting: VecDeque<u64>,
    /// The last call sent that is answered without delay.
    last_sent: u64,
    subscribers: HashMap<u64, Subscriber>,
    /// What starts and ends subscriptions, and asks for their progress.
    control: VecDeque<(u64, Method, Bytes)>,
    progress_tag: Option<u64>,
    wants_notice: bool,
    is_closed: bool,
}

struct Call {
    method: Method,
    request: Bytes,
    is_sent: bool,
    reply: oneshot::Sender<Bytes>,
}

/// One attempt at a call. If it is dropped before it is sent, it never is.
pub struct Attempt<'a> {
    traffic: &'a Traffic,
    tag: u64,
    reply: oneshot::Receiver<Bytes>,
    is_answered: bool,
    doubt: &'a Doubt,
}

struct Subscriber {
    pages: mpsc::UnboundedSender<(Result<EventPage>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    is_following: bool,
    progress: Arc<AtomicU64>,
}

/// The reading end of a subscription.
pub struct Subscription {
    traffic: Arc<Traffic>,
    tag: u64,
    pages: mpsc::UnboundedReceiver<(Result<EventPage>, OwnedSemaphorePermit)>,
    progress: Arc<AtomicU64>,
}

impl Traffic {
    pub fn submit<'a>(&'a self, method: Method, request: Bytes, doubt: &'a Doubt) -> Attempt<'a> {
        let (sender, reply) = oneshot::channel();
        let tag = self.change(|state| {
            let tag = state.new_tag();
            state.calls.insert(tag, Call { method, request, is_sent: false, reply: sender });
            match Priority::of(method) {
                Priority::Urgent => state.urgent.push_back(tag),
                _ => state.waiting.push_back(tag),
            }
            tag
        });
        Attempt { traffic: self, tag, reply, is_answered: false, doubt }
    }

    pub fn subscribe(self: &Arc<Self>, request: &WatchRequest) -> Subscription {
        let (sender, pages) = mpsc::unbounded_channel();
        let progress = Arc::<AtomicU64>::default();
        let subscriber = Subscriber {
            pages: sender,
            room: Arc::new(Semaphore::new(UNREAD_BYTES)),
            is_following: false,
            progress: progress.clone(),
        };
        let tag = self.change(|state| {
            let tag = state.new_tag();
            if !state.is_closed {
                state.subscribers.insert(tag, subscriber);
                state.control.push_back((tag, Method::Subscribe, request.encode_to_vec().into()));
            }
            tag
        });
        Subscription { traffic: self.clone(), tag, pages, progress }
    }

    /// Waits for the next frame to send. None once the lane is closed.
    pub async fn next_frame(&self) -> Option<Calls> {
        loop {
            {
                let mut state = self.state.lock();
                if state.is_closed {
                    return None;
                }
                if let Some(frame) = state.take_frame() {
                    return Some(frame);
                }
            }
            self.has_frame.notified().await;
        }
    }

    pub fn deliver(&self, frame: Replies) {
        self.change(|state| {
            for (tag, reply) in frame.tags.into_iter().zip(frame.replies) {
                state.deliver(tag, reply);
            }
        });
    }

    /// The last frame may hold a write that is waiting its turn, and reads must not wait too.
    pub fn stop_gathering(&self) {
        self.change(|state| state.last_sent = 0);
    }

    pub fn ask_for_notice(&self) {
        self.change(|state| state.wants_notice = true);
    }

    /// Without progress, a quiet watch would resume from a revision that is no longer kept.
    pub fn ask_for_progress(&self) {
        self.change(|state| {
            if state.progress_tag.is_none() && !state.subscribers.is_empty() {
                let tag = state.new_tag();
                state.progress_tag = Some(tag);
                state.control.push_back((tag, Method::WatchProgress, Bytes::new()));
            }
        });
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.calls.is_empty() && state.subscribers.is_empty()
    }

    pub fn unanswered_bytes(&self) -> usize {
        let state = self.state.lock();
        state.calls.values().filter(|call| call.is_sent).map(|call| call.request.len()).sum()
    }

    /// Calls stay, so that each attempt can still tell whether it was sent.
    pub fn close(&self) {
        self.change(|state| {
            state.is_closed = true;
            state.subscribers.clear();
        });
    }

    /// Any change may make a frame ready to go.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.has_frame.notify_one();
        result
    }
}

impl State {
    fn new_tag(&mut self) -> u64 {
        self.last_tag += 1;
        self.last_tag
    }

    fn take_frame(&mut self) -> Option<Calls> {
        if std::mem::take(&mut self.wants_notice) {
            return Some(Calls { takes_parts: true, ..Default::default() });
        }
        let (mut frame, mut size) = (Calls::default(), 0);
        let should_gather = self.should_gather();
        while frame.tags.len() < FRAME_CALLS && size < FRAME_BYTES {
            let next = match self.control.pop_front() {
                None if !should_gather => self.take_call(),
                control => control,
            };
            let Some((tag, method, request)) = next else { break };
            size += request.len();
            frame.tags.push(tag);
            frame.methods.push(method.into());
            frame.requests.push(request);
        }
        (!frame.tags.is_empty()).then_some(frame)
    }

    /// A small frame waits for the last one's answer. The voter pays for each frame, and would fall
    /// ever further behind a steady stream of them.
    fn should_gather(&self) -> bool {
        let sizes = self.waiting.iter().filter_map(|tag| Some(self.calls.get(tag)?.request.len()));
        self.urgent.is_empty()
            && self.waiting.len() < LARGE_FRAME_CALLS
            && self.calls.contains_key(&self.last_sent)
            && sizes.sum::<usize>() < FRAME_BYTES
    }

    fn take_call(&mut self) -> Option<(u64, Method, Bytes)> {
        loop {
            let tag = self.urgent.pop_front().or_else(|| self.waiting.pop_front())?;
            if let Some(call) = self.calls.get_mut(&tag) {
                call.is_sent = true;
                if Priority::of(call.method) != Priority::Parked {
                    self.last_sent = tag;
                }
                return Some((tag, call.method, call.request.clone()));
            }
        }
    }

    fn deliver(&mut self, tag: u64, reply: Bytes) {
        if let Some(call) = self.calls.remove(&tag) {
            let _ = call.reply.send(reply); // its caller may just have gone
        } else if let Some(subscriber) = self.subscribers.get_mut(&tag) {
            if !subscriber.take_page(reply) {
                self.unsubscribe(tag);
            }
        } else if self.progress_tag.take_if(|asked| *asked == tag).is_some()
            && let Ok(page) = decode::<EventPage>(reply)
        {
            for subscriber in self.subscribers.values().filter(|each| each.is_following) {
                subscriber.progress.store(page.revision, SeqCst);
            }
        }
    }

    fn unsubscribe(&mut self, tag: u64) {
        if self.subscribers.remove(&tag).is_some() {
            self.control.push_back((tag, Method::Unsubscribe, Bytes::new()));
        }
    }
}

impl Attempt<'_> {
    pub async fn reply(&mut self) -> Option<Bytes> {
        let reply = (&mut self.reply).await.ok()?;
        self.is_answered = true;
        Some(reply)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            let withdrawn = self.traffic.change(|state| state.calls.remove(&self.tag));
            if withdrawn.is_none_or(|call| call.is_sent) {
                self.doubt.set();
            }
        }
    }
}

impl Subscriber {
    /// False if the subscription must end: with an error, or because too much is unread.
    fn take_page(&mut self, reply: Bytes) -> bool {
        let size = UNREAD_BYTES.min(reply.len() + PAGE_OVERHEAD_BYTES);
        let Ok(room) = self.room.clone().try_acquire_many_owned(size as u32) else {
            return false;
        };
        // A copy, or an unread page would keep its whole frame in memory.
        let page = decode::<EventPage>(Bytes::copy_from_slice(&reply));
        if let Ok(EventPage { is_following: Some(is_following), .. }) = page {
            self.is_following = is_following;
        }
        let is_sound = page.is_ok();
        self.pages.send((page, room)).is_ok() && is_sound
    }
}

impl Subscription {
    /// None once the subscription has ended and all of its pages are read.
    pub async fn next_page(&mut self) -> Option<Result<EventPage>> {
        self.pages.recv().await.map(|(page, _room)| page)
    }

    /// No more pages come. Those that have come can still be read.
    pub fn end(&self) {
        self.traffic.change(|state| state.unsubscribe(self.tag));
    }

    /// Once `next_page` has given None, the reader has had every event up to this revision.
    pub fn progress(&self) -> u64 {
        self.progress.load(SeqCst)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests;
