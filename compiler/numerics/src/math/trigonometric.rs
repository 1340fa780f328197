//! Sine, cosine and tangent: x = n π/2 + r with |r| ≤ π/4. The reduction needs the fused
//! multiply-add.

use crate::coefficients::{COS, SIN, TAN};
use crate::float::Float;
use crate::pair::Pair;
use crate::polynomial::Math;
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};
use tenon_mlir::Scalar;

impl Math {
    pub fn sin(self, x: Scalar<'_>) -> Scalar<'_> {
        self.reduced("math.sin", x, |quadrant, r| {
            self.sine(quadrant, r).times_sign_of(x)
        })
    }

    pub fn cos(self, x: Scalar<'_>) -> Scalar<'_> {
        self.reduced("math.cos", x, |quadrant, r| self.sine(quadrant + 1, r))
    }

    /// tan(r) in the even quadrants, and -1 / tan(r) in the odd ones.
    pub fn tan(self, x: Scalar<'_>) -> Scalar<'_> {
        self.reduced("math.tan", x, |quadrant, Pair { high: r, low }| {
            let square = r * r;
            let tan = Pair::ordered_sum(
                r,
                (self.at(&TAN, square) * square).fma(r, square.fma(low, low)),
            );
            let inverse = -1.0 / tan.high;
            let inverse = inverse
                .fma(tan.low, inverse.fma(tan.high, 1.0))
                .fma(inverse, inverse);
            (quadrant & 1)
                .eq(0)
                .select(tan.high, inverse)
                .times_sign_of(x)
        })
    }

    /// `finish` of the reduction of |x|. An argument too large for [`reduce`] gets a reduction in
    /// integers. An `f32` gets the op `name` instead where that becomes a call, which compiles
    /// faster. In `f64` the C library is less accurate.
    fn reduced<'b>(
        self,
        name: &str,
        x: Scalar<'b>,
        finish: impl FnOnce(Scalar<'b>, Pair<'b>) -> Scalar<'b>,
    ) -> Scalar<'b> {
        let magnitude = x.abs();
        let ((quadrant, r), limit) = (reduce(magnitude), x.by_width(1e5, 1e12));
        if self.has_libm && x.bits() == 32 {
            let result = finish(quadrant, r);
            return rarely(magnitude.gt(limit), [result], || [x.call(name, &[])])[0];
        }
        let [quadrant, high, low] = rarely(
            magnitude.gt(limit) & x.is_finite(),
            [quadrant, r.high, r.low],
            || {
                let (quadrant, r) = super::huge_angle::reduce(magnitude);
                [quadrant, r.high, r.low]
            },
        );
        finish(quadrant, Pair { high, low })
    }

    /// sin(quadrant π/2 + r)
    fn sine<'b>(self, quadrant: Scalar<'b>, Pair { high: r, low }: Pair<'b>) -> Scalar<'b> {
        let square = r * r;
        let sin = r + (self.at(&SIN, square) * square).fma(r, low);
        let cos = self.at(&COS, square).fma(square, -r * low) + 1.0;
        (quadrant & 1)
            .eq(0)
            .select(sin, cos)
            .times_sign_of((quadrant << i64::from(r.bits() - 2)).bits_to_float())
    }
}

/// An integer whose low bits are those of n, and r. The first step is exact, and π/2 has three
/// times the precision.
fn reduce(x: Scalar<'_>) -> (Scalar<'_>, Pair<'_>) {
    let [first, second, third] = x.by_width(
        [
            1.5707963705062866,
            -4.371138828673793e-8,
            -1.7151245100058819e-15,
        ],
        [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
    );
    let sum = x.fma(FRAC_2_PI, x.rounder());
    let n = sum - x.rounder();
    let product = Pair::product(n, x.like(-second));
    // The sum is exact even where the product is larger, since the first term has no bits below the
    // product's.
    let r = Pair::ordered_sum(n.fma(-first, x), product.high);
    (
        sum.to_bits(),
        Pair {
            low: r.low + n.fma(-third, product.low),
            ..r
        },
    )
}

/// `usual`, but `rare` where `condition` holds. That is rare enough to branch on, and each lane's
/// result is the same whatever its neighbours hold.
fn rarely<'b, const N: usize>(
    condition: Scalar<'b>,
    usual: [Scalar<'b>; N],
    rare: impl FnOnce() -> [Scalar<'b>; N],
) -> [Scalar<'b>; N] {
    let b = condition.b;
    let any = match condition.ty().lanes() {
        None => condition.value,
        Some(_) => {
            let reduction = b
                .op("vector.reduction")
                .attr("kind", b.spelled_attr("#vector.kind<or>"));
            reduction.operands(&[condition.value]).value(b.bool())
        }
    };
    let mixed = || {
        usual
            .iter()
            .zip(rare())
            .map(|(usual, rare)| usual.except(condition, rare).value)
            .collect()
    };
    let results = b.if_else(any, mixed, || usual.map(|usual| usual.value).to_vec());
    std::array::from_fn(|at| b.scalar(results[at]))
}
