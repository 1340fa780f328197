//! Contexts and source locations.

use crate::handle::{count, interned, string_ref};

handle! {
    /// A context that someone else owns. Types and attributes are made from it.
    Ctx(MlirContext)
}

impl From<&melior::Context> for Ctx {
    fn from(context: &melior::Context) -> Self {
        Self(context.to_raw())
    }
}

handle! {
    /// Where an op came from.
    Loc(MlirLocation)
}
printed_by!(Loc, mlirLocationPrint);

impl Loc {
    /// No place.
    pub fn unknown(ctx: Ctx) -> Self {
        Self(mlir!(mlirLocationUnknownGet(ctx.0)))
    }

    /// A place in a file. Lines and columns count from 1.
    pub fn file(ctx: Ctx, name: &str, line: u32, column: u32) -> Self {
        Self(mlir!(mlirLocationFileLineColGet(
            ctx.0,
            string_ref(name),
            line,
            column
        )))
    }

    /// A name for `place`.
    pub fn named(name: &str, place: Loc) -> Self {
        Self(mlir!(mlirLocationNameGet(
            place.ctx().0,
            string_ref(name),
            place.0
        )))
    }

    /// Several places at once, each named once.
    pub fn fused(ctx: Ctx, parts: &[Loc]) -> Self {
        let none = mlir!(mlirAttributeGetNull());
        Self(mlir!(mlirLocationFusedGet(
            ctx.0,
            count(parts),
            parts.as_ptr().cast(),
            none
        )))
    }

    /// The context that owns it.
    pub fn ctx(self) -> Ctx {
        Ctx(mlir!(mlirLocationGetContext(self.0)))
    }

    /// The file, line and column, if this is such a location and not one that wraps others.
    pub fn as_file(self) -> Option<(&'static str, u32, u32)> {
        mlir!(mlirLocationIsAFileLineColRange(self.0)).then(|| {
            let name = mlir!(mlirLocationFileLineColRangeGetFilename(self.0));
            let line = mlir!(mlirLocationFileLineColRangeGetStartLine(self.0));
            let column = mlir!(mlirLocationFileLineColRangeGetStartColumn(self.0));
            (
                interned(mlir!(mlirIdentifierStr(name))),
                line as u32,
                column as u32,
            )
        })
    }

    /// The name, if this is such a location.
    pub fn as_name(self) -> Option<&'static str> {
        mlir!(mlirLocationIsAName(self.0)).then(|| {
            let name = mlir!(mlirLocationNameGetName(self.0));
            interned(mlir!(mlirIdentifierStr(name)))
        })
    }

    /// The locations that this one wraps: a name's child, a call site's callee and caller, or a
    /// fusion's parts.
    pub fn parts(self) -> Vec<Loc> {
        if mlir!(mlirLocationIsAName(self.0)) {
            vec![Self(mlir!(mlirLocationNameGetChildLoc(self.0)))]
        } else if mlir!(mlirLocationIsACallSite(self.0)) {
            vec![
                Self(mlir!(mlirLocationCallSiteGetCallee(self.0))),
                Self(mlir!(mlirLocationCallSiteGetCaller(self.0))),
            ]
        } else if mlir!(mlirLocationIsAFused(self.0)) {
            let mut parts = vec![self; mlir!(mlirLocationFusedGetNumLocations(self.0)) as usize];
            mlir!(mlirLocationFusedGetLocations(
                self.0,
                parts.as_mut_ptr().cast()
            ));
            parts
        } else {
            Vec::new()
        }
    }

    /// The innermost file, line and column.
    pub fn first_file(self) -> Option<(&'static str, u32, u32)> {
        self.as_file()
            .or_else(|| self.parts().into_iter().find_map(Self::first_file))
    }

    /// The outermost name.
    pub fn first_name(self) -> Option<&'static str> {
        self.as_name()
            .or_else(|| self.parts().into_iter().find_map(Self::first_name))
    }

    /// What stands in place of a line and a column in [`Self::first_file`], where that file has no
    /// lines: a name around the file as a whole. The ops of an imported source have one, such as
    /// `node 'y' (Add)`.
    pub fn label(self) -> Option<&'static str> {
        let mut parts = self.parts().into_iter();
        let part = parts.find(|part| part.first_file().is_some())?;
        match part.as_file() {
            Some((_, 0, _)) => self.as_name(),
            _ => part.label(),
        }
    }
}
