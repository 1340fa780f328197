//! The strides of two shapes with as many elements, as products that can be compared whatever their
//! dynamic sizes are. A stride names a place between dimensions in a way that a reshape does not change.

use super::known_sizes::KnownSizes;
use tenon_index::Index;
use tenon_ir::{Size, dynamic_sizes};
use tenon_mlir::{Builder, Op, Value};

/// The most multiplications that are looked through in one size.
const MOST_PRODUCTS: usize = 16;

/// A positive constant times some dynamic sizes.
#[derive(Clone, PartialEq)]
pub(super) struct Stride {
    constant: i64,
    /// Positions in [`Strides::factors`], in order.
    dynamic: Vec<usize>,
}

impl Stride {
    fn constant(constant: i64) -> Option<Self> {
        (constant > 0).then(|| Self {
            constant,
            dynamic: Vec::new(),
        })
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut dynamic = [&self.dynamic[..], &other.dynamic].concat();
        dynamic.sort_unstable();
        let constant = self.constant.checked_mul(other.constant)?;
        Some(Self { constant, dynamic })
    }

    /// The quotient, if it is whole.
    pub(super) fn over(&self, other: &Self) -> Option<Self> {
        let mut dynamic = self.dynamic.clone();
        for factor in &other.dynamic {
            dynamic.remove(dynamic.iter().position(|own| own == factor)?);
        }
        (self.constant % other.constant == 0).then(|| Self {
            constant: self.constant / other.constant,
            dynamic,
        })
    }

    pub(super) fn divides(&self, other: &Self) -> bool {
        other.over(self).is_some()
    }
}

/// Each list has the number of elements, and then the stride of each dimension. So dimension `d` lies
/// between its entries `d` and `d + 1`.
#[derive(Default)]
pub(super) struct Strides {
    pub old: Vec<Stride>,
    pub new: Vec<Stride>,
    /// The dynamic sizes that are no products, each as a formula and as a value.
    factors: Vec<(Index, Value)>,
}

impl Strides {
    /// Those of a reshape, if its sizes show that the shapes have as many elements, and some.
    pub(super) fn of(known: &mut KnownSizes, old: &[Size], new: &[Size]) -> Option<Self> {
        let mut this = Self::default();
        this.old = this.of_shape(known, old)?;
        this.new = this.of_shape(known, new)?;
        // With as many elements otherwise, a single dynamic size is the same on both sides.
        if let ([old_size], [_]) = (&dynamic_sizes(old)[..], &dynamic_sizes(new)[..])
            && this.old[0] != this.new[0]
        {
            let same = |&size: &Size| size.as_static().map_or((*old_size).into(), |_| size);
            let new: Vec<_> = new.iter().map(same).collect();
            this.new = this.of_shape(known, &new)?;
        }
        (this.old[0] == this.new[0]).then_some(this)
    }

    fn of_shape(&mut self, known: &mut KnownSizes, sizes: &[Size]) -> Option<Vec<Stride>> {
        let mut strides = vec![Stride::constant(1)?];
        for &size in sizes.iter().rev() {
            let size = self.of_size(known, size)?;
            strides.insert(0, strides[0].times(&size)?);
        }
        Some(strides)
    }

    fn of_size(&mut self, known: &mut KnownSizes, size: Size) -> Option<Stride> {
        let value = match size {
            Size::Static(size) => return Stride::constant(size),
            Size::Dynamic(value) => value,
        };
        let (mut product, mut left) = (Stride::constant(1)?, vec![value]);
        let mut products = 0..MOST_PRODUCTS;
        while let Some(value) = left.pop() {
            let formula = known.formula(value);
            if let Some(constant) = formula.as_constant() {
                product = product.times(&Stride::constant(constant)?)?;
            } else if let Some((constant, values)) = known.factors(&formula) {
                product = product.times(&Stride::constant(constant)?)?;
                let places = values
                    .into_iter()
                    .map(|it| self.place(known.formula(it), it));
                product.dynamic.extend(places);
            } else if let Some(op) = value.produced_by("arith.muli") {
                products.next()?;
                left.extend(op.operands());
            } else {
                product.dynamic.push(self.place(formula, value));
            }
        }
        product.dynamic.sort_unstable();
        Some(product)
    }

    /// The position of a size among the factors, to which it is added if it is new.
    fn place(&mut self, formula: Index, value: Value) -> usize {
        let place = self.factors.iter().position(|(other, _)| *other == formula);
        place.unwrap_or_else(|| {
            self.factors.push((formula, value));
            self.factors.len() - 1
        })
    }

    /// Whether `user` may use every factor. One may have first been asked for inside another branch.
    pub(super) fn are_visible_to(&self, user: Op) -> bool {
        let mut values = self.factors.iter().map(|(_, value)| value);
        values.all(|value| user.ancestor_in(value.block()).is_some())
    }

    /// A stride, or a quotient of two, as a size.
    pub(super) fn size(&self, b: &Builder, stride: &Stride) -> Size {
        let values = stride
            .dynamic
            .iter()
            .map(|&at| b.scalar(self.factors[at].1));
        match values.reduce(|product, value| product * value) {
            Some(product) if stride.constant == 1 => product.value.into(),
            Some(product) => (product * stride.constant).value.into(),
            None => stride.constant.into(),
        }
    }
}
