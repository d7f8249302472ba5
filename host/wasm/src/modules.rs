//! Modules by digest, components and plain ones alike. Each is compiled once, however many policies are made of it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use reeve_model::ids::Digest;
use reeve_model::policy::Kind;
use wasmtime::component::Component;

use crate::cache::Cache;
use crate::diagnosis;
use crate::limits::MEBIBYTE;
use crate::manifest::Manifest;
use crate::program::Program;
use crate::runtime::{Compiled, Runtime};
use crate::semaphore::Semaphore;
use crate::text::one_line;

/// A module this large takes many seconds and much memory to compile, so few do at once.
const LARGE: usize = 4 * MEBIBYTE;
static LARGE_COMPILATIONS: Semaphore = Semaphore::new(2);

pub struct Modules {
    runtime: &'static Runtime,
    cache: Option<Cache>,
    held: Mutex<HashMap<Digest, Weak<Module>>>,
}

/// Bytes that are meant to be a policy's module.
pub struct Module {
    modules: Arc<Modules>,
    pub digest: Digest,
    pub bytes: Cow<'static, [u8]>,
    analysis: OnceLock<Analysis>,
}

/// What compiling a module showed.
pub struct Analysis {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    pub kinds: Vec<Kind>,
    /// The error lists all that keeps it from being a policy, each with its fix.
    pub usable: Result<(Program, Manifest), Vec<String>>,
}

impl Modules {
    pub fn new(runtime: &'static Runtime, cache_dir: Option<&Path>) -> Arc<Self> {
        let cache = cache_dir.map(|folder| Cache::new(folder, &runtime.engine));
        Arc::new(Self { runtime, cache, held: Mutex::default() })
    }

    pub fn of(self: &Arc<Self>, bytes: Cow<'static, [u8]>) -> Arc<Module> {
        let digest = Digest::of(&bytes);
        let mut held = self.held.lock();
        held.retain(|_, module| module.strong_count() > 0);
        held.get(&digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            let module = Arc::new(Module { modules: self.clone(), digest, bytes, analysis: OnceLock::new() });
            held.insert(module.digest.clone(), Arc::downgrade(&module));
            module
        })
    }

    /// The module with this digest, if anything holds it.
    pub fn find(&self, digest: &str) -> Option<Arc<Module>> {
        self.held.lock().get(digest)?.upgrade()
    }
}

impl Module {
    /// Compiles it if need be, which can take long.
    pub fn analyse(&self) -> &Analysis {
        self.analysis.get_or_init(|| match self.cached().map_or_else(|| self.compile(), Ok) {
            Ok(compiled) => Analysis::of(self.modules.runtime, &compiled),
            Err(problem) => Analysis {
                imports: Vec::new(),
                exports: Vec::new(),
                kinds: Vec::new(),
                usable: Err(vec![one_line(&problem)]),
            },
        })
    }

    /// Analyses it if that takes no compiling, and says whether it has been analysed.
    pub fn analyse_without_compiling(&self) -> bool {
        if self.analysis.get().is_some() || diagnosis::check_form(&self.bytes).is_err() {
            return true;
        }
        let analyse = |compiled| self.analysis.get_or_init(|| Analysis::of(self.modules.runtime, &compiled));
        self.cached().map(analyse).is_some()
    }

    fn cached(&self) -> Option<Compiled> {
        self.modules.cache.as_ref()?.get(&self.digest)
    }

    fn compile(&self) -> Result<Compiled, String> {
        diagnosis::check_form(&self.bytes)?;
        let _permit = (self.bytes.len() > LARGE).then(|| LARGE_COMPILATIONS.acquire());
        let compile = || self.modules.runtime.compile(&self.bytes);
        let compiled = catch_unwind(AssertUnwindSafe(compile))
            .unwrap_or_else(|_| Err(wasmtime::format_err!("the compiler crashed")))
            .map_err(|error| {
                format!("it does not compile ({error:#}): copy it again, or {}", diagnosis::REBUILD)
            })?;
        if let Some(cache) = &self.modules.cache {
            cache.put(&self.digest, &compiled, |digest| self.modules.find(digest).is_some());
        }
        Ok(compiled)
    }
}

impl Analysis {
    fn of(runtime: &'static Runtime, compiled: &Compiled) -> Self {
        let mut analysis = match compiled {
            Compiled::Component(component) => Self::of_component(runtime, component),
            Compiled::Module(module) => Self::of_module(runtime, module),
        };
        match &mut analysis.usable {
            Ok((_, manifest)) => analysis.kinds.clone_from(&manifest.kinds),
            Err(problems) => problems.iter_mut().for_each(|problem| *problem = one_line(problem)),
        }
        analysis
    }

    fn of_component(runtime: &'static Runtime, component: &Component) -> Self {
        let shape = component.component_type();
        let imports: Vec<_> = shape.imports(&runtime.engine).map(|(name, _)| one_line(name)).collect();
        let exports: Vec<_> = shape.exports(&runtime.engine).map(|(name, _)| one_line(name)).collect();
        let (interfaces, mut problems) = diagnosis::check_exports(&exports);
        let linked = runtime.component_linker.instantiate_pre(component);
        problems.extend(linked.as_ref().err().map(|error| diagnosis::unlinked(&imports, error)));
        let usable = match linked {
            Ok(linked) if problems.is_empty() => {
                Program::of_component(runtime, linked, &interfaces).map_err(|problem| vec![problem])
            }
            _ => Err(problems),
        };
        Self { imports, exports, kinds: interfaces.kinds, usable }
    }

    fn of_module(runtime: &'static Runtime, module: &wasmtime::Module) -> Self {
        let imports = module.imports().map(|it| one_line(&format!("{}.{}", it.module(), it.name())));
        let (imports, mut problems): (Vec<_>, _) = (imports.collect(), diagnosis::check_command(module));
        let linked = runtime.module_linker.instantiate_pre(module);
        problems.extend(linked.as_ref().err().map(|error| diagnosis::unlinked_command(&imports, error)));
        let usable = match linked {
            Ok(linked) if problems.is_empty() => {
                Program::of_module(runtime, linked).map_err(|problem| vec![problem])
            }
            _ => Err(problems),
        };
        let exports = module.exports().map(|it| one_line(it.name())).collect();
        Self { imports, exports, kinds: Vec::new(), usable }
    }
}
