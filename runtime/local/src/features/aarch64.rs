//! The features of AArch64, and where Linux reports them.

#![cfg_attr(
    not(target_arch = "aarch64"),
    allow(dead_code, reason = "elsewhere only the names are read")
)]

pub(super) const HARMLESS: &str = "bti ccidx dit ete fp-armv8 fpac mte neon outline-atomics perfmon predres rand ras sb spe ssbs trbe v8a";

/// LLVM's name for a feature, and the bits that must all be set for it.
type Feature = (&'static str, &'static [u32]);

/// In `AT_HWCAP` of the auxiliary vector.
#[rustfmt::skip]
const FIRST_WORD: &[Feature] = &[
    ("aes", &[3, 4]), ("sha2", &[5, 6]), ("crypto", &[3, 4, 5, 6]), ("crc", &[7]), ("lse", &[8]),
    ("fullfp16", &[9, 10]), ("rdm", &[12]), ("jsconv", &[13]), ("complxnum", &[14]), ("rcpc", &[15]),
    ("sha3", &[17, 21]), ("sm4", &[18, 19]), ("dotprod", &[20]), ("sve", &[22]), ("fp16fml", &[23]), ("flagm", &[27]),
    ("pauth", &[30]), ("cmpbr", &[33]), ("fprcvt", &[34]), ("sve2p2", &[41]),
];

/// In `AT_HWCAP2`.
#[rustfmt::skip]
const SECOND_WORD: &[Feature] = &[
    ("sve2", &[1]), ("sve-aes", &[2, 3]), ("sve2-aes", &[2, 3]), ("sve-bitperm", &[4]), ("sve2-bitperm", &[4]),
    ("sve-sha3", &[5]), ("sve2-sha3", &[5]), ("sve-sm4", &[6]), ("sve2-sm4", &[6]), ("fptoint", &[8]), ("f32mm", &[10]),
    ("f64mm", &[11]), ("i8mm", &[13]), ("bf16", &[14]), ("sme", &[23]), ("cssc", &[34]), ("sve2p1", &[36]),
    ("mops", &[43]), ("faminmax", &[50]),
];

pub(super) fn can_check(name: &str) -> bool {
    is_reported(name, [0; 2]).is_some()
}

/// Whether these two words report a feature, if it is a known one.
fn is_reported(name: &str, words: [u64; 2]) -> Option<bool> {
    [FIRST_WORD, SECOND_WORD]
        .into_iter()
        .zip(words)
        .find_map(|(features, word)| {
            let (_, bits) = features.iter().find(|feature| feature.0 == name)?;
            Some(bits.iter().all(|bit| word >> bit & 1 == 1))
        })
}

#[cfg(target_arch = "aarch64")]
pub(super) mod host {
    pub fn has(name: &str) -> Option<bool> {
        // SAFETY: it takes an integer, and gives zero for an entry that the system lacks.
        super::is_reported(
            name,
            [libc::AT_HWCAP, libc::AT_HWCAP2].map(|entry| unsafe { libc::getauxval(entry) }),
        )
    }
}

#[test]
fn a_feature_needs_all_its_bits_in_its_own_word() {
    // What Linux reports on a Neoverse N1.
    let words = [0x1011_9fff, 0];
    for name in ["aes", "crypto", "fullfp16", "rdm", "dotprod", "rcpc"] {
        assert_eq!(is_reported(name, words), Some(true), "{name}");
    }
    for name in [
        "sve", "sha3", "fp16fml", "sve2", "fptoint", "mops", "cssc", "faminmax",
    ] {
        assert_eq!(is_reported(name, words), Some(false), "{name}");
    }
    assert_eq!(is_reported("mops", [0, 1 << 43]), Some(true));
    assert_eq!(is_reported("sha3", [1 << 17, 0]), Some(false));
}
