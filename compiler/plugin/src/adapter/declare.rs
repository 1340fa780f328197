//! The hooks that run once a process, and those of the passes, ops and claims that they declare.

use crate::abi::{self, *};
use crate::call::{Call, Failure};
use crate::{CustomCall, Dialect, FlagKind, OpDefinition, Parser, Pipeline, Plugin, Printer};
use std::ffi::c_void;
use tenon_mlir::sys::{MlirContext, MlirOperation, MlirStringRef, MlirType};
use tenon_mlir::{
    Ctx, Op, Pass, PassOption, PassOptions, Rights, Type, from_string_ref, hook_without_op,
    string_ref,
};

pub extern "C" fn initialize<P: Plugin>(_: *mut c_void, call: *mut TenonCall) -> bool {
    Call(call).guard(|_| Ok(P::initialize()?))
}

pub extern "C" fn passes<P: Plugin>(_: *mut c_void, call: *mut TenonCall) -> bool {
    Call(call).guard(|call| {
        P::passes()
            .into_iter()
            .for_each(|pass| add_pass(call, pass));
        P::pipelines()
            .into_iter()
            .for_each(|pipeline| add_pipeline(call, pipeline));
        Ok(())
    })
}

pub extern "C" fn flags<P: Plugin>(_: *mut c_void, call: *mut TenonCall) -> bool {
    Call(call).guard(|call| {
        for flag in P::flags() {
            let choices = string_refs(flag.choices);
            let table = TenonFlag {
                size: size_of::<TenonFlag>(),
                name: string_ref(flag.name),
                help: string_ref(flag.help),
                kind: match flag.kind {
                    FlagKind::Bool => abi::TENON_FLAG_BOOL,
                    FlagKind::Text => abi::TENON_FLAG_TEXT,
                    FlagKind::List => abi::TENON_FLAG_LIST,
                },
                default_value: string_ref(flag.default),
                choices: choices.as_ptr(),
                choice_count: choices.len(),
            };
            host!(add_flag(call.0, &table));
        }
        Ok(())
    })
}

pub extern "C" fn global_dialects<P: Plugin>(_: *mut c_void, call: *mut TenonCall) -> bool {
    Call(call).guard(|call| {
        P::global_dialects()
            .into_iter()
            .for_each(|dialect| add_dialect(call, dialect));
        Ok(())
    })
}

pub extern "C" fn session<P: Plugin>(_: *mut c_void, call: *mut TenonCall) -> bool {
    Call(call).guard(|call| {
        P::dialects()
            .into_iter()
            .for_each(|dialect| add_dialect(call, dialect));
        P::input_types()
            .into_iter()
            .for_each(|name| host!(add_input_type(call.0, string_ref(name))));
        for claim in P::custom_calls() {
            let (size, target) = (size_of::<TenonCustomCall>(), string_ref(claim.target));
            let table = TenonCustomCall {
                size,
                target,
                data: keep(claim),
                lower: Some(lower_custom_call),
            };
            host!(add_custom_call(call.0, &table));
        }
        for device in P::devices() {
            let (name, driver) = (string_ref(device.name), string_ref(device.driver));
            host!(add_device(
                call.0,
                &TenonDevice {
                    size: size_of::<TenonDevice>(),
                    name,
                    driver
                }
            ));
        }
        for backend in P::backends() {
            let dialects = string_refs(backend.dialects);
            let table = super::session::backend_table::<P>(&backend, &dialects);
            host!(add_backend(call.0, &table));
        }
        Ok(())
    })
}

/// A `data` pointer, which lives as long as the process.
fn keep<T>(value: T) -> *mut c_void {
    Box::into_raw(Box::new(value)).cast()
}

fn string_refs(strings: &[&str]) -> Vec<MlirStringRef> {
    strings.iter().map(|string| string_ref(string)).collect()
}

fn option_tables(options: &[PassOption]) -> Vec<TenonPassOption> {
    let table = |option: &PassOption| TenonPassOption {
        name: string_ref(option.name),
        help: string_ref(option.help),
        default_value: string_ref(option.default),
    };
    options.iter().map(table).collect()
}

fn option_values(call: Call, options: &[PassOption]) -> PassOptions {
    options
        .iter()
        .map(|option| (option.name.to_owned(), call.option(option.name).concat()))
        .collect()
}

fn add_pass(call: Call, pass: Pass) {
    let options = option_tables(pass.options);
    let table = TenonPass {
        size: size_of::<TenonPass>(),
        name: string_ref(pass.name),
        summary: string_ref(pass.summary),
        options: options.as_ptr(),
        option_count: options.len(),
        data: keep(pass),
        run: Some(run_pass),
    };
    host!(add_pass(call.0, &table));
}

unsafe extern "C" fn run_pass(data: *mut c_void, call: *mut TenonCall, op: MlirOperation) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let pass = &*data.cast::<Pass>();
        Call(call).guard_on(op, Rights::Inside, |call, op| {
            Ok((pass.run)(op, &option_values(call, pass.options))?)
        })
    }
}

