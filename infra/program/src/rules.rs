//! The rules that a server applies to its own records (docs/protocol.md). A test holds the two equal.

use pinocchio::error::ProgramError;
use solana_define_syscall::definitions::sol_curve_group_op;

use crate::record::{Key, Link, MAX_LINKS, Record};
use crate::signed::Update;

const MAX_LOGIN: usize = 60;
const MAX_SERVERS: usize = 8;
/// Every update repeats the list, so it must fit in a transaction beside the longest login.
const MAX_SERVER_BYTES: usize = 512;

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
const KEY_CHANGES_IN_A_DAY: usize = 3;

/// These would pass for a server's staff.
const RESERVED: &[u8] = b"abuse admin administrator moderator operator postmaster root security shinedm support system";

/// The program's error codes. They start above those of the system program and of the Ed25519 program.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    Malformed = 100,
    WrongAccount = 101,
    BadLogin = 102,
    BadKey = 103,
    BadServers = 104,
    Taken = 105,
    NoUser = 106,
    OldVersion = 107,
    BadSignature = 108,
    Deleted = 109,
    TimeInFuture = 110,
    KeyChangedTooOften = 111,
    BadDraft = 112,
}

impl From<Refusal> for ProgramError {
    fn from(refusal: Refusal) -> Self {
        ProgramError::Custom(refusal as u32)
    }
}

pub fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A valid login.
pub struct Login<'a> {
    pub spelled: &'a [u8],
    lower: [u8; MAX_LOGIN],
}

impl<'a> Login<'a> {
    pub fn new(spelled: &'a [u8]) -> Result<Self, Refusal> {
        let allowed = |c: &u8| c.is_ascii_alphanumeric() || matches!(c, b'_' | b'.' | b'-');
        require((1..=MAX_LOGIN).contains(&spelled.len()) && spelled.iter().all(allowed), Refusal::BadLogin)?;
        let mut lower = [0; MAX_LOGIN];
        lower[..spelled.len()].copy_from_slice(spelled);
        lower.make_ascii_lowercase();
        Ok(Self { spelled, lower })
    }

    pub fn lower(&self) -> &[u8] {
        &self.lower[..self.spelled.len()]
    }

    pub fn is_reserved(&self) -> bool {
        words(RESERVED).any(|reserved| reserved == self.lower())
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&c| c == b' ').filter(|word| !word.is_empty())
}

/// Refuses what is not a point on the curve, and a point of small order, for which anyone can sign.
pub fn check_key(key: &Key) -> Result<(), Refusal> {
    const EDWARDS: u64 = 0;
    const ADD: u64 = 0;
    let mut point = *key;
    for _ in 0..3 {
        let half = point;
        // SAFETY: each pointer is to 32 bytes, which is the size of a point.
        let failure = unsafe { sol_curve_group_op(EDWARDS, ADD, half.as_ptr(), half.as_ptr(), point.as_mut_ptr()) };
        require(failure == 0, Refusal::BadKey)?;
    }
    let is_neutral = point[0] == 1 && point[1..] == [0; 31];
    require(!is_neutral, Refusal::BadKey)
}

/// Whether each word is a server's address is left to readers, who skip one that is not.
pub fn check_servers(servers: &[u8]) -> Result<(), Refusal> {
    require(servers.len() <= MAX_SERVER_BYTES && words(servers).count() <= MAX_SERVERS, Refusal::BadServers)
}

pub fn check_until(until_ms: u64, now_ms: u64) -> Result<(), Refusal> {
    require(until_ms <= now_ms + 10 * MINUTE_MS, Refusal::TimeInFuture)
}

pub fn check_update(record: &Record, update: &Update, now_ms: u64) -> Result<(), Refusal> {
    require(update.version > record.version, Refusal::OldVersion)?;
    require(update.signer == record.key, Refusal::BadSignature)?;
    require(!record.deleted, Refusal::Deleted)?;
    check_key(&update.key)?;
    check_servers(update.servers)?;
    // Without a bound, a thief could use the versions up.
    require(update.version <= (now_ms + 5 * MINUTE_MS).max(record.version + 1), Refusal::TimeInFuture)
}

/// Keeps a thief from pushing the user's keys off the list before anyone notices.
pub fn check_key_change(record: &Record, added: usize, now_ms: u64) -> Result<(), Refusal> {
    let mut changes = 0;
    for (i, link) in record.links.iter().map(Link::parse).enumerate() {
        if link.replaced_ms == 0 {
            continue;
        }
        changes += 1;
        let age_ms = now_ms.saturating_sub(link.replaced_ms);
        require(changes != KEY_CHANGES_IN_A_DAY || age_ms >= DAY_MS, Refusal::KeyChangedTooOften)?;
        require(i + added < MAX_LINKS || age_ms >= 7 * DAY_MS, Refusal::KeyChangedTooOften)?;
    }
    Ok(())
}
