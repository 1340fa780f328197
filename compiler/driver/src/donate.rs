//! `--donate=[FUNCTION:]ARG:RESULT`: marking the arguments that a caller may give up.
//!
//! It follows the frontend, so arguments and results are numbered as for `--bind`.

use crate::Error;
use crate::bind::{entry_point, public_functions};
use crate::diagnostic::suggestion;
use crate::invocation::Invocation;
use tenon_mlir::{Attr, Op};
use tenon_passes::{BOUND, DONATED};

/// One value of the flag.
pub(crate) struct Request {
    text: String,
    function: Option<String>,
    argument: usize,
    result: usize,
}

impl Request {
    fn parse(text: String) -> Result<Self, Error> {
        let mut parts = text.rsplitn(3, ':').map(str::trim);
        let mut number = || parts.next()?.parse().ok();
        let Some((result, argument)) = number().zip(number()) else {
            return Err(Error::invalid(format!(
                "--donate={text}: write the numbers of an argument and of a result, as in --donate=1:0 or --donate=decode:1:0"
            )));
        };
        Ok(Self {
            function: parts.next().map(|name| name.trim_start_matches('@').into()),
            argument,
            result,
            text,
        })
    }

    fn refuse(&self, why: String) -> Error {
        Error::invalid(format!("--donate={}: {why}", self.text))
    }

    fn function(&self, module: Op) -> Result<Op, Error> {
        let Some(name) = &self.function else {
            return entry_point(module).map_err(|_| {
                self.refuse(format!(
                    "no one function is the entry point: name one, as in --donate=FUNCTION:{}",
                    self.text
                ))
            });
        };
        let public = public_functions(module);
        let found = public.iter().find(|op| op.symbol() == Some(name));
        found.copied().ok_or_else(|| {
            let hint = suggestion(name, public.iter().filter_map(|op| op.symbol()));
            self.refuse(format!("there is no public function '{name}'{hint}"))
        })
    }
}

impl Invocation<'_> {
    pub(crate) fn donations(&self) -> Result<Vec<Request>, Error> {
        let values = self.session.flags.list("donate");
        values.into_iter().map(Request::parse).collect()
    }

    /// Gives each donated argument the attribute that `tenon-pair-donors` checks. It holds over
    /// what the source says of that argument.
    pub(crate) fn mark_donated_arguments(&self, module: Op) -> Result<(), Error> {
        let ctx = module.ctx();
        let mut marked = Vec::new();
        for request in self.donations()? {
            let function = request.function(module)?;
            let name = function.symbol().unwrap_or_default();
            let argument_count = function.body(0).args().len();
            let result_count = function.body(0).yielded().len();
            for (what, position, count) in [
                ("argument", request.argument, argument_count),
                ("result", request.result, result_count),
            ] {
                if position >= count {
                    let plural = if count == 1 { "" } else { "s" };
                    let why = format!("@{name} has {count} {what}{plural}, counted from 0");
                    return Err(request.refuse(why));
                }
            }
            if marked.contains(&(function, request.argument)) {
                return Err(request.refuse("that argument is donated twice".into()));
            }
            marked.push((function, request.argument));

            let mut attrs = function
                .attr("arg_attrs")
                .and_then(Attr::as_array)
                .unwrap_or_else(|| vec![ctx.dictionary_attr(&[]); argument_count]);
            let attr = &mut attrs[request.argument];
            if attr.get(BOUND).is_some() {
                return Err(request.refuse("that argument is bound, so no caller gives it".into()));
            }
            let mut entries = attr.as_dictionary().unwrap_or_default();
            entries.retain(|&(name, _)| name != DONATED);
            entries.push((DONATED, ctx.i64_attr(request.result as i64)));
            *attr = ctx.dictionary_attr(&entries);
            function.set_attr("arg_attrs", ctx.array_attr(&attrs));
        }
        Ok(())
    }
}
