//! The pipeline: each phase's passes, and the order in which a compilation runs them.

use crate::assembly::Assembly;
use crate::import::{self, Import};
use crate::invocation::{Invocation, Stop, without_anchor};
use crate::join::{self, Joiner};
use crate::output::Product;
use crate::session::INPUT_TYPES;
use crate::targets::Target;
use crate::{Compiled, Diagnostic, Error, Session, Source, argument_names, explain};
use std::fs;
use std::io::Write;
use std::path::Path;
use tenon_bridge::{Module, on_large_stack};
use tenon_mlir::{Attr, Loc};
use tenon_module::whole_file::WholeFile;
use tenon_plugin::{Hook, Phase};

const CSE: &str = "tenon-number-regions,cse,tenon-number-regions{erase}";

/// The core's passes of a phase, at an optimisation level from 0 to 3.
///
/// Of MLIR's own passes, only those that `docs/internals/upstream-passes.md` lists may stand here.
///
/// In `input` they follow the frontend's pipeline, and in `executable-targets` they come before the
/// backend's.
fn passes(phase: Phase, level: u32) -> &'static [&'static str] {
    match phase {
        Phase::Input => &[
            "tenon-erase-signedness",
            "tenon-pair-donors",
            "tenon-bind-arguments",
            "tenon-lower-upstream",
            "tenon-expand-complex",
        ],
        Phase::GlobalOptimization if level == 0 => &[
            "inline{default-pipeline=}",
            "symbol-dce",
            "tenon-match-sizes",
            "tenon-normalize",
            "tenon-match-sizes",
            "tenon-guard-accesses",
            "tenon-limit-sizes",
            "tenon-trim-routines",
        ],
        Phase::GlobalOptimization => &[
            "inline{default-pipeline=}",
            "symbol-dce",
            "tenon-match-sizes",
            "tenon-unroll-loops",
            "tenon-normalize",
            "tenon-match-sizes",
            "tenon-canonicalize",
            "tenon-guard-accesses",
            "tenon-limit-sizes",
            "tenon-settle-sizes",
            "tenon-shrink-to-slices",
            "tenon-shrink-to-gathers",
            "tenon-add-sparsely",
            "tenon-widen-scatters",
            "tenon-trim-routines",
            "tenon-fold-constants",
            CSE,
            "tenon-simplify",
            "tenon-undilate-convolutions",
            "tenon-hoist-from-parameters",
            "tenon-carry-masks",
            "tenon-hoist-from-loops",
            "tenon-choose-layouts",
            "tenon-recognize-attention",
            "tenon-pack-weights",
            "tenon-split-reductions",
            CSE,
            "tenon-fuse-multiply-add",
            "tenon-serialize-loops",
        ],
        Phase::DispatchCreation if level == 0 => &[
            "tenon-create-initializers",
            "tenon-create-dispatches{fuse=false}",
            "tenon-deduplicate-kernels",
        ],
        Phase::DispatchCreation => &[
            "tenon-create-initializers",
            "tenon-create-dispatches",
            "tenon-generalize-kernels",
            "tenon-deduplicate-kernels",
        ],
        Phase::Stream if level == 0 => &["tenon-bufferize", "func.func(cse)", "tenon-plan-arena"],
        Phase::Stream => &[
            "tenon-alternate-buffers",
            "tenon-bufferize",
            "func.func(cse)",
            "tenon-plan-arena",
        ],
        Phase::Preprocessing | Phase::ExecutableTargets | Phase::End => &[],
    }
}

/// The pass that checks what may remain after a phase. It runs last, after the plugins' passes, and
/// also on the IR that `--compile-from` reads.
fn check(phase: Phase) -> &'static str {
    match phase {
        Phase::Input | Phase::Preprocessing => "tenon-check-input",
        Phase::GlobalOptimization => "tenon-check-optimized",
        Phase::DispatchCreation => "tenon-check-dispatches",
        Phase::Stream | Phase::ExecutableTargets => "tenon-check-stream",
        Phase::End => "",
    }
}

/// The module's attribute that describes its target.
const TARGET: &str = "tenon.target";
/// The module's attribute that names its backend.
const BACKEND: &str = "tenon.backend";
/// Marks a module that holds one module for each target.
const TARGETS: &str = "tenon.targets";

impl Session {
    /// Compiles a source to a module, or to IR under `--compile-to`.
    pub fn compile(&self, source: &Source) -> Result<Compiled, Error> {
        self.compile_with_progress(source, &|_| {})
    }

