//! Says why a file is not a policy, and how to make it one.

use reeve_model::policy::Kind;

use crate::limits::{MAX_MODULE_SIZE, MEBIBYTE};
use crate::runtime::PREVIEW_1;
use crate::wit::{PACKAGE, VERSION};

const MAGIC: &[u8] = b"\0asm";
/// What follows the magic number in a core module.
const CORE_VERSION: &[u8] = &[1, 0, 0, 0];
const HEADER_LENGTH: usize = 8;

/// The packages of WASI 0.2 that link.
const WASI_PACKAGES: &[&str] = &["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// How many imports a message names.
const NAMED_IMPORTS: usize = 8;

pub const REBUILD: &str = "build it with `reeve policy build`";

/// Checks what can be told without compiling.
pub fn check_form(bytes: &[u8]) -> Result<(), String> {
    let truncated = |end: usize| format!("it is truncated at byte {end}: copy it again");
    match bytes.strip_prefix(MAGIC) {
        _ if bytes.len() > MAX_MODULE_SIZE => Err(format!(
            "it is larger than the limit of {} MiB: build it optimised and without debug information",
            MAX_MODULE_SIZE / MEBIBYTE
        )),
        _ if bytes.is_empty() => Err("it is empty: copy it again".into()),
        None if MAGIC.starts_with(bytes) => Err(truncated(bytes.len())),
        None if bytes.starts_with(b"version https://git-lfs") => {
            Err("it is not WebAssembly but a Git LFS pointer: run `git lfs pull`".into())
        }
        None if bytes.trim_ascii_start().starts_with(b"(") => {
            Err("it is not a WebAssembly binary but text: convert it with `wasm-tools parse`".into())
        }
        None => Err(format!("it is not WebAssembly, which starts with \\0asm: {REBUILD}")),
        Some(_) => ends_with_a_section(bytes).ok_or_else(|| truncated(bytes.len())),
    }
}

pub fn is_core_module(bytes: &[u8]) -> bool {
    bytes.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(CORE_VERSION))
}

/// Each section is one byte of id, a length in LEB128, and that many bytes.
fn ends_with_a_section(bytes: &[u8]) -> Option<()> {
    const MAX_LENGTH_BYTES: usize = 5;
    let mut rest = bytes.get(HEADER_LENGTH..)?;
    while let Some((_, section)) = rest.split_first() {
        let Some(last) = section.iter().take(MAX_LENGTH_BYTES).position(|byte| byte & 0x80 == 0) else {
            // With all its bytes there, this length is damaged, which the compiler can say better.
            return (section.len() >= MAX_LENGTH_BYTES).then_some(());
        };
        let length =
            section[..=last].iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7F));
        rest = section[last + 1..].get(length..)?;
    }
    Some(())
}

/// Which of Reeve's interfaces a component exports.
#[derive(Default)]
pub struct Interfaces {
    pub policy: bool,
    pub plain: bool,
    pub kinds: Vec<Kind>,
}

/// The interfaces among a component's exports, and what is wrong with those.
///
/// An interface of Reeve's that this host cannot call is a fault, not something to skip: its
/// author counts on being asked.
pub fn check_exports(exports: &[String]) -> (Interfaces, Vec<String>) {
    let (mut found, mut problems) = (Interfaces::default(), Vec::new());
    for export in exports {
        let Some(name) = export.strip_prefix(PACKAGE) else { continue };
        let (interface, version) = name.split_once('@').unwrap_or((name, ""));
        let is_compatible = version.split('.').next() == VERSION.split('.').next() && !version.contains('-');
        match interface.parse().ok().filter(|kind: &Kind| kind.has_interface()) {
            _ if !is_compatible => problems.push(format!(
                "it exports {export}, but this host has version {VERSION} of the WIT: rebuild it against that"
            )),
            Some(kind) => found.kinds.push(kind),
            None if interface == "policy" => found.policy = true,
            None if interface == "plain" => found.plain = true,
            None if interface == "types" => {}
            None => {
                problems.push(format!("it exports {export}, which this host does not know: upgrade Reeve"))
            }
        }
    }
    // What seems to be missing may be among those.
    let all_known = problems.is_empty();
    if all_known && exports.iter().any(|it| it.starts_with("wasi:cli/run@")) && !found.policy && !found.plain
    {
        problems.push(
            "it is a program for WASI 0.2: build a plain policy for WASI preview 1 (wasm32-wasip1)".into(),
        );
        return (found, problems);
    }
    if all_known && !found.policy && (!found.plain || !found.kinds.is_empty()) {
        problems.push(format!("it does not export {PACKAGE}policy@{VERSION}: add `describe` and `validate`"));
    }
    if all_known && found.kinds.is_empty() && !found.plain {
        let all: Vec<_> = Kind::ALL
            .iter()
            .filter(|kind| kind.has_interface())
            .map(|kind| format!("{PACKAGE}{kind}@{VERSION}"))
            .collect();
        problems.push(format!("it exports no kind of policy: add one of {}", all.join(", ")));
    }
    found.kinds.sort();
    (found, problems)
}

/// What a core module lacks to be a plain policy.
pub fn check_command(module: &wasmtime::Module) -> Vec<String> {
    let start = module.get_export("_start").and_then(|it| it.func().cloned());
    if !start.is_some_and(|it| it.params().len() == 0 && it.results().len() == 0) {
        return vec![
            "it is a core module without `_start`: build it as a program for WASI preview 1, or as a \
             component for the target wasm32-wasip2"
                .into(),
        ];
    }
    let has_memory = module.get_export("memory").is_some_and(|it| it.memory().is_some());
    Vec::from_iter((!has_memory).then(|| "it exports no `memory`: link it so that it does".into()))
}

/// Explains a core module that does not link.
pub fn unlinked_command(imports: &[String], error: &wasmtime::Error) -> String {
    let what = not_offered(imports, |import| import.starts_with(PREVIEW_1), error);
    format!("{what}: build it for WASI preview 1, as with GOOS=wasip1, and use effects for I/O")
}

fn not_offered(imports: &[String], is_offered: impl Fn(&str) -> bool, error: &wasmtime::Error) -> String {
    let unknown: Vec<_> = imports.iter().map(String::as_str).filter(|import| !is_offered(import)).collect();
    match unknown.len() {
        0 => format!("{error:#}"),
        1..=NAMED_IMPORTS => format!("it imports {}, which the sandbox does not offer", unknown.join(", ")),
        _ => format!(
            "it imports {} and more, which the sandbox does not offer",
            unknown[..NAMED_IMPORTS].join(", ")
        ),
    }
}

/// Explains a component that does not link.
pub fn unlinked(imports: &[String], error: &wasmtime::Error) -> String {
    let is_offered = |import: &str| {
        let wasi = import.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
        import.starts_with(PACKAGE)
            || wasi.is_some_and(|(package, rest)| WASI_PACKAGES.contains(&package) && rest.contains("@0.2."))
    };
    let what = not_offered(imports, is_offered, error);
    format!("{what}: import nothing but WASI 0.2 ({}), and use effects for I/O", WASI_PACKAGES.join(", "))
}

/// Explains a function that is missing, or has other types than the WIT gives it.
pub fn mismatched(error: &wasmtime::Error) -> String {
    format!("its exports do not match version {VERSION} of the WIT ({error:#}): rebuild it against that")
}
