//! SPDY's header blocks: pairs of length-prefixed strings, in one zlib stream for each direction of a connection.

use bytes::{Buf, BufMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::SpdyError;

const BLOCK_LIMIT: usize = 16 << 10;

// The protocol fixes zlib's preset dictionary: these words, each after its length, and then the tail.
const DICTIONARY_WORDS: &str = "\
    options|head|post|put|delete|trace|accept|accept-charset|accept-encoding|accept-language|accept-ranges|age|\
    allow|authorization|cache-control|connection|content-base|content-encoding|content-language|content-length|\
    content-location|content-md5|content-range|content-type|date|etag|expect|expires|from|host|if-match|\
    if-modified-since|if-none-match|if-range|if-unmodified-since|last-modified|location|max-forwards|pragma|\
    proxy-authenticate|proxy-authorization|range|referer|retry-after|server|te|trailer|transfer-encoding|upgrade|\
    user-agent|vary|via|warning|www-authenticate|method|get|status|200 OK|version|HTTP/1.1|url|public|set-cookie|\
    keep-alive|origin";
const DICTIONARY_TAIL: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritativ\
    e Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 I\
    nternal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov De\
    c 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/x\
    ml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset\
    =iso-8859-1,utf-,*,enq=0.";

fn dictionary() -> Vec<u8> {
    let mut bytes = Vec::new();
    DICTIONARY_WORDS.split('|').for_each(|word| put_string(&mut bytes, word));
    bytes.extend_from_slice(DICTIONARY_TAIL.as_bytes());
    bytes
}

pub struct Inflater(Decompress);

impl Default for Inflater {
    fn default() -> Self {
        Self(Decompress::new(true))
    }
}

impl Inflater {
    /// The block's headers, with names in lower case.
    pub fn read(&mut self, block: &[u8]) -> Result<Vec<(String, String)>, SpdyError> {
        let plain = self.inflate(block).ok_or(SpdyError::Headers)?;
        let mut rest = plain.as_slice();
        let count = rest.try_get_u32().map_err(|_| SpdyError::Headers)?;
        let pairs = (0..count).map(|_| Some((take_string(&mut rest)?.to_lowercase(), take_string(&mut rest)?)));
        pairs.collect::<Option<_>>().ok_or(SpdyError::Headers)
    }

    fn inflate(&mut self, block: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::with_capacity(BLOCK_LIMIT);
        let start = self.0.total_in();
        if let Err(error) = self.0.decompress_vec(block, &mut plain, FlushDecompress::Sync) {
            error.needs_dictionary()?;
            self.0.set_dictionary(&dictionary()).ok()?;
            let rest = block.get((self.0.total_in() - start) as usize..)?;
            self.0.decompress_vec(rest, &mut plain, FlushDecompress::Sync).ok()?;
        }
        (plain.len() < BLOCK_LIMIT).then_some(plain)
    }
}

pub struct Deflater(Compress);

impl Default for Deflater {
    fn default() -> Self {
        let mut zlib = Compress::new(Compression::default(), true);
        zlib.set_dictionary(&dictionary()).expect("a new stream takes a dictionary");
        Self(zlib)
    }
}

impl Deflater {
    pub fn write(&mut self, headers: &[(&str, &str)]) -> Vec<u8> {
        let mut plain = (headers.len() as u32).to_be_bytes().to_vec();
        for (name, value) in headers {
            put_string(&mut plain, name);
            put_string(&mut plain, value);
        }
        let mut block = Vec::with_capacity(2 * plain.len() + 64);
        self.0.compress_vec(&plain, &mut block, FlushCompress::Sync).expect("any bytes can be compressed");
        block
    }
}

fn put_string(bytes: &mut Vec<u8>, text: &str) {
    bytes.put_u32(text.len() as u32);
    bytes.put_slice(text.as_bytes());
}

fn take_string(rest: &mut &[u8]) -> Option<String> {
    let length = rest.try_get_u32().ok()? as usize;
    Some(String::from_utf8_lossy(rest.split_off(..length)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_has_the_checksum_that_clients_expect() {
        assert_eq!(Deflater::default().write(&[])[2..6], [0xe3, 0xc6, 0xa7, 0xc2]);
    }
}
