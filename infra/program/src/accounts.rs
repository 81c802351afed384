//! The accounts of an instruction, and all that moves lamports.

use pinocchio::cpi::{Seed, Signer};
use pinocchio::sysvars::{Sysvar, rent::Rent};
use pinocchio::{AccountView, Address, ProgramResult, Resize, error::ProgramError};
use pinocchio_system::{create_account_with_minimum_balance_signed, instructions::Transfer};

use crate::rules::{Login, Refusal, require};

const USER_SEED: &[u8] = b"login=";
const DRAFT_SEED: &[u8] = b"draft=";

/// An instruction's accounts, in their order. The system program follows them.
pub struct Call<'a> {
    /// It signs, and pays the rent. That gives it no right but to its own drafts.
    payer: &'a mut AccountView,
    /// The user's record, at the seeds `"login="` and the login in lower case.
    pub user: &'a mut AccountView,
    /// This payer's draft for this user, at the seeds `"draft="`, the payer's address and the record's.
    pub draft: &'a mut AccountView,
    /// The instructions sysvar. Its address is checked where it is read.
    pub instructions: &'a AccountView,

    pub program: &'a Address,
    pub login: &'a Login<'a>,
    user_bump: u8,
    draft_bump: u8,
}

impl<'a> Call<'a> {
    /// Checks both derived addresses. Only this program can put data there, so an account that has any is its own.
    pub fn new(program: &'a Address, accounts: &'a mut [AccountView], login: &'a Login) -> Result<Self, ProgramError> {
        let [payer, user, draft, instructions, _system] = accounts else {
            return Err(ProgramError::NotEnoughAccountKeys);
        };
        if !payer.is_signer() {
            return Err(ProgramError::MissingRequiredSignature);
        }
        let (address, user_bump) = Address::find_program_address(&user_seeds(login), program);
        require(*user.address() == address, Refusal::WrongAccount)?;
        let (address, draft_bump) = Address::find_program_address(&draft_seeds(payer, user), program);
        require(*draft.address() == address, Refusal::WrongAccount)?;
        Ok(Self { payer, user, draft, instructions, program, login, user_bump, draft_bump })
    }

    /// Works also if somebody has paid into the address first.
    pub fn create_user(&mut self, size: usize) -> ProgramResult {
        let ([a, b, c], bump) = (user_seeds(self.login), [self.user_bump]);
        let seeds = [a, b, c, &bump].map(Seed::from);
        let signers = [Signer::from(&seeds)];
        create_account_with_minimum_balance_signed(self.user, size, self.program, self.payer, None, &signers)
    }

    pub fn resize_user(&mut self, size: usize) -> ProgramResult {
        resize(self.user, size, self.payer)
    }

    /// Creates the draft if there is none.
    pub fn resize_draft(&mut self, size: usize) -> ProgramResult {
        if self.draft.owned_by(self.program) {
            return resize(self.draft, size, self.payer);
        }
        let ([a, b, c], bump) = (draft_seeds(self.payer, self.user), [self.draft_bump]);
        let seeds = [a, b, c, &bump].map(Seed::from);
        let signers = [Signer::from(&seeds)];
        create_account_with_minimum_balance_signed(self.draft, size, self.program, self.payer, None, &signers)
    }

    /// Gives the draft's rent back to the payer, if any of its links were taken.
    pub fn close_draft(&mut self, links_taken: usize) -> ProgramResult {
        if links_taken == 0 {
            return Ok(());
        }
        self.payer.set_lamports(self.payer.lamports() + self.draft.lamports());
        self.draft.set_lamports(0);
        self.draft.close()
    }
}

/// A seed has at most 32 bytes. Seeds are hashed end to end, so cutting a login in two leaves its address the same.
fn user_seeds<'a>(login: &'a Login) -> [&'a [u8]; 3] {
    let lower = login.lower();
    let (start, rest) = lower.split_at(lower.len().min(32));
    [USER_SEED, start, rest]
}

fn draft_seeds<'a>(payer: &'a AccountView, user: &'a AccountView) -> [&'a [u8]; 3] {
    [DRAFT_SEED, payer.address().as_ref(), user.address().as_ref()]
}

/// An account that shrinks keeps its lamports, so that no payer can collect what another has paid.
fn resize(account: &mut AccountView, size: usize, payer: &AccountView) -> ProgramResult {
    let lamports = Rent::get()?.try_minimum_balance(size)?.saturating_sub(account.lamports());
    if lamports > 0 {
        Transfer { from: payer, to: account, lamports }.invoke()?;
    }
    account.resize(size)
}
