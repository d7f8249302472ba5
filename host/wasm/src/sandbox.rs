//! Makes policies out of modules and sidecars.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use reeve_model::ids::{Digest, PolicyName};
use reeve_model::input::{self, InputError};
use reeve_model::policy::{FailureKind, Kind, Policy, Scope};
use serde::{Deserialize, Serialize};

use crate::builtins::{self, Builtin};
use crate::manifest::Manifest;
use crate::modules::{Module, Modules};
use crate::policy::{Origin, WasmPolicy};
use crate::runtime::{Compiler, Runtime};
use crate::sidecar::Sidecar;
use crate::source::Part;

/// Why files do not make a policy. Each names the file, the place and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("{file}: cannot read it: {cause}")]
    Unreadable { file: String, cause: String },
    #[error("{file}: {}", problems.join("; "))]
    Module { file: String, problems: Vec<String> },
    #[error(transparent)]
    Sidecar(#[from] InputError),
}

/// What a file is, and what it lacks to be a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub file: String,
    pub size: usize,
    pub digest: Digest,
    pub kinds: Vec<Kind>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// There is one exactly if there are no problems.
    pub manifest: Option<Manifest>,
    /// Each with its fix.
    pub problems: Vec<String>,
}

/// Loads policies. Clones share their compiled code.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) modules: Arc<Modules>,
    builtins: Arc<BTreeMap<&'static str, Builtin>>,
}

impl Sandbox {
    /// `cache_dir` holds native code, so no one but the host's user may be able to write to it.
    /// Several hosts may share it.
    pub fn new(cache_dir: Option<&Path>) -> std::io::Result<Self> {
        Self::with_compiler(Compiler::Optimising, cache_dir)
    }

    pub fn with_compiler(compiler: Compiler, cache_dir: Option<&Path>) -> std::io::Result<Self> {
        let runtime = Runtime::shared(compiler).map_err(|cause| {
            std::io::Error::other(format!("cannot start the WebAssembly engine: {cause}"))
        })?;
        let modules = Modules::new(runtime, cache_dir);
        Ok(Self { builtins: Arc::new(builtins::all(&modules)), modules })
    }

    /// The built-in policies as shipped. Each is compiled at its first call.
    pub fn builtins(&self) -> Vec<Arc<dyn Policy>> {
        let policy = |(name, Builtin { module, manifest }): (&&str, &Builtin)| -> Arc<dyn Policy> {
            let origin = Origin {
                name: (*name).into(),
                module: format!("{}{name}", builtins::PREFIX),
                files: Vec::new(),
            };
            Arc::new(WasmPolicy::new(origin, module.clone(), manifest.clone(), Sidecar::default()))
        };
        self.builtins.iter().map(policy).collect()
    }

    /// Loads the contents of `NAME.wasm` and `NAME.toml`.
    pub fn load(
        &self,
        name: &str,
        bytes: &[u8],
        sidecar: Option<&[u8]>,
    ) -> Result<Arc<dyn Policy>, LoadError> {
        self.assemble(&name.into(), Some(&self.modules.of(bytes.to_vec().into())), sidecar)
    }

    /// Loads a `.wasm` or `.toml` file, with its partner if that is beside it.
    pub fn load_file(&self, path: &Path) -> Result<Arc<dyn Policy>, LoadError> {
        let (name, given) = Part::of(path).ok_or_else(|| LoadError::Unreadable {
            file: path.display().to_string(),
            cause: "a policy's file ends in .wasm or .toml".into(),
        })?;
        let read = |part: Part| {
            let path = if part == given { Some(path.to_owned()) } else { part.beside(path) };
            path.map(|path| part.read(&path)).transpose()
        };
        let module = read(Part::Module)?.map(|bytes| self.modules.of(bytes.into()));
        self.assemble(&name, module.as_ref(), read(Part::Sidecar)?.as_deref())
    }

