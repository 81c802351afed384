//! Reads what users have signed out of the Ed25519 program's instruction, which comes right before ours.
//! A transaction fails unless every signature in such an instruction holds.

use base64ct::{Base64, Encoding};
use pinocchio::Address;
use pinocchio::sysvars::instructions::IntrospectedInstruction;

use crate::bytes::{Reader, decimal};
use crate::record::{KEY, Key, Link, Signature};
use crate::rules::{Login, Refusal, require};

/// Ed25519SigVerify111111111111111111111111111
const ED25519_PROGRAM: Address = Address::new_from_array([
    3, 125, 70, 214, 124, 147, 251, 190, 18, 249, 66, 143, 131, 141, 64, 255, 5, 112, 116, 73, 39, 244, 138, 100, 252,
    202, 112, 68, 128, 0, 0, 0,
]);

/// `UPDATE_USER:{login}:{version}:{key}:{servers}:{deleted}`, and the key that signed it.
pub struct Update<'a> {
    pub signer: &'a Key,
    pub version: u64,
    pub key: Key,
    pub servers: &'a [u8],
    pub deleted: bool,
}

pub fn update<'a>(verifier: &'a IntrospectedInstruction, login: &Login) -> Result<Update<'a>, Refusal> {
    let Signed { key: signer, mut text, .. } = signed(verifier, 0)?;
    require(text.word() == Ok(b"UPDATE_USER"), Refusal::BadSignature)?;
    require(text.word()?.eq_ignore_ascii_case(login.spelled), Refusal::BadSignature)?;
    let version = decimal(text.word()?)?;
    let key = base64_key(text.word()?)?;
    let [servers @ .., b':', deleted @ (b'0' | b'1')] = text.0 else {
        return Err(Refusal::Malformed);
    };
    Ok(Update { signer, version, key, servers, deleted: *deleted == b'1' })
}

/// Returns a previous key and the next one, from these two texts. Contacts will spell them again to check the
/// signatures, so each field has one spelling.
///
/// ```text
/// PREVIOUS_KEY:{login}:{the previous key}:{untilMs}   signed by the next key
/// NEXT_KEY:{login}:{the next key}                     signed by the previous key
/// ```
pub fn link(verifier: &IntrospectedInstruction, login: &Login) -> Result<(Link, Key), Refusal> {
    let (mut next, mut previous) = (signed(verifier, 0)?, signed(verifier, 1)?);
    require(next.text.word() == Ok(b"PREVIOUS_KEY") && next.text.word()? == login.lower(), Refusal::BadSignature)?;
    require(base64_key(next.text.word()?)? == *previous.key, Refusal::BadSignature)?;
    require(previous.text.word() == Ok(b"NEXT_KEY") && previous.text.word()? == login.lower(), Refusal::BadSignature)?;
    require(base64_key(previous.text.0)? == *next.key, Refusal::BadSignature)?;
    let link = Link {
        key: *previous.key,
        until_ms: decimal(next.text.0)?,
        replaced_ms: 0,
        by_next_key: *next.signature,
        by_this_key: *previous.signature,
    };
    Ok((link, *next.key))
}

/// The decoder takes only padded base64 whose spare bits are zero.
fn base64_key(text: &[u8]) -> Result<Key, Refusal> {
    let mut key = [0; KEY];
    let length = Base64::decode(text, &mut key).map_err(|_| Refusal::BadKey)?.len();
    require(length == KEY, Refusal::BadKey)?;
    Ok(key)
}

struct Signed<'a> {
    key: &'a Key,
    signature: &'a Signature,
    text: Reader<'a>,
}

/// Returns one of the signatures that the Ed25519 program has checked. Its data is `u8 count | u8 padding`, and
/// then for each signature seven `u16` that say where the parts are.
fn signed<'a>(verifier: &'a IntrospectedInstruction, index: u8) -> Result<Signed<'a>, Refusal> {
    const THIS_INSTRUCTION: usize = u16::MAX as usize;
    require(*verifier.get_program_id() == ED25519_PROGRAM, Refusal::BadSignature)?;
    let data = verifier.get_instruction_data();
    // An entry past the count has not been checked.
    require(data.first().is_some_and(|&count| index < count), Refusal::BadSignature)?;
    let from = |offset: usize| data.get(offset..).map(Reader).ok_or(Refusal::BadSignature);

    let mut entry = from(2 + 14 * usize::from(index))?;
    let mut fields = [0; 7];
    for field in &mut fields {
        *field = usize::from(u16::from_le_bytes(*entry.array()?));
    }
    let [signature_at, signature_in, key_at, key_in, text_at, text_size, text_in] = fields;
    // With a part in another instruction, the bytes that were checked would not be the ones that are read here.
    require([signature_in, key_in, text_in].iter().all(|&i| i == THIS_INSTRUCTION), Refusal::BadSignature)?;
    Ok(Signed {
        key: from(key_at)?.array()?,
        signature: from(signature_at)?.array()?,
        text: Reader(from(text_at)?.take(text_size)?),
    })
}
