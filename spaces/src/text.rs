//! Reading a user's file as text.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// At most `limit` bytes of a file that is UTF-8, or UTF-16 with a byte-order mark, gzipped or not.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    io::read_to_string(decoder.take(limit)).map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => io::Error::other(format!("{cause}; save the file as UTF-8")),
        _ => cause,
    })
}