    /// The same, and says when each phase starts.
    pub fn compile_with_progress(
        &self,
        source: &Source,
        progress: &dyn Fn(Phase),
    ) -> Result<Compiled, Error> {
        self.compile_named(source, &[], progress)
    }

    /// Compiles several sources to one module, which stores equal kernels and weights once.
    ///
    /// Each source gives one function, of the name beside it: its only public function, or else its
    /// `main`.
    pub fn compile_all(&self, sources: &[(&str, &Source)]) -> Result<Compiled, Error> {
        self.compile_all_with_progress(sources, &|_| {})
    }

    /// The same, and says when each phase starts.
    pub fn compile_all_with_progress(
        &self,
        sources: &[(&str, &Source)],
        progress: &dyn Fn(Phase),
    ) -> Result<Compiled, Error> {
        let Some(&(_, first)) = sources.first() else {
            return Err(Error::invalid(
                "there is nothing to compile: no source is given",
            ));
        };
        join::check_names(sources)?;
        self.compile_named(first, sources, progress)
    }

    fn compile_named(
        &self,
        first: &Source,
        named: &[(&str, &Source)],
        progress: &dyn Fn(Phase),
    ) -> Result<Compiled, Error> {
        on_large_stack(|| {
            let mut compilation = Compilation {
                invocation: Invocation::new(self, first),
                import: None,
                progress,
            };
            compilation.invocation.named = named;
            let mut remarks = Vec::new();
            let outcome = compilation.run(&mut remarks);
            Ok(Compiled::new(&compilation.invocation, outcome)?.with_remarks(remarks))
        })
    }
}

struct Compilation<'a> {
    invocation: Invocation<'a>,
    /// What the source that was read last was imported as.
    import: Option<Import>,
    progress: &'a dyn Fn(Phase),
}

impl<'a> std::ops::Deref for Compilation<'a> {
    type Target = Invocation<'a>;
    fn deref(&self) -> &Invocation<'a> {
        &self.invocation
    }
}

/// The program, and from `global-optimization` on the target that this copy of it is for.
struct Unit<'a> {
    module: Module,
    target: Option<Target<'a>>,
}

impl<'a> Compilation<'a> {
    /// Runs the phases, and adds what `--explain` asks for to `remarks`.
    fn run(&mut self, remarks: &mut Vec<Diagnostic>) -> Result<Product, Stop> {
        let session = self.session;
        let flags = &session.flags;
        let (from, to) = (flags.phase("compile-from"), flags.phase("compile-to"));
        let targets = self.check_flags(from, to)?;
        self.open_parameters()?;
        let mut units = if self.named.is_empty() {
            self.read(from)?
        } else {
            self.read_named(from, to)?
        };
        // A frontend may inline, and so does `global-optimization`.
        if from < to && from < Some(Phase::GlobalOptimization) {
            self.run_own(&units[0].module, "tenon-check-calls")?;
        }
        let mut assembly = Assembly::default();
        for phase in Phase::ALL
            .into_iter()
            .filter(|&phase| from < Some(phase) && Some(phase) <= to)
        {
            (self.progress)(phase);
            if phase == Phase::GlobalOptimization {
                units = self.specialize(units.swap_remove(0).module, &targets);
            }
            if phase == Phase::DispatchCreation {
                let modules: Vec<_> = units.iter().map(|unit| unit.module.op()).collect();
                tenon_passes::choose_storage(&modules);
            }
            // These phases make kernels, and decide how they are computed.
            let is_explained = flags.flag("explain")
                && (Phase::DispatchCreation..=Phase::ExecutableTargets).contains(&phase);
            if is_explained {
                units
                    .iter()
                    .for_each(|unit| explain::request(unit.module.op()));
            }
            self.time(phase.name(), || {
                units
                    .iter()
                    .try_for_each(|unit| self.phase(phase, unit, &mut assembly, remarks))
            })?;
            if is_explained && (phase == Phase::ExecutableTargets || Some(phase) == to) {
                for Unit { module, target } in &units {
                    let backend = target.map_or("", |target| &target.backend.record.name);
                    remarks.extend(explain::take_remarks(module.op(), backend, self));
                }
            }
            self.dump(phase, &units)?;
        }
        Ok(match to {
            Some(Phase::End) => Product::Module(assembly),
            _ if units.len() == 1 => Product::Text(units.swap_remove(0).module),
            _ => Product::Text(self.gather(&units)),
        })
    }