    pub fn inspect(&self, file_name: &str, bytes: &[u8]) -> Inspection {
        let module = self.modules.of(bytes.to_vec().into());
        let analysis = module.analyse();
        Inspection {
            file: file_name.to_owned(),
            size: bytes.len(),
            digest: module.digest.clone(),
            kinds: analysis.kinds.clone(),
            imports: analysis.imports.clone(),
            exports: analysis.exports.clone(),
            manifest: analysis.usable.as_ref().ok().map(|(_, manifest)| manifest.clone()),
            problems: analysis.usable.as_ref().err().cloned().unwrap_or_default(),
        }
    }

    pub(crate) fn assemble(
        &self,
        name: &PolicyName,
        module: Option<&Arc<Module>>,
        sidecar_bytes: Option<&[u8]>,
    ) -> Result<Arc<dyn Policy>, LoadError> {
        let (module_file, sidecar_file) = (Part::Module.file_name(name), Part::Sidecar.file_name(name));
        let text = sidecar_bytes.unwrap_or_default();
        let refuse = |key: &str, message: String| input::locate(&sidecar_file, text, key, message);
        let mut sidecar = Sidecar::read(&sidecar_file, text)?;
        let files = [module.map(|_| module_file.clone()), sidecar_bytes.map(|_| sidecar_file.clone())];
        let files = files.into_iter().flatten().collect();

        let (source, module, manifest) = match (module, sidecar.module.take()) {
            (Some(_), Some(other)) if other != module_file => {
                let message = format!("{module_file} is this policy's module: remove that file or this key");
                return Err(refuse("module", message).into());
            }
            (Some(module), _) => match &module.analyse().usable {
                Ok((_, manifest)) => (module_file, module, manifest),
                Err(problems) => {
                    return Err(LoadError::Module { file: module_file, problems: problems.clone() });
                }
            },
            (None, Some(source)) if source != module_file => {
                let builtin = self.builtin(&source).map_err(|message| refuse("module", message))?;
                sidecar.scope.get_or_insert(Scope::All);
                (source, &builtin.module, &builtin.manifest)
            }
            (None, _) => {
                let builtin =
                    self.builtins.get(name.as_str()).ok_or_else(|| refuse("", self.no_module(name)))?;
                (format!("{}{name}", builtins::PREFIX), &builtin.module, &builtin.manifest)
            }
        };

        let has_settings = sidecar.settings.is_some();
        let origin = Origin { name: name.clone(), module: source, files };
        let policy = WasmPolicy::new(origin, module.clone(), manifest.clone(), sidecar);
        // Where groups must name a policy, they may complete its settings, and are checked for it.
        if has_settings && policy.info().scope == Scope::All {
            policy.validate(&policy.info().settings).map_err(|failure| match failure.kind {
                FailureKind::InvalidSettings => refuse("settings", failure.message),
                _ => refuse("settings", format!("the policy failed to check these: {failure}")),
            })?;
        }
        Ok(Arc::new(policy))
    }

    fn builtin(&self, source: &str) -> Result<&Builtin, String> {
        let name = source.strip_prefix(builtins::PREFIX);
        name.and_then(|name| self.builtins.get(name)).ok_or_else(|| {
            let known: Vec<_> =
                self.builtins.keys().map(|name| format!("{}{name}", builtins::PREFIX)).collect();
            match input::closest(name.unwrap_or(source), self.builtins.keys().copied()) {
                Some(meant) => {
                    format!("{source:?} is not a built-in; did you mean \"{}{meant}\"?", builtins::PREFIX)
                }
                None => format!("{source:?} is not a built-in; use one of {}", known.join(", ")),
            }
        })
    }

    fn no_module(&self, name: &PolicyName) -> String {
        let guess = input::closest(name.as_str(), self.builtins.keys().copied());
        format!(
            "this sidecar has no module: put {} beside it, add `module = \"{}{}\"`, or delete it",
            Part::Module.file_name(name),
            builtins::PREFIX,
            guess.unwrap_or("NAME"),
        )
    }
}
