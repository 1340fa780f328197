//! Checks that this processor has what an executable needs, so that a lack is a message and not a
//! signal.

mod aarch64;
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64::host;
#[cfg(target_arch = "x86_64")]
use x86_64::host;

use std::env::consts::ARCH;
use tenon_hal::{Error, ErrorKind, Result};

pub(crate) fn require(architecture: &str, features: &[&str]) -> Result<()> {
    let refuse = |why: String| Err(Error::new(ErrorKind::Unavailable, why));
    if architecture != ARCH {
        return refuse(format!(
            "the module is for {architecture}, and this machine is {ARCH}: compile it again here"
        ));
    }
    let list = |answer: Option<bool>| {
        let matching = features
            .iter()
            .filter(|name| !is_harmless(ARCH, name) && host::has(name) == answer);
        matching.copied().collect::<Vec<_>>().join(", ")
    };
    match (list(Some(false)), list(None)) {
        (lacking, _) if !lacking.is_empty() => refuse(format!(
            "this processor lacks {lacking}, which the module needs: compile it again for this machine"
        )),
        (_, unknown) if !unknown.is_empty() => refuse(format!(
            "the module needs processor features that this runtime cannot check for: {unknown}; upgrade Tenon, or \
             compile without them"
        )),
        _ => Ok(()),
    }
}

/// Whether the runtime for an architecture can tell if a processor has a feature. Every machine
/// gives the same answer.
pub fn can_check_feature(architecture: &str, name: &str) -> bool {
    let can_check = if architecture == "aarch64" {
        aarch64::can_check
    } else {
        x86_64::can_check
    };
    is_harmless(architecture, name) || can_check(name)
}

/// Whether a feature only steers LLVM's choice among instructions, is part of the architecture's
/// base, or stands for instructions that no kernel has a use for.
fn is_harmless(architecture: &str, name: &str) -> bool {
    let tuning = [
        "fast-",
        "slow-",
        "prefer-",
        "false-deps-",
        "no-bypass-",
        "idiv",
        "tuning-",
        "fuse-",
        "use-",
    ];
    let others = if architecture == "aarch64" {
        aarch64::HARMLESS
    } else {
        x86_64::HARMLESS
    };
    tuning.iter().any(|prefix| name.starts_with(prefix))
        || others.split_whitespace().any(|known| known == name)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod host {
    pub fn has(_name: &str) -> Option<bool> {
        None
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn cpuid_is_read_as_the_standard_library_reads_it() {
        macro_rules! same {
            ($($name:tt)*) => { $(assert_eq!(host::has($name), Some(is_x86_feature_detected!($name)), $name);)* };
        }
        same!("sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "movbe" "aes" "sha" "adx" "bmi2" "tbm" "avx");
        same!("avx2" "fma" "f16c" "avx512f" "avx512dq" "avx512cd" "avx512bw" "avx512vl" "avx512vnni" "avx512bf16");
        same!("avx512fp16" "avx512vbmi" "avx512vbmi2" "avx512ifma" "avx512bitalg" "avxvnni" "avxifma" "gfni");
    }

    #[test]
    fn what_is_lacking_or_unknown_is_named() {
        assert!(require("x86_64", &["sse2", "prefer-256-bit", "xsave"]).is_ok());
        // No processor has both.
        assert!(
            require("x86_64", &["xop", "avx512f"])
                .unwrap_err()
                .to_string()
                .contains("lacks")
        );
        assert!(
            require("x86_64", &["avx4096"])
                .unwrap_err()
                .to_string()
                .contains("cannot check for: avx4096")
        );
        assert!(
            require("aarch64", &[])
                .unwrap_err()
                .to_string()
                .contains("is for aarch64")
        );
    }
}