    fn phase(
        &self,
        phase: Phase,
        unit: &Unit,
        assembly: &mut Assembly,
        remarks: &mut Vec<Diagnostic>,
    ) -> Result<(), Stop> {
        let (module, settings) = (&unit.module, self.session.settings());
        if phase != Phase::Input {
            self.extend(module, Hook::Before(phase))?;
        } else if self.named.is_empty() {
            self.run_frontend(module)?;
        }
        match phase {
            Phase::Input => {
                self.mark_bound_arguments(module.op())?;
                remarks.extend(self.mark_named_arguments(module.op())?);
                import::refuse_unbound_weights(module.op())?;
                self.mark_donated_arguments(module.op())?;
            }
            Phase::Preprocessing => self.preprocess(module)?,
            _ => {}
        }
        self.run_own(module, &passes(phase, settings.opt_level).join(","))?;
        match (phase, unit.target) {
            (Phase::ExecutableTargets, Some(target)) => self.lower_kernels(module, target)?,
            (Phase::End, Some(target)) => self.assemble(module, target, assembly)?,
            _ => {}
        }
        self.extend(module, Hook::After(phase))?;
        let checked = self.run_own(module, check(phase));
        checked.map_err(|stop| {
            if phase == Phase::Input {
                self.suggest_input_type(module, stop)
            } else {
                stop
            }
        })?;
        if cfg!(debug_assertions) && !module.op().verify() {
            return Err(Error::bug(format!(
                "the IR is not valid after {phase}; --verify-each names the pass"
            ))
            .into());
        }
        Ok(())
    }

    /// Refuses wrong flags before the source is read. Gives the targets, each with its description.
    fn check_flags(
        &self,
        from: Option<Phase>,
        to: Option<Phase>,
    ) -> Result<Vec<(Target<'a>, Attr)>, Stop> {
        let (session, flags) = (self.session, &self.session.flags);
        if from > to || from == Some(Phase::End) {
            let (from, to) = (flags.text("compile-from"), flags.text("compile-to"));
            return Err(Error::invalid(format!(
                "--compile-from={from} does not come before --compile-to={to}"
            ))
            .into());
        }
        if !self.bindings()?.is_empty() && from.is_some() {
            return Err(Error::invalid(
                "--bind applies in the phase input, which --compile-from leaves out",
            )
            .into());
        }
        if !self.donations()?.is_empty() && from.is_some() {
            return Err(Error::invalid(
                "--donate applies in the phase input, which --compile-from leaves out",
            )
            .into());
        }
        for (name, value) in flags.overridden() {
            let message = format!(
                "--{name} takes one value: '{}' is ignored, since '{}' comes later",
                value.display(),
                flags.text(name)
            );
            tenon_bridge::emit_warning(Loc::unknown(self.context.ctx()), &message);
        }
        let input_type = flags.text("iree-input-type");
        if input_type != "auto" && input_type != "none" {
            session.provider(&INPUT_TYPES, &input_type)?;
        }
        let dumps = [
            "dump-compilation-phases-to",
            "iree-hal-dump-executable-files-to",
        ];
        for folder in dumps.into_iter().filter_map(|name| flags.path(name)) {
            fs::create_dir_all(folder).map_err(|error| cannot_write(folder, error))?;
        }

        let specializes =
            from < Some(Phase::GlobalOptimization) && Some(Phase::GlobalOptimization) <= to;
        if !specializes
            && !flags.given("iree-hal-target-device")
            && !flags.given("iree-hal-target-backends")
        {
            return Ok(Vec::new());
        }
        let mut described = Vec::new();
        for target in session.choose_targets()? {
            let descriptions = target
                .backend
                .describe(self.context.ctx(), &session.settings());
            let target = self.prepare(target)?;
            let descriptions = descriptions.map_err(|fault| self.fail(fault))?;
            described.extend(descriptions.into_iter().map(|it| (target, it)));
        }
        Ok(described)
    }

