//! The client among several hosts, and across changes of leader.

use reeve_api::{ClientError, ErrorCode};
use reeve_model::control::{ControlError, StatusQuery};
use reeve_model::event::Event;

use crate::fake::*;

#[tokio::test]
async fn hosts_that_are_dead_or_frozen_are_passed_over() {
    let ((_dead, dead), (_frozen, frozen), a) = (dead(), frozen(), TestHost::leading("a").await);
    let accepted = soon(client(&[&dead, &frozen, &a.url], TOKEN).step_down()).await;
    assert_eq!(accepted.unwrap().message, "done by a");
}

#[tokio::test]
async fn with_no_host_the_error_names_each_url() {
    let ((_one, one), (_two, two)) = (dead(), dead());
    let error = client(&[&one, &two], TOKEN).step_down().await.unwrap_err();
    assert!(matches!(error, ClientError::Unreachable { in_doubt: false, .. }), "{error:?}");
    assert!(error.to_string().contains(&one) && error.to_string().contains(&two), "{error}");
}

#[tokio::test]
async fn a_write_is_repeated_under_one_id_but_only_while_that_may_help() {
    let a = TestHost::leading("a").await;
    a.fake.change(|state| state.refusal = Some(ControlError::Unavailable("the store is slow".into())));
    a.client().step_down().await.unwrap();
    let submitted = a.submitted();
    assert_eq!((submitted.len(), &submitted[0]), (2, &submitted[1]));

    a.fake.change(|state| state.refusal = Some(ControlError::Refused("no".into())));
    assert_eq!(a.client().step_down().await.unwrap_err().code(), Some(ErrorCode::Refused));
    assert_eq!(a.submitted().len(), 3);
}

#[tokio::test]
async fn followed_events_come_once_each_across_a_change_of_leader() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    elect(&a, 1, &[&b]);
    a.fake.emit(event(1, 1));
    let client = b.client();
    let mut events = client.follow(Some(&"web".into()), None);
    assert_eq!(soon(events.next()).await.unwrap(), event(1, 1));
    a.fake.emit(Event { group: Some("other".into()), ..event(1, 2) });
    a.fake.emit(event(1, 3));
    assert_eq!(soon(events.next()).await.unwrap(), event(1, 3));

    b.fake.change(|state| state.events = vec![event(1, 1), event(1, 3), event(1, 4), event(2, 1)]);
    elect(&b, 2, &[]);
    assert_eq!(soon(events.next()).await.unwrap(), event(1, 4));
    assert_eq!(soon(events.next()).await.unwrap(), event(2, 1));
}

#[tokio::test]
async fn a_watch_outlives_the_only_host_that_it_was_given() {
    let (a, b) = (TestHost::start("a").await, TestHost::start("b").await);
    a.fake.change(|state| state.hosts = vec![a.record(), b.record()]);
    elect(&a, 1, &[&b]);
    let client = a.client();
    let mut watch = client.watch(&StatusQuery::default());
    assert_eq!(soon(watch.next()).await.unwrap().leader.url, a.url);
    soon(a.server.stop()).await;
    elect(&b, 2, &[]);
    assert_eq!(soon(watch.next()).await.unwrap().leader.url, b.url);
}