fn add_pipeline(call: Call, pipeline: Pipeline) {
    let options = option_tables(pipeline.options);
    let table = TenonPipeline {
        size: size_of::<TenonPipeline>(),
        name: string_ref(pipeline.name),
        summary: string_ref(pipeline.summary),
        options: options.as_ptr(),
        option_count: options.len(),
        data: keep(pipeline),
        build: Some(build_pipeline),
    };
    host!(add_pipeline(call.0, &table));
}

unsafe extern "C" fn build_pipeline(data: *mut c_void, call: *mut TenonCall) -> bool {
    // SAFETY: see the parent module.
    let pipeline = unsafe { &*data.cast::<Pipeline>() };
    Call(call).guard(|call| {
        call.reply((pipeline.build)(&option_values(call, pipeline.options)));
        Ok(())
    })
}

unsafe extern "C" fn lower_custom_call(
    data: *mut c_void,
    call: *mut TenonCall,
    op: MlirOperation,
) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let claim = &*data.cast::<CustomCall>();
        Call(call).guard_on(op, Rights::Replace, |_, op| Ok((claim.lower)(op)?))
    }
}

unsafe extern "C" fn check_tensor(
    data: *mut c_void,
    call: *mut TenonCall,
    tensor: MlirType,
) -> bool {
    // SAFETY: see the parent module.
    let (dialect, tensor) = unsafe { (&*data.cast::<Dialect>(), Type::from_raw(tensor)) };
    Call(call).guard(|_| Ok(dialect.check_tensor.map_or(Ok(()), |check| check(tensor))?))
}

fn add_dialect(call: Call, dialect: Dialect) {
    let table = TenonDialect {
        size: size_of::<TenonDialect>(),
        name: string_ref(dialect.name),
        upstream: dialect.upstream,
        data: keep(dialect.clone()),
        attribute: dialect.attribute.and(Some(normalize::<0> as _)),
        type_: dialect.ty.and(Some(normalize::<1> as _)),
        decode: dialect.encoding.and(Some(super::bytecode::decode as _)),
        upgrade: dialect.encoding.and(Some(super::bytecode::upgrade as _)),
        check_tensor: dialect.check_tensor.and(Some(check_tensor as _)),
    };
    host!(add_dialect(call.0, &table));

    let prefix = format!("{}.", dialect.name);
    for op in dialect.ops {
        let name = format!(
            "{prefix}{}",
            op.name().strip_prefix(&prefix).unwrap_or(op.name())
        );
        let attributes = string_refs(&op.attributes());
        let table = TenonOp {
            size: size_of::<TenonOp>(),
            name: string_ref(&name),
            traits: op.traits().0,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len(),
            data: keep(op),
            parse: Some(parse_op),
            print: Some(print_op),
            verify: Some(verify_op),
        };
        host!(add_op(call.0, &table));
    }
}

/// Runs a dialect's hook for attributes (0) or types (1).
unsafe extern "C" fn normalize<const WHICH: usize>(
    data: *mut c_void,
    call: *mut TenonCall,
    context: MlirContext,
    text: MlirStringRef,
) -> bool {
    // SAFETY: see the parent module.
    let (dialect, ctx, text) = unsafe {
        (
            &*data.cast::<Dialect>(),
            Ctx::from_raw(context),
            from_string_ref(text),
        )
    };
    Call(call).guard(|call| {
        call.reply([dialect.attribute, dialect.ty][WHICH]
            .expect("the table names only hooks that exist")(
            ctx, text
        )?);
        Ok(())
    })
}

unsafe extern "C" fn parse_op(
    data: *mut c_void,
    call: *mut TenonCall,
    parser: *mut TenonParser,
) -> bool {
    // SAFETY: see the parent module.
    let definition = unsafe { *data.cast::<&dyn OpDefinition>() };
    Call(call).guard(|_| {
        hook_without_op(|| definition.parse(&mut Parser(parser))).map_err(|_| Failure::Reported)
    })
}

unsafe extern "C" fn print_op(
    data: *mut c_void,
    call: *mut TenonCall,
    op: MlirOperation,
    printer: *mut TenonPrinter,
) -> bool {
    // SAFETY: see the parent module.
    let definition = unsafe { *data.cast::<&dyn OpDefinition>() };
    let print = |_, op: Op| {
        let mut printer = Printer(printer);
        if definition.has_syntax(op) {
            definition.print(op, printer.op_name(op));
        } else {
            printer.generic(op);
        }
        Ok(())
    };
    // SAFETY: see the parent module.
    unsafe { Call(call).guard_on(op, Rights::Read, print) }
}

unsafe extern "C" fn verify_op(data: *mut c_void, call: *mut TenonCall, op: MlirOperation) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let definition = *data.cast::<&dyn OpDefinition>();
        Call(call).guard_on(op, Rights::Read, |_, op| Ok(definition.verify(op)?))
    }
}
