//! A registry of users: one account for each login, which only that user's key can change.
//!
//! Every instruction takes the accounts of [`Call`], and its data starts with `u8 kind | u8 len, login | u8 n`:
//!
//! | kind | n | what follows | signatures in the instruction before it |
//! |---|---|---|---|
//! | 0, [`register`] | previous keys in the draft | key, three short texts, servers | |
//! | 1, [`stage`] | this key's place in the draft | | `PREVIOUS_KEY` and `NEXT_KEY` |
//! | 2, [`update`] | previous keys in the draft | | `UPDATE_USER` |
//!
//! There is no administrator, and no instruction closes a user's account or takes lamports out of it.
#![no_std]

mod accounts;
mod bytes;
#[cfg(all(target_arch = "bpf", not(target_os = "solana")))]
mod memory;
mod record;
mod rules;
mod signed;

use pinocchio::sysvars::{Sysvar, clock::Clock, instructions::Instructions};
use pinocchio::{AccountView, Address, ProgramResult, error::ProgramError};

use accounts::Call;
use bytes::{Reader, Writer};
use record::{Draft, KEY, LINK, Link, MAX_LINKS, Record};
use rules::{Login, Refusal, require};

pinocchio::program_entrypoint!(process, 5);
pinocchio::no_allocator!();
pinocchio::nostd_panic_handler!();

fn process(program: &Address, accounts: &mut [AccountView], data: &[u8]) -> ProgramResult {
    let mut data = Reader(data);
    let kind = data.byte()?;
    let login = Login::new(data.text()?)?;
    let n = data.byte()?;
    require(usize::from(n) <= MAX_LINKS, Refusal::Malformed)?;
    let mut call = Call::new(program, accounts, &login)?;
    match (kind, data.0) {
        (0, fields) => register(&mut call, n, fields),
        (1, []) => stage(&mut call, n),
        (2, []) => update(&mut call, n),
        _ => Err(Refusal::Malformed.into()),
    }
}

/// Gives a free login to whoever asks first. As with `AddUser`, the key need not sign.
fn register(call: &mut Call, count: u8, fields: &[u8]) -> ProgramResult {
    let links = usize::from(count);
    let mut fields = Reader(fields);
    let key = fields.array()?;
    let optional = fields.texts(record::OPTIONAL_TEXTS)?;
    let servers = fields.0;
    rules::check_key(key)?;
    rules::check_servers(servers)?;
    require(!call.login.is_reserved() && !call.user.owned_by(call.program), Refusal::Taken)?;

    call.create_user(record::size(call.login.spelled.len() + optional.len(), count, servers))?;
    let mut data = call.user.try_borrow_mut()?;
    let mut out = Writer(&mut data);
    record::write_start(&mut out, call.login.spelled, key);
    out.put(optional);
    out.put(&[count]);
    if links > 0 {
        out.put(Draft::parse(&call.draft.try_borrow()?)?.leading_to(key, links)?.as_flattened());
    }
    record::write_servers(&mut out, servers);
    drop(data);
    call.close_draft(links)
}

/// Checks one previous key, and puts it in the payer's draft, newest first. A transaction is too small for a
/// chain of keys, so they gather there until one instruction takes them all. The user's record does not change.
fn stage(call: &mut Call, place: u8) -> ProgramResult {
    let place = usize::from(place);
    let instructions = Instructions::try_from(call.instructions)?;
    let verifier = instructions.get_instruction_relative(-1).map_err(|_| Refusal::BadSignature)?;
    let (link, next) = signed::link(&verifier, call.login)?;
    rules::check_key(&link.key)?;
    rules::check_until(link.until_ms, now_ms()?)?;
    require(place < MAX_LINKS, Refusal::Malformed)?;
    if place > 0 {
        let data = call.draft.try_borrow()?;
        let newer = Draft::parse(&data)?.links.get(place - 1);
        require(newer.is_some_and(|newer| Link::parse(newer).key == next), Refusal::BadDraft)?;
    }

    call.resize_draft(KEY + (place + 1) * LINK)?;
    let mut data = call.draft.try_borrow_mut()?;
    if place == 0 {
        Writer(&mut data).put(&next);
    }
    link.write(&mut Writer(&mut data[KEY + place * LINK..]));
    Ok(())
}

/// Makes the change that the record's present key has signed.
fn update(call: &mut Call, count: u8) -> ProgramResult {
    let links = usize::from(count);
    require(call.user.owned_by(call.program), Refusal::NoUser)?;
    let instructions = Instructions::try_from(call.instructions)?;
    let verifier = instructions.get_instruction_relative(-1).map_err(|_| Refusal::BadSignature)?;
    let change = signed::update(&verifier, call.login)?;
    let now_ms = now_ms()?;

    let data = call.user.try_borrow()?;
    let record = Record::parse(&data)?;
    rules::check_update(&record, &change, now_ms)?;
    if change.key == *record.key {
        require(links == 0, Refusal::BadDraft)?;
    } else {
        // A key changes only together with its proof, or a payer could leave that out and so alarm the user's contacts.
        require(links > 0, Refusal::BadSignature)?;
        let data = call.draft.try_borrow()?;
        let added = Draft::parse(&data)?.leading_to(&change.key, links)?;
        require(Link::parse(&added[links - 1]).key == *record.key, Refusal::BadDraft)?;
        rules::check_key_change(&record, links, now_ms)?;
    }
    let (key_at, links_at) = (record.key_at, record.links_at);
    let kept = record.links.len().min(MAX_LINKS - links);
    drop(data);

    let servers_at = links_at + (links + kept) * LINK;
    call.resize_user(servers_at + 2 + change.servers.len())?;
    let mut data = call.user.try_borrow_mut()?;
    record::write_state(&mut Writer(&mut data[key_at..]), &change.key, change.version, change.deleted);
    if links > 0 {
        data[links_at - 1] = (links + kept) as u8;
        data.copy_within(links_at..links_at + kept * LINK, links_at + links * LINK);
        let draft = call.draft.try_borrow()?;
        let mut out = Writer(&mut data[links_at..]);
        for (i, added) in Draft::parse(&draft)?.links.iter().enumerate() {
            // However many keys an update passes, it is one change: only the record's own key gets the time.
            let replaced_ms = if i == links - 1 { now_ms } else { 0 };
            Link { replaced_ms, ..Link::parse(added) }.write(&mut out);
        }
    }
    record::write_servers(&mut Writer(&mut data[servers_at..]), change.servers);
    drop(data);
    call.close_draft(links)
}

fn now_ms() -> Result<u64, ProgramError> {
    let seconds = u32::try_from(Clock::get()?.unix_timestamp).map_err(|_| ProgramError::UnsupportedSysvar)?;
    Ok(u64::from(seconds) * 1000)
}
