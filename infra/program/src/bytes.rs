//! Reads and writes fields, front to back.

use crate::rules::{Refusal, require};

/// What is still to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Refusal> {
        let (field, rest) = self.0.split_at_checked(count).ok_or(Refusal::Malformed)?;
        self.0 = rest;
        Ok(field)
    }

    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Refusal> {
        self.take(N)?.try_into().map_err(|_| Refusal::Malformed)
    }

    pub fn byte(&mut self) -> Result<u8, Refusal> {
        Ok(self.array::<1>()?[0])
    }

    /// Reads `u8 len, text`.
    pub fn text(&mut self) -> Result<&'a [u8], Refusal> {
        let length = self.byte()?;
        self.take(length.into())
    }

    /// Returns several texts as they are stored, with their lengths.
    pub fn texts(&mut self, count: usize) -> Result<&'a [u8], Refusal> {
        let start = self.0;
        for _ in 0..count {
            self.text()?;
        }
        Ok(&start[..start.len() - self.0.len()])
    }

    /// Reads up to the next colon, and skips that.
    pub fn word(&mut self) -> Result<&'a [u8], Refusal> {
        let length = self.0.iter().position(|&c| c == b':').ok_or(Refusal::Malformed)?;
        Ok(&self.take(length + 1)?[..length])
    }
}

/// Reads a number in its one decimal spelling. With at most 18 digits it also fits a server's `int64`.
pub fn decimal(text: &[u8]) -> Result<u64, Refusal> {
    let is_shortest = text == b"0" || text.first().is_some_and(|&c| c != b'0');
    require(is_shortest && text.len() <= 18 && text.iter().all(u8::is_ascii_digit), Refusal::Malformed)?;
    // It cannot wrap, and the linker has no checked multiplication.
    Ok(text.iter().fold(0, |n: u64, c| n.wrapping_mul(10) + u64::from(c - b'0')))
}

/// The room that is left. Writing past it aborts the transaction.
pub struct Writer<'a>(pub &'a mut [u8]);

impl Writer<'_> {
    pub fn put(&mut self, field: &[u8]) {
        let (room, rest) = core::mem::take(&mut self.0).split_at_mut(field.len());
        room.copy_from_slice(field);
        self.0 = rest;
    }
}
