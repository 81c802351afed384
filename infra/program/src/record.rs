//! What the accounts hold. Integers are little-endian.
//!
//! ```text
//! record  u32 format (3) | u8 len, login | key | u64 version | u8 deleted | 3 x (u8 len, text)
//!         | u8 count, count x link, newest first | u16 len, servers with spaces between
//! link    key | u64 untilMs | u64 replacedMs | the next key's signature | this key's signature
//! draft   the key that its newest link leads to | links, newest first
//! ```

use crate::bytes::{Reader, Writer};
use crate::rules::{Refusal, require};

const FORMAT: [u8; 4] = 3u32.to_le_bytes();
pub const KEY: usize = 32;
const SIGNATURE: usize = 64;
pub const LINK: usize = KEY + 8 + 8 + 2 * SIGNATURE;
pub const MAX_LINKS: usize = 16;
/// `AddUser`'s `blockchainName`, `solanaKey` and `blockchainKey`, which never change and mean nothing here.
pub const OPTIONAL_TEXTS: usize = 3;

pub type Key = [u8; KEY];
pub type Signature = [u8; SIGNATURE];

/// The fields of a record that an update depends on, and where they are.
pub struct Record<'a> {
    pub key: &'a Key,
    pub version: u64,
    pub deleted: bool,
    pub links: &'a [[u8; LINK]],
    pub key_at: usize,
    pub links_at: usize,
}

impl<'a> Record<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, Refusal> {
        let mut rest = Reader(data);
        require(*rest.array()? == FORMAT, Refusal::Malformed)?;
        rest.text()?;
        let key_at = data.len() - rest.0.len();
        let key = rest.array()?;
        let version = u64::from_le_bytes(*rest.array()?);
        let deleted = rest.byte()? != 0;
        rest.texts(OPTIONAL_TEXTS)?;
        let count = usize::from(rest.byte()?);
        let links_at = data.len() - rest.0.len();
        let (links, _) = rest.take(count * LINK)?.as_chunks();
        Ok(Self { key, version, deleted, links, key_at, links_at })
    }
}

/// The size of a record whose login and optional texts take `texts` bytes.
pub fn size(texts: usize, links: u8, servers: &[u8]) -> usize {
    FORMAT.len() + 1 + texts + KEY + 8 + 1 + 1 + usize::from(links) * LINK + 2 + servers.len()
}

/// Writes a new record up to its optional texts.
pub fn write_start(out: &mut Writer, login: &[u8], key: &Key) {
    out.put(&FORMAT);
    out.put(&[login.len() as u8]);
    out.put(login);
    write_state(out, key, 0, false);
}

pub fn write_state(out: &mut Writer, key: &Key, version: u64, deleted: bool) {
    out.put(key);
    out.put(&version.to_le_bytes());
    out.put(&[deleted.into()]);
}

pub fn write_servers(out: &mut Writer, servers: &[u8]) {
    out.put(&(servers.len() as u16).to_le_bytes());
    out.put(servers);
}

/// A previous key, which both it and the next key have signed for.
pub struct Link {
    pub key: Key,
    pub until_ms: u64,
    /// When it stopped being the record's key, or 0 if it never was that.
    pub replaced_ms: u64,
    pub by_next_key: Signature,
    pub by_this_key: Signature,
}

impl Link {
    pub fn parse(stored: &[u8; LINK]) -> Self {
        Self {
            key: field(stored, 0),
            until_ms: u64::from_le_bytes(field(stored, KEY)),
            replaced_ms: u64::from_le_bytes(field(stored, KEY + 8)),
            by_next_key: field(stored, KEY + 16),
            by_this_key: field(stored, KEY + 16 + SIGNATURE),
        }
    }

    pub fn write(&self, out: &mut Writer) {
        out.put(&self.key);
        out.put(&self.until_ms.to_le_bytes());
        out.put(&self.replaced_ms.to_le_bytes());
        out.put(&self.by_next_key);
        out.put(&self.by_this_key);
    }
}

fn field<const N: usize>(stored: &[u8; LINK], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&stored[at..at + N]);
    field
}

/// Previous keys that have been checked, each leading to the one before it.
pub struct Draft<'a> {
    newest_key: &'a Key,
    pub links: &'a [[u8; LINK]],
}

impl<'a> Draft<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, Refusal> {
        let (newest_key, links) = data.split_first_chunk().ok_or(Refusal::BadDraft)?;
        Ok(Self { newest_key, links: links.as_chunks().0 })
    }

    /// Returns the links, if there are just that many and they end at `key`.
    pub fn leading_to(&self, key: &Key, count: usize) -> Result<&'a [[u8; LINK]], Refusal> {
        require(self.newest_key == key && self.links.len() == count, Refusal::BadDraft)?;
        Ok(self.links)
    }
}
