//! The functions that a kernel may call without defining them. `docs/extending/runtime.md` lists
//! them.
//!
//! Those that compilers call for half-precision and 128-bit arithmetic are written here, since no
//! library that every machine has provides them.

use half::{bf16, f16};

pub(crate) fn find(name: &str) -> Option<usize> {
    [
        from_system,
        half_precision,
        wide_integer,
        rounding,
        from_runtime,
    ]
    .into_iter()
    .find_map(|table| table(name))
}

fn from_system(name: &str) -> Option<usize> {
    macro_rules! functions {
        ($($function:ident)*) => {{
            #[allow(clashing_extern_declarations, reason = "only their addresses are taken")]
            unsafe extern "C" {
                $(fn $function();)*
            }
            match name {
                $(stringify!($function) => Some($function as *const () as usize),)*
                _ => None,
            }
        }};
    }
    functions! {
        memcpy memmove memset memcmp bcmp __memcpy_chk __memmove_chk __memset_chk __stack_chk_fail
        acos acosf acosh acoshf asin asinf asinh asinhf atan atanf atan2 atan2f atanh atanhf cbrt cbrtf ceil ceilf
        copysign copysignf cos cosf cosh coshf erf erff erfc erfcf exp expf exp2 exp2f exp10 exp10f expm1 expm1f
        fabs fabsf fdim fdimf floor floorf fma fmaf fmax fmaxf fmin fminf fmod fmodf frexp frexpf hypot hypotf
        ldexp ldexpf lgamma lgammaf llrint llrintf llround llroundf log logf log10 log10f log1p log1pf log2 log2f
        lrint lrintf lround lroundf modf modff nearbyint nearbyintf nextafter nextafterf pow powf
        remainder remainderf rint rintf round roundf scalbn scalbnf sin sinf sincos sincosf sinh sinhf sqrt sqrtf
        tan tanf tanh tanhf tgamma tgammaf trunc truncf
        __powisf2 __powidf2 __mulsc3 __muldc3 __divsc3 __divdc3
    }
}

/// Defines `$table`, which finds these functions by name.
macro_rules! defined_here {
    ($table:ident: $($function:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        fn $table(name: &str) -> Option<usize> {
            $(extern "C" fn $function($($argument: $type),*) -> $result {
                $body
            })*
            match name {
                $(stringify!($function) => Some($function as *const () as usize),)*
                _ => None,
            }
        }
    };
}

defined_here! { from_runtime:
    tenon_should_stop() -> i32 = tenon_hal::should_stop().into();
}

defined_here! { half_precision:
    __extendhfsf2(x: Half) -> f32 = f16::from_bits(x.bits()).to_f32();
    __extendhfdf2(x: Half) -> f64 = f16::from_bits(x.bits()).to_f64();
    __extendbfsf2(x: Half) -> f32 = bf16::from_bits(x.bits()).to_f32();
    __truncsfhf2(x: f32) -> Half = Half::new(f16::from_f32(x).to_bits());
    __truncdfhf2(x: f64) -> Half = Half::new(f16::from_f32(round_to_odd(x)).to_bits());
    __truncsfbf2(x: f32) -> Half = Half::new(bf16::from_f32(x).to_bits());
    __truncdfbf2(x: f64) -> Half = Half::new(bf16::from_f32(round_to_odd(x)).to_bits());
    __gnu_h2f_ieee(x: u16) -> f32 = f16::from_bits(x).to_f32();
    __gnu_f2h_ieee(x: f32) -> u16 = f16::from_f32(x).to_bits();
}

// Division by zero is undefined for the caller, and here does not trap.
defined_here! { wide_integer:
    __multi3(x: i128, y: i128) -> i128 = x.wrapping_mul(y);
    __divti3(x: i128, y: i128) -> i128 = x.checked_div(y).unwrap_or(x);
    __modti3(x: i128, y: i128) -> i128 = x.checked_rem(y).unwrap_or(0);
    __udivti3(x: u128, y: u128) -> u128 = x.checked_div(y).unwrap_or(x);
    __umodti3(x: u128, y: u128) -> u128 = x.checked_rem(y).unwrap_or(0);
    __ashlti3(x: i128, count: u32) -> i128 = x.wrapping_shl(count);
    __ashrti3(x: i128, count: u32) -> i128 = x.wrapping_shr(count);
    __lshrti3(x: u128, count: u32) -> u128 = x.wrapping_shr(count);
    __floattisf(x: i128) -> f32 = x as f32;
    __floattidf(x: i128) -> f64 = x as f64;
    __floatuntisf(x: u128) -> f32 = x as f32;
    __floatuntidf(x: u128) -> f64 = x as f64;
    __fixsfti(x: f32) -> i128 = x as i128;
    __fixdfti(x: f64) -> i128 = x as i128;
    __fixunssfti(x: f32) -> u128 = x as u128;
    __fixunsdfti(x: f64) -> u128 = x as u128;
    __popcountdi2(x: u64) -> u32 = x.count_ones();
}

// Only recent C libraries have these.
defined_here! { rounding:
    roundeven(x: f64) -> f64 = x.round_ties_even();
    roundevenf(x: f32) -> f32 = x.round_ties_even();
}

/// A 16-bit float travels in the low bits of the register that an `f32` would.
#[repr(transparent)]
struct Half(f32);

impl Half {
    fn new(bits: u16) -> Self {
        Self(f32::from_bits(bits.into()))
    }

    fn bits(self) -> u16 {
        self.0.to_bits() as u16
    }
}

/// Of the two `f32` around `x`, the one whose last bit is set. Rounding that again is the same as
/// rounding `x` once.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs())) | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_are_rounded_once() {
        let (tie, hair) = (1.0 + 2f64.powi(-11), 2f64.powi(-40));
        let narrow = |x| f16::from_f32(round_to_odd(x)).to_bits();
        assert_eq!(
            [tie - hair, tie, tie + hair, 1e300, -1e-300].map(narrow),
            [0x3c00, 0x3c00, 0x3c01, 0x7c00, 0x8000]
        );
    }
}
