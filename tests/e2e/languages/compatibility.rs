//! Components that were built against an earlier WIT still load, and still answer as they did.

use reeve_support::assert_says;
use reeve_wasm::Sandbox;

use crate::folder::{KINDS, fixtures, reeve, succeed};

/// The start of each fixture's SHA-256, in the order of [`KINDS`].
const DIGESTS: [&str; KINDS.len()] = [
    "70453c4cc20b5df2",
    "4adf9803ab18bc29",
    "4cbeba0e151c3729",
    "82d09c8680a17fd4",
    "2f239b7d0ceff6e5",
    "a41ff5a19305ff07",
];

#[test]
fn the_fixtures_give_their_expected_answers() {
    for kind in KINDS {
        let arguments =
            ["policy", "test", "--module", &format!("{kind}.wasm"), &format!("cases/{kind}.toml")];
        assert_says(&succeed(reeve(&fixtures().join("compatibility")).args(arguments)), &["ok    "]);
    }
}

#[test]
fn the_fixtures_have_not_been_rebuilt() {
    let sandbox = Sandbox::new(None).unwrap();
    for (kind, digest) in KINDS.into_iter().zip(DIGESTS) {
        let policy = sandbox.load_file(&fixtures().join(format!("compatibility/{kind}.wasm"))).unwrap();
        assert!(policy.info().digest.as_str().starts_with(digest), "{kind}.wasm must never change");
        assert_eq!(policy.info().kinds, [kind.parse().unwrap()]);
    }
}