    /// Loads the dialects that a backend needs.
    fn prepare(&self, target: Target<'a>) -> Result<Target<'a>, Stop> {
        let backend = target.backend;
        match backend
            .record
            .dialects
            .iter()
            .find(|name| !self.context.load_upstream(name))
        {
            Some(name) => Err(self.fail(
                backend
                    .plugin
                    .owner
                    .fault("add_backend", format!("MLIR has no dialect '{name}'")),
            )),
            None => Ok(target),
        }
    }

    /// The part of the phase `input` that each source goes through alone.
    fn run_frontend(&self, module: &Module) -> Result<(), Stop> {
        self.extend(module, Hook::Before(Phase::Input))?;
        argument_names::record(module.op());
        let input_type = match &self.import {
            Some(import) if import.has_used_input_type => "auto".into(),
            _ => self.session.flags.text("iree-input-type"),
        };
        self.convert_input(module, &input_type)?;
        match &self.import {
            Some(import) => self.bind_weights(module, import),
            None => Ok(()),
        }
    }

    /// Offers the source to the importers, and dumps what they make as `NAME.0.imported.mlir`.
    fn import_source(&self, from: Option<Phase>) -> Result<Option<Import>, Stop> {
        // With `--compile-from`, the input type is that of a source which is long gone.
        let input_type = match from {
            Some(_) => "auto".into(),
            None => self.session.flags.text("iree-input-type"),
        };
        let Some(import) = self.import(self.source, &input_type)? else {
            return Ok(None);
        };
        if let Some(from) = from {
            let message = format!("this is not the IR that --compile-to={from} writes");
            return Err(tenon_mlir::Error::invalid(self.whole_source(), message).into());
        }
        self.write_dump("0.imported", |file| file.write_all(import.program.bytes()))?;
        Ok(Some(import))
    }

    /// Reads each of the named sources, runs its frontend, and joins them.
    fn read_named(
        &mut self,
        from: Option<Phase>,
        to: Option<Phase>,
    ) -> Result<Vec<Unit<'a>>, Stop> {
        if from.is_some() || to.is_none() {
            return Err(Error::invalid(
                "named sources are joined in the phase input, which --compile-from or --compile-to leaves out",
            )
            .into());
        }
        let (first, named) = (self.source, self.named);
        let mut joiner = Joiner::new(named);
        for &(name, source) in named {
            self.invocation.source = source;
            let module = self.read(None)?.swap_remove(0).module;
            self.locate_bytecode(module.op());
            self.run_own(&module, "tenon-check-calls")?;
            self.run_frontend(&module)?;
            joiner.add(module, name, source)?;
        }
        self.invocation.source = first;
        Ok(vec![Unit {
            module: joiner.finish(),
            target: None,
        }])
    }

    /// Reads the source, as the phase `from` left it.
    fn read(&mut self, from: Option<Phase>) -> Result<Vec<Unit<'a>>, Stop> {
        self.import = self.import_source(from)?;
        let module = self.parse(self.import.as_ref(), true, false)?;
        let (name, op) = (self.source.name(), module.op());
        if op.body(0).first_op().is_none() {
            let what = if self.source.contents().bytes().is_empty() {
                "the file is empty"
            } else {
                "it holds no function"
            };
            return Err(
                Error::invalid(format!("{name}: there is nothing to compile: {what}")).into(),
            );
        }
        self.run_own(&module, "tenon-inline-resources")?;

