//! Files that hold tensors by name: safetensors, and NumPy's `.npz`, which is a zip of `.npy`
//! files.

use crate::{Array, cannot_read, checkpoint::Entry, npy};
use flate2::{Crc, CrcReader, bufread::DeflateDecoder};
use rawzip::{CompressionMethod, ZipArchive};
use std::{fs::File, io, path::Path, sync::Arc};
use tenon_module::{ElementType, MappedFile};

/// A message lists so many of a file's keys.
const KEYS_SHOWN: usize = 8;

pub(crate) enum Archive {
    Safetensors(Arc<MappedFile>),
    Npz(Arc<MappedFile>),
}

impl Archive {
    /// `None` for a file of another kind. A pipe stays unread.
    pub fn open(path: &Path) -> Result<Option<Self>, String> {
        if path == "-" || !path.is_file() {
            return Ok(None);
        }
        let (file, mut start) = (File::open(path).map_err(cannot_read)?, [0; 9]);
        npy::read_up_to(&mut &file, &mut start)?;
        let is_named = path.extension().is_some_and(|end| end == "safetensors");
        let kind = match start {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] if !is_named => Self::Npz,
            [_, _, _, _, 0, 0, 0, 0, b'{'] => Self::Safetensors,
            _ if is_named => Self::Safetensors,
            _ => return Ok(None),
        };
        // SAFETY: `Array::mapped` copies from a file that is not stable, and the caller leaves it
        // whole until then.
        Ok(Some(kind(
            unsafe { MappedFile::open_for_parts(&file) }.map_err(cannot_read)?,
        )))
    }

    /// A file with one tensor needs no key.
    pub fn read(&self, key: Option<&str>, wanted: Option<ElementType>) -> Result<Array, String> {
        match self {
            Self::Safetensors(file) => read_safetensors(file, key),
            Self::Npz(file) => read_npz(file, key, wanted),
        }
    }
}

fn read_safetensors(file: &Arc<MappedFile>, key: Option<&str>) -> Result<Array, String> {
    let entry = choose(Entry::read_all(file)?, key)?;
    Array::mapped(entry.element()?, &entry.shape, file, &file[entry.range])
}

fn read_npz(
    file: &Arc<MappedFile>,
    key: Option<&str>,
    wanted: Option<ElementType>,
) -> Result<Array, String> {
    let damaged = |why: &dyn std::fmt::Display| format!("the archive is damaged: {why}");
    let zip = ZipArchive::from_slice(&file[..]).map_err(|why| damaged(&why))?;
    let (mut entries, mut members) = (zip.entries(), Vec::new());
    while let Some(entry) = entries.next_entry().map_err(|why| damaged(&why))? {
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        if name.ends_with(".pkl") {
            return Err(
                "this is a PyTorch archive; save its tensors with safetensors.torch.save_file"
                    .into(),
            );
        }
        members.extend(
            name.strip_suffix(".npy")
                .map(|name| (name.to_owned(), entry)),
        );
    }
    let member = choose(members, key)?;
    let bytes = zip
        .get_entry(member.wayfinder())
        .map_err(|why| damaged(&why))?
        .data();
    let (array, checksum) = match member.compression_method() {
        CompressionMethod::STORE => {
            let mut checksum = Crc::new();
            checksum.update(bytes);
            (npy::map(file, bytes, wanted), checksum.sum())
        }
        CompressionMethod::DEFLATE => {
            let mut inflated = CrcReader::new(DeflateDecoder::new(bytes));
            let array = npy::read(&mut inflated, wanted);
            io::copy(&mut inflated, &mut io::sink()).map_err(|why| damaged(&why))?;
            (array, inflated.crc().sum())
        }
        _ => return Err("the array is compressed in a way that NumPy does not use".into()),
    };
    if checksum == member.crc32() {
        array
    } else {
        Err(damaged(&"the array's checksum does not match"))
    }
}

fn choose<T>(mut members: Vec<(String, T)>, key: Option<&str>) -> Result<T, String> {
    let only = (members.len() == 1).then_some(0);
    if let Some(at) = key.map_or(only, |key| members.iter().position(|(name, _)| name == key)) {
        return Ok(members.swap_remove(at).1);
    }
    // The keys that start or end as the given one does come first.
    let given = key.unwrap_or_default();
    let likeness = |name: &str| {
        let same = |(a, b): &(char, char)| a == b;
        name.chars().zip(given.chars()).take_while(same).count()
            + name
                .chars()
                .rev()
                .zip(given.chars().rev())
                .take_while(same)
                .count()
    };
    members.sort_by_cached_key(|(name, _)| (std::cmp::Reverse(likeness(name)), name.clone()));
    let shown: Vec<_> = members
        .iter()
        .take(KEYS_SHOWN)
        .map(|(name, _)| name.escape_debug().to_string())
        .collect();
    let keys = match members.len() {
        0 => return Err("the file holds no tensor".into()),
        1..=KEYS_SHOWN => shown.join(", "),
        count => format!("{}, and {} more", shown.join(", "), count - KEYS_SHOWN),
    };
    Err(match key {
        Some(key) => format!("the file has no tensor '{key}'; it has {keys}"),
        None => format!("the file holds several tensors, so write @FILE:KEY with one of {keys}"),
    })
}
