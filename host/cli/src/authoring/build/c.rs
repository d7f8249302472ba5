//! C and C++: clang and wasm-component-ld, from wasi-sdk or from the system's packages and Rust.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use reeve_model::policy::Kind;

use super::tools::{command, run};
use super::write_world;
use crate::authoring::project::{Project, files_in, remove};

const INSTALL: &str = "unpack wasi-sdk 25 or later and set WASI_SDK_PATH, or on Debian run \
                       `apt install clang lld wasi-libc libclang-rt-dev-wasm32`";
const INSTALL_CXX: &str = "on Debian run `apt install libc++-dev-wasm32`, or set WASI_SDK_PATH";
const INSTALL_LINKER: &str = "it comes with wasi-sdk (set WASI_SDK_PATH) and with Rust, and \
                              `cargo install wasm-component-ld` installs it alone";
const LINKER: &str = "wasm-component-ld";

/// The functions of `reeve.h` that make a policy one of a kind.
const FUNCTIONS: [(Kind, &[&str]); 6] = [
    (Kind::Update, &["reeve_assess", "reeve_handle"]),
    (Kind::SelfUpdate, &["reeve_self_update"]),
    (Kind::Lifetime, &["reeve_lifetime"]),
    (Kind::Autoscale, &["reeve_autoscale"]),
    (Kind::Lifecycle, &["reeve_arrive", "reeve_depart"]),
    (Kind::Rollout, &["reeve_judge"]),
];

const CXX_EXTENSIONS: [&str; 3] = ["cc", "cpp", "cxx"];
const C_FLAGS: &[&str] = &["-std=gnu17"];
/// WASI's C++ library has no exceptions.
const CXX_FLAGS: &[&str] = &["-std=gnu++20", "-fno-exceptions"];

/// With the stack first in memory, overflowing it traps, where it would else overwrite data.
const STACK_FLAGS: [&str; 3] = ["--stack-first", "-z", "stack-size=1048576"];

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let wasi_sdk = env::var_os("WASI_SDK_PATH").map(|folder| Path::new(&folder).join("bin"));
    let clang = || -> Command {
        let mut clang = command(project, wasi_sdk.clone().unwrap_or_default().join("clang"));
        if wasi_sdk.is_none() {
            clang.args(["--target=wasm32-wasi", "--sysroot=/usr"]);
        }
        clang
    };
    let library = |query: &str, install: &str| -> Result<String> {
        let path = run(clang().arg(query), INSTALL)?;
        ensure!(Path::new(&path).is_file(), "clang has no {path} for WebAssembly: {install}");
        Ok(path)
    };
    let sdk = project.folder.join("sdk/c");
    let cxx =
        CXX_EXTENSIONS.iter().map(|it| files_in(&project.folder, it)).collect::<Result<Vec<_>>>()?.concat();
    let own = [files_in(&project.folder, "c")?, cxx.clone()].concat();
    ensure!(!own.is_empty(), "there is no .c or .cpp file in {}", project.folder.display());

    let of_cxx = ["-print-file-name=libc++.a", "-print-file-name=libc++abi.a"].map(|it| (it, INSTALL_CXX));
    let of_c = ["-print-file-name=crt1-reactor.o", "-print-file-name=libc.a", "-print-libgcc-file-name"];
    let libraries = of_cxx.into_iter().filter(|_| !cxx.is_empty()).chain(of_c.map(|it| (it, INSTALL)));
    let libraries = libraries.map(|(query, install)| library(query, install)).collect::<Result<Vec<_>>>()?;
    let objects = project.scratch().join("objects");
    remove(&objects)?;
    std::fs::create_dir_all(&objects).with_context(|| format!("cannot make {}", objects.display()))?;
    let (mut inputs, mut code) = (Vec::new(), String::new());
    for source in
        own.iter().chain(&files_in(&sdk.join("src"), "c")?).chain(&[sdk.join("generated/bindings.c")])
    {
        let compile = || {
            let mut clang = clang();
            clang.args(if cxx.contains(source) { CXX_FLAGS } else { C_FLAGS }).args(["-O2", "-I"]).arg(&sdk);
            clang.arg(source.strip_prefix(&project.folder).unwrap_or(source));
            clang
        };
        let object = objects.join(format!("{}.o", inputs.len()));
        let is_own = own.contains(source);
        // Inlining would take the policy's own functions out of the stack that a trap shows.
        let flags: &[_] = if is_own { &["-Wall", "-fno-inline-functions"] } else { &[] };
        run(compile().args(flags).args(["-c", "-o"]).arg(&object), INSTALL)?;
        if is_own {
            code += &run(compile().args(["-w", "-S", "-emit-llvm", "-o", "-"]), INSTALL)?;
            code += "\n";
        }
        inputs.push(object);
    }

    let mut link = command(project, linker(project, wasi_sdk.as_deref()));
    if let Some(folder) = &wasi_sdk {
        link.arg("--wasm-ld-path").arg(folder.join("wasm-ld"));
    }
    link.arg("--component-type").arg(write_world(project, &kinds_defined(&code))?);
    link.args(["--wasi-adapter", "reactor"])
        .args(STACK_FLAGS)
        .args(["--entry=_initialize", "--strip-debug"])
        .args(inputs)
        .args(libraries);
    run(link.arg("-o").arg(output), INSTALL_LINKER).map(drop)
}

/// Looks through LLVM's text for the definitions of the SDK's functions.
fn kinds_defined(code: &str) -> Vec<Kind> {
    let is_defined = |function: &&str| {
        code.lines().any(|line| line.starts_with("define ") && line.contains(&format!(" @{function}(")))
    };
    FUNCTIONS
        .iter()
        .filter(|(_, functions)| functions.iter().any(is_defined))
        .map(|(kind, _)| *kind)
        .collect()
}

/// wasi-sdk's, else Rust's, else the one on `PATH`.
fn linker(project: &Project, wasi_sdk: Option<&Path>) -> PathBuf {
    let of_rust = || {
        let libraries =
            run(command(project, "rustc").args(["--print", "target-libdir"]).stderr(Stdio::null()), "");
        libraries.ok().map(|folder| Path::new(&folder).with_file_name("bin"))
    };
    let found = wasi_sdk.map(Path::to_owned).or_else(of_rust).map(|folder| folder.join(LINKER));
    found.filter(|file| file.is_file()).unwrap_or_else(|| LINKER.into())
}
