//! Pulling, from a registry on the engine's own loopback.

use reeve_model::ports::backend::Backend;
use reeve_model::ports::backend::BackendError::{Invalid, Refused};
use reeve_support::free_port;
use serde_json::json;

use crate::{assert_fails, backend_of, engine, id, launch};

#[tokio::test]
async fn a_missing_image_is_pulled_and_an_unknown_one_refused() {
    let Some(engine) = engine() else { return };
    let (backend, _inside) = (backend_of(engine), engine.enter());
    let registry = reeve_support::docker::registry::start(None);

    let known = launch("pulled", json!({"image": format!("{registry}/web")}));
    backend.validate(&known.machine, "/".as_ref()).await.unwrap();
    let created = backend.create(&known).await.unwrap();
    assert_eq!(engine.inspect("container", id(&created))["Config"]["Labels"]["from"], "registry");

    let unknown = launch("unknown", json!({"image": format!("{registry}/web:2")}));
    assert_fails!(backend.validate(&unknown.machine, "/".as_ref()).await, Invalid { .. }, "manifest unknown");
    assert_fails!(backend.create(&unknown).await, Refused(_), "manifest unknown");

    let unreachable = launch("unreachable", json!({"image": format!("127.0.0.1:{}/web", free_port())}));
    backend.validate(&unreachable.machine, "/".as_ref()).await.unwrap();
    assert_fails!(backend.create(&unreachable).await, Refused(_), "connection refused");
}