        let is_specialized = from >= Some(Phase::GlobalOptimization);
        let modules = match op.attr(TARGETS).filter(|_| is_specialized) {
            Some(_) => op
                .body(0)
                .ops()
                .into_iter()
                .filter(|op| op.is("builtin.module"))
                .map(|op| module.copy_of(op))
                .collect(),
            None => vec![module],
        };
        let unit = |module: Module| {
            let op = module.op();
            let backend = op
                .attr(BACKEND)
                .and_then(Attr::as_str)
                .filter(|_| op.attr(TARGET).is_some());
            let target = match (backend, from) {
                (Some(backend), _) if is_specialized => {
                    Some(self.prepare(self.session.target(backend)?)?)
                }
                (None, Some(from)) if is_specialized => {
                    let message = format!(
                        "the module names no target, so it is not what --compile-to={from} writes"
                    );
                    return Err(tenon_mlir::Error::invalid(op, message).into());
                }
                _ => None,
            };
            self.run_own(&module, from.map(check).unwrap_or_default())?;
            Ok(Unit { module, target })
        };
        modules.into_iter().map(unit).collect()
    }

    fn preprocess(&self, module: &Module) -> Result<(), Stop> {
        const FLAG: &str = "iree-preprocessing-pass-pipeline";
        for pipeline in self.session.flags.list(FLAG) {
            self.invocation
                .run(module, without_anchor(&pipeline), |why| {
                    Error::invalid(format!("--{FLAG}: {why}"))
                })?;
            if !module.op().verify() {
                return Err(Error::invalid(format!(
                    "the passes of --{FLAG} left IR that is not valid"
                ))
                .into());
            }
        }
        self.extend(module, Hook::Preprocessing)
    }

    /// Makes a copy of the program for each target.
    fn specialize(&self, module: Module, targets: &[(Target<'a>, Attr)]) -> Vec<Unit<'a>> {
        let mut modules: Vec<_> = (1..targets.len())
            .map(|_| module.copy_of(module.op()))
            .collect();
        modules.insert(0, module);
        let unit = |(module, &(target, description)): (Module, &(Target<'a>, Attr))| {
            module.op().set_attr(TARGET, description);
            module.op().set_attr(
                BACKEND,
                self.context.ctx().string_attr(&target.backend.record.name),
            );
            Unit {
                module,
                target: Some(target),
            }
        };
        modules.into_iter().zip(targets).map(unit).collect()
    }

    fn lower_kernels(&self, module: &Module, Target { backend, .. }: Target) -> Result<(), Stop> {
        let pipeline = backend
            .pipeline(&self.session.settings())
            .map_err(|fault| self.fail(fault))?;
        if pipeline.is_empty() {
            return Ok(());
        }
        self.run_for(
            module,
            &format!("builtin.module({pipeline})"),
            &backend.plugin.owner,
            &backend.hook("pipeline"),
        )
    }

    fn assemble(
        &self,
        module: &Module,
        Target { device, backend }: Target,
        assembly: &mut Assembly,
    ) -> Result<(), Stop> {
        let program = tenon_plugin::catch_panic(|| tenon_passes::host_program(module.op()));
        let mut program = program.map_err(|panic| {
            Error::bug(format!(
                "the compiler panicked in the host program: {panic}"
            ))
        })??;
        let executable = self.time("serialize", || {
            backend.serialize(module.op(), &self.session.settings())
        });
        let executable = assembly.add_blob(executable.map_err(|fault| self.fail(fault))?.into());
        assembly.add_data(&mut program, &self.weights.borrow())?;
        assembly.module.signatures = program.signatures;
        assembly.module.targets.push(tenon_module::Target {
            device: device.driver.clone(),
            backend: backend.record.name.clone(),
            executable,
            kernels: program.kernels,
            functions: program.functions,
            initializers: program.initializers,
        });
        Ok(())
    }

    /// Runs the passes that the plugins add at a hook.
    fn extend(&self, module: &Module, hook: Hook) -> Result<(), Stop> {
        let pipelines = self
            .session
            .extensions(hook)
            .map_err(|fault| self.fail(fault))?;
        pipelines.iter().try_for_each(|(plugin, pipeline)| {
            self.run_plugin(module, pipeline, plugin, "extend_pipeline")
        })
    }

    /// One module that holds each target's.
    fn gather(&self, units: &[Unit]) -> Module {
        let all = Module::empty(&self.context, units[0].module.op().loc());
        all.op().set_attr(TARGETS, self.context.ctx().unit_attr());
        for unit in units {
            // The copies have the same name, and names in a module must differ.
            all.append(&unit.module).remove_attr("sym_name");
        }
        all
    }

    /// Writes the IR after `phase` under `--dump-compilation-phases-to`.
    fn dump(&self, phase: Phase, units: &[Unit]) -> Result<(), Error> {
        if phase == Phase::End {
            return Ok(());
        }
        self.write_dump(&format!("{}.{phase}", phase as usize + 1), |file| {
            let gathered = (units.len() > 1).then(|| self.gather(units));
            let module = gathered.as_ref().unwrap_or(&units[0].module);
            module.write_text(file, &self.printing)
        })
    }

    /// Writes `NAME.STEP.mlir`, if `--dump-compilation-phases-to` names a folder.
    fn write_dump(
        &self,
        step: &str,
        write: impl FnOnce(&mut WholeFile) -> std::io::Result<()>,
    ) -> Result<(), Error> {
        let Some(folder) = self.session.flags.path("dump-compilation-phases-to") else {
            return Ok(());
        };
        let stem = Path::new(self.source.name())
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(['<', '>'], "");
        let path = folder.join(format!("{stem}.{step}.mlir"));
        WholeFile::create(&path)
            .and_then(|mut file| write(&mut file).and_then(|()| file.commit()))
            .map_err(|error| cannot_write(&path, error))
    }
}

fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::invalid(format!("cannot write {}: {error}", path.display()))
}
