use futures_util::FutureExt;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::Error;

fn submit<'a>(traffic: &'a Traffic, method: Method, doubt: &'a Doubt) -> Attempt<'a> {
    traffic.submit(method, Bytes::new(), doubt)
}

fn frame(traffic: &Traffic) -> Option<Calls> {
    traffic.next_frame().now_or_never().flatten()
}

fn reply(traffic: &Traffic, tag: u64, reply: impl Into<Bytes>) {
    traffic.deliver(Replies { tags: vec![tag], replies: vec![reply.into()], ..Default::default() });
}

#[test]
fn an_attempt_is_in_doubt_only_if_it_was_sent_and_its_reply_not_read() {
    let (traffic, doubt) = (Traffic::default(), Doubt::default());
    drop(submit(&traffic, Method::Execute, &doubt));
    assert_eq!((frame(&traffic), doubt.is_set()), (None, false));

    for is_answered in [false, true] {
        let doubt = Doubt::default();
        let attempt = submit(&traffic, Method::Execute, &doubt);
        let tag = frame(&traffic).unwrap().tags[0];
        if is_answered {
            reply(&traffic, tag, "");
        }
        drop(attempt);
        assert!(doubt.is_set());
    }
}

#[test]
fn a_small_frame_waits_for_the_last_ones_answer_unless_it_has_a_renewal() {
    let (traffic, doubt) = (Traffic::default(), Doubt::default());
    let _first = submit(&traffic, Method::Execute, &doubt);
    let tag = frame(&traffic).unwrap().tags[0];
    let _more = [(); 2].map(|()| submit(&traffic, Method::Execute, &doubt));
    assert_eq!(frame(&traffic), None);
    reply(&traffic, tag, "");
    assert_eq!(frame(&traffic).unwrap().tags.len(), 2);

    let _last = [Method::Execute, Method::KeepAlive].map(|each| submit(&traffic, each, &doubt));
    assert!(frame(&traffic).unwrap().methods().eq([Method::KeepAlive, Method::Execute]));
}

#[test]
fn progress_counts_only_for_a_subscription_that_follows() {
    let traffic = Arc::<Traffic>::default();
    let subscriptions = [true, false].map(|is_following| {
        let subscription = traffic.subscribe(&WatchRequest::default());
        let page = EventPage { is_following: Some(is_following), ..Default::default() };
        reply(&traffic, frame(&traffic).unwrap().tags[0], page.encode_to_vec());
        subscription
    });
    traffic.ask_for_progress();
    let progress = EventPage { revision: 9, ..Default::default() };
    reply(&traffic, frame(&traffic).unwrap().tags[0], progress.encode_to_vec());
    assert_eq!(subscriptions.map(|each| each.progress()), [9, 0]);
}

#[test]
fn noise_from_a_voter_ends_a_subscription_with_an_error() {
    let (traffic, mut random) = (Arc::<Traffic>::default(), StdRng::seed_from_u64(0));
    let mut errors = 0;
    for _ in 0..10_000 {
        let mut subscription = traffic.subscribe(&WatchRequest::default());
        let noise: Vec<u8> = (0..random.random_range(0..8)).map(|_| random.random()).collect();
        reply(&traffic, random.random(), noise.clone());
        reply(&traffic, subscription.tag, noise);
        if let Some(Err(Error::Protocol(_))) = subscription.next_page().now_or_never().unwrap() {
            assert_eq!(subscription.next_page().now_or_never(), Some(None));
            errors += 1;
        }
    }
    assert!(errors > 5000);
}
