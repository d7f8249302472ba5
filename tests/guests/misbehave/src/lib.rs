//! A lifetime policy and update handler that commits the fault that its settings name. Without
//! settings it does nothing. It uses the WIT directly, because the SDK would not let it lie.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::time::{Duration, Instant, SystemTime};

use exports::reeve::policy::{lifetime, policy, update};
use reeve::policy::types::{Context, Fleet, Notes, Span};
use serde::Deserialize;
use serde_json::json;

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package reeve:tests;
        world misbehave {
            include reeve:policy/lifetime-policy@1.0.0;
            include reeve:policy/update-policy@1.0.0;
        }",
    world: "reeve:tests/misbehave",
    generate_all,
});

const MEBIBYTE: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    fault: Option<Fault>,
    /// The one function that commits the fault: `expire`, `assess` or `handle`. With `handle`, the
    /// handler takes part in every disruption.
    only: Option<String>,
    /// Ids to rotate, be they of this group or not.
    rotate: Vec<String>,
    /// Positions to call overdue, be they in the fleet or not.
    overdue: Vec<u32>,
    /// The kind and request of each effect to ask for.
    effects: Vec<(String, String)>,
    /// State to return, be it JSON or not.
    state: Option<String>,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    Loop,
    Sleep,
    Hoard,
    Trap,
    Recurse,
    Exit,
    Flood,
    /// Returns a message of 64 MiB.
    Huge,
    /// Returns as its state what it can see of the world.
    Probe,
    /// Returns as its state what it was told of each machine.
    Echo,
}

fn read(context: &Context) -> Settings {
    serde_json::from_str(&context.settings).expect("valid settings")
}

/// Commits the fault, and returns the notes if it survives that.
fn act(settings: &Settings, function: &str) -> Notes {
    let (mut message, mut state) = (settings.message.clone(), settings.state.clone());
    match settings.fault.filter(|_| settings.only.as_deref().is_none_or(|only| only == function)) {
        Some(Fault::Loop) => loop {
            black_box(());
        },
        Some(Fault::Sleep) => std::thread::sleep(Duration::from_secs(3600)),
        Some(Fault::Hoard) => loop {
            std::mem::forget(black_box(Vec::<u8>::with_capacity(16 * MEBIBYTE)));
        },
        Some(Fault::Trap) => give_up(),
        Some(Fault::Recurse) => message = recurse(0).to_string(),
        Some(Fault::Exit) => std::process::exit(1),
        Some(Fault::Flood) => loop {
            println!("all work and no play");
        },
        Some(Fault::Huge) => message = "x".repeat(64 * MEBIBYTE),
        Some(Fault::Probe) => state = Some(probe()),
        Some(Fault::Echo) | None => {}
    }
    Notes { message, state, wake_after: None, attributes: Vec::new() }
}

#[inline(never)]
fn give_up() {
    println!("about to \u{1b}[31mfail");
    if black_box(true) {
        panic!("the gauge is broken");
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn probe() -> String {
    let start = Instant::now();
    let seen = json!({
        "now": SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_millis() as u64,
        "random": RandomState::new().hash_one(0),
        "variables": std::env::vars().count(),
        "arguments": std::env::args().count(),
        "files": std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok(),
        "tcp": std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
        "udp": std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        "names": std::net::ToSocketAddrs::to_socket_addrs("localhost:1").is_ok(),
        "input": std::io::stdin().lines().count(),
        "nan": (black_box(0.0f32) / black_box(0.0)).to_bits(),
        "elapsed": start.elapsed().as_nanos() as u64,
    });
    seen.to_string()
}

fn echo(fleet: &Fleet, proposal: &lifetime::Expiry) -> String {
    let range = |span: Span| span.start as usize..span.end as usize;
    let machines = fleet.machines.iter().map(|machine| {
        let words = [machine.state, machine.revision, machine.member, machine.machine_type, machine.reason];
        let pairs = fleet.pair_indexes[range(machine.labels)].iter().map(|at| &fleet.pairs[*at as usize]);
        json!({
            "id": fleet.ids[range(machine.id)],
            "words": words.map(|at| &fleet.words[at as usize]),
            "traits": machine.traits.bits(),
            "labels": pairs.map(|pair| format!("{}={}", pair.key, pair.value)).collect::<Vec<_>>(),
            "node": machine.node.map(|at| &fleet.nodes[at as usize].hostname),
        })
    });
    let seen = json!({
        "machines": machines.collect::<Vec<_>>(),
        "pairs": fleet.pairs.len(),
        "hosts": fleet.hosts.iter().map(|host| host.machine).collect::<Vec<_>>(),
        "overdue": proposal.overdue,
    });
    seen.to_string()
}

struct Misbehave;

impl policy::Guest for Misbehave {
    fn describe() -> policy::Manifest {
        policy::Manifest {
            version: env!("CARGO_PKG_VERSION").into(),
            description: env!("CARGO_PKG_DESCRIPTION").into(),
            priority: 0,
            serial: false,
            timeout: None,
            on_failure: policy::OnFailure::Block,
            scope: policy::Scope::All,
            grants: Vec::new(),
            signals: Vec::new(),
            attributes: Vec::new(),
        }
    }

    fn validate(settings: String) -> Result<(), String> {
        serde_json::from_str::<Settings>(&settings).map(drop).map_err(|error| error.to_string())
    }
}

impl lifetime::Guest for Misbehave {
    fn expire(context: Context, fleet: Fleet, proposal: lifetime::Expiry) -> lifetime::Answer {
        let settings = read(&context);
        let mut notes = act(&settings, "expire");
        if settings.fault == Some(Fault::Echo) {
            notes.state = Some(echo(&fleet, &proposal));
        }
        let Settings { rotate, overdue, .. } = settings;
        let verdict = match rotate.is_empty() && overdue.is_empty() {
            true => lifetime::Verdict::Keep,
            false => lifetime::Verdict::Amend(lifetime::Expiry { overdue, rotate, ..proposal }),
        };
        lifetime::Answer { verdict, notes }
    }
}

impl update::Guest for Misbehave {
    fn assess(context: Context, _: update::Disruption, _: String) -> update::Assessment {
        let settings = read(&context);
        let takes_part = settings.only.as_deref() == Some("handle") || !settings.effects.is_empty();
        let stance = if takes_part { update::Stance::TakePart } else { update::Stance::Abstain };
        update::Assessment { stance, notes: act(&settings, "assess") }
    }

    fn handle(context: Context, _: update::Disruption, results: Vec<update::EffectResult>) -> update::Step {
        let settings = read(&context);
        let notes = act(&settings, "handle");
        let effect = |(kind, request)| update::Effect { kind, request, timeout: None };
        let progress = match settings.effects.is_empty() || !results.is_empty() {
            true => update::Progress::Done,
            false => update::Progress::Pending(settings.effects.into_iter().map(effect).collect()),
        };
        update::Step { progress, notes }
    }
}

export!(Misbehave);
