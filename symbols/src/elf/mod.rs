//! ELF files: their sections, their separate debug files, and which function each address belongs to.

mod debug_files;
mod functions;
mod plt;
mod symbols;
mod unwind;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use debug_files::DebugFiles;
pub use functions::{Functions, Name, Span};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use crate::store::{Store, Warnings, populate};

/// No section grows more than this when it is unpacked, so a larger claim is corruption.
const BEST_COMPRESSION: u64 = 2048;

pub struct Elf<'a> {
    pub path: PathBuf,
    pub bytes: &'a [u8],
    pub file: object::File<'a>,
}

impl<'a> Elf<'a> {
    pub fn parse(path: &Path, bytes: &'a [u8]) -> object::Result<Self> {
        Ok(Self { path: path.into(), bytes, file: object::File::parse(bytes)? })
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.file.build_id().ok().flatten().filter(|id| !id.is_empty())
    }

    fn find_section(&self, name: &str) -> Option<object::Section<'a, '_>> {
        let with_gnu_compression = || self.file.section_by_name(&format!(".z{}", name.strip_prefix('.')?));
        self.file.section_by_name(name).or_else(with_gnu_compression)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.section_len(name) > 0
    }

    /// As it is in the file.
    pub fn section_len(&self, name: &str) -> u64 {
        let range = self.find_section(name).and_then(|section| section.file_range());
        range.map_or(0, |(_, len)| len.min(self.bytes.len() as u64))
    }

    /// The section's contents, unpacked into `store`. Empty if it is missing or broken.
    pub fn section<'s>(&self, name: &str, store: &'s Store, warnings: &Warnings) -> &'s [u8]
    where
        'a: 's,
    {
        let Some(section) = self.find_section(name) else { return &[] };
        let contents = section.compressed_data().ok().and_then(|mut packed| {
            // The GNU form: "ZLIB", then the size with its highest byte first.
            if let Some((size, data)) = packed.data.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk)
                && section.name() != Ok(name)
            {
                packed.format = CompressionFormat::Zlib;
                (packed.data, packed.uncompressed_size) = (data, u64::from_be_bytes(*size));
            }
            match packed.format {
                CompressionFormat::None => Some(packed.data),
                _ => unpack(packed).map(|bytes| store.keep(bytes)),
            }
        });
        contents.unwrap_or_else(|| {
            warnings.add(&self.path, format_args!("its {name} section is corrupt"));
            &[]
        })
    }
}

fn unpack(packed: CompressedData) -> Option<Vec<u8>> {
    if packed.uncompressed_size / BEST_COMPRESSION > packed.data.len() as u64 {
        return None;
    }
    let mut bytes = vec![0; usize::try_from(packed.uncompressed_size).ok()?];
    populate(&mut bytes);
    match packed.format {
        CompressionFormat::Zlib => {
            let (_, status) =
                zlib_rs::decompress_slice(&mut bytes, packed.data, zlib_rs::InflateConfig::default());
            (status == zlib_rs::ReturnCode::Ok).then_some(bytes)
        }
        CompressionFormat::Zstandard => {
            let len = ruzstd::decoding::FrameDecoder::new().decode_all(packed.data, &mut bytes).ok()?;
            (len == bytes.len()).then_some(bytes)
        }
        _ => None,
    }
}

/// The symbols that MiniDebugInfo keeps in an xz-compressed ELF file inside `elf`.
pub fn mini_debug_info<'a>(elf: &Elf<'a>, store: &'a Store, warnings: &Warnings) -> Option<Elf<'a>> {
    let mut packed = Some(elf.section(".gnu_debugdata", store, warnings)).filter(|data| !data.is_empty())?;
    let mut bytes = Vec::new();
    let unpacked = lzma_rs::xz_decompress(packed.by_ref(), &mut bytes).ok();
    let inner = unpacked.and_then(|()| Elf::parse(&elf.path, store.keep(bytes)).ok());
    if inner.is_none() {
        warnings.add(&elf.path, "its .gnu_debugdata section is corrupt");
    }
    inner
}
