//! Options, TLS and passwords.

use std::time::Duration;

use reeve_contracts::coordinator::win;
use reeve_etcd::{EtcdCoordinator, EtcdOptions};
use reeve_model::ports::coordinator::Coordinator;
use reeve_support::etcd::{Etcd, EtcdSetup};

use crate::{LONG, connect, options, start};

async fn failure(options: EtcdOptions) -> String {
    connect(options).leader().await.unwrap_err().to_string()
}

#[test]
fn options_that_cannot_work_are_refused_at_once() {
    let at = |endpoint: &str| EtcdOptions { endpoints: vec![endpoint.into()], ..EtcdOptions::default() };
    let good = at("127.0.0.1:2379");
    for (options, cause) in [
        (EtcdOptions::default(), "needs an endpoint"),
        (at("localhost"), "HOST:PORT"),
        (at("me:hunter2@localhost:2379"), "give them separately"),
        (EtcdOptions { user: Some("me".into()), ..good.clone() }, "give both"),
        (EtcdOptions { key: Some("key.pem".into()), ..good.clone() }, "give both"),
        (EtcdOptions { ca: Some("/absent.pem".into()), ..good.clone() }, "/absent.pem"),
        (EtcdOptions { ca: Some("Cargo.toml".into()), ..good }, "no certificate"),
        (EtcdOptions { ca: Some("ca.pem".into()), ..at("http://localhost:2379") }, "does not use TLS"),
    ] {
        let error = EtcdCoordinator::new(options, &"default".into()).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn tls_checks_both_sides() {
    let Some(etcd) = start(EtcdSetup { tls: true, ..EtcdSetup::default() }) else { return };
    let tls = etcd.tls().unwrap();
    let good = EtcdOptions { ca: Some(tls.ca), cert: Some(tls.cert), key: Some(tls.key), ..options(&etcd) };
    win(&connect(good.clone()), "a", LONG).await;
    let untrusting = failure(EtcdOptions { ca: None, ..good.clone() }).await;
    assert!(untrusting.contains("certificate"), "{untrusting}");
    for bad in [EtcdOptions { cert: None, key: None, ..good }, options(&etcd)] {
        let error = failure(bad).await;
        println!("{error}");
        assert!(error.contains(&etcd.endpoints()[0]), "{error}");
    }
}

#[tokio::test]
async fn a_user_can_be_given_before_authentication_is_turned_on() {
    let Some(mut etcd) = start(EtcdSetup::default()) else { return };
    let (user, password) = (Some(Etcd::USER.into()), Some(Etcd::PASSWORD.into()));
    let coordinator = connect(EtcdOptions { user, password, ..options(&etcd) });
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    etcd.require_login();
    crate::persist(async || coordinator.renew(epoch).await).await.unwrap();
    coordinator.put("record", "1", None, epoch).await.unwrap();
}

#[tokio::test]
async fn a_token_that_has_run_out_is_replaced_unnoticed() {
    let Some(etcd) = start(EtcdSetup { auth: true, ..EtcdSetup::default() }) else { return };
    let login = |password: &str| EtcdOptions {
        user: Some(Etcd::USER.into()),
        password: Some(password.into()),
        ..options(&etcd)
    };
    assert!(failure(login("wrong")).await.contains("invalid user ID or password"));
    assert!(failure(options(&etcd)).await.contains("user name is empty"));
    let coordinator = connect(login(Etcd::PASSWORD));
    let epoch = win(&coordinator, "a", LONG).await.epoch;
    // A token runs out only while nothing uses it, so there is nothing to poll.
    tokio::time::sleep(Duration::from_secs(5)).await;
    coordinator.put("record", "1", None, epoch).await.unwrap();
    coordinator.renew(epoch).await.unwrap();
    assert_eq!(coordinator.list("").await.unwrap().len(), 1);
}
