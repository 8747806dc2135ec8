//! Bounds the text that a small shader can turn into.
//!
//! Includes, macros and the rewrite all copy tokens, and they run in the caller's process, where exhausted memory would
//! end the batch.

use super::token::Token;
use crate::{Error, limits};

/// A longer token counts as several.
const TOKEN_BYTES: usize = 16;

/// The tokens that all the units of one stage have read, gathered and made.
#[derive(Default)]
pub(super) struct Allowance {
    spent: usize,
}

impl Allowance {
    pub(super) fn cost(text: &str) -> usize {
        1 + text.len() / TOKEN_BYTES
    }

    /// Once it has failed, it always does.
    pub(super) fn spend(&mut self, tokens: usize) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(tokens);
        if self.spent > limits::TOKENS {
            return Err(Error::limit("tokens, with those from includes and macros", limits::TOKENS));
        }
        Ok(())
    }

    pub(super) fn spend_on(&mut self, tokens: &[Token<'_>]) -> Result<(), Error> {
        self.spend(tokens.iter().map(|token| Allowance::cost(token.text)).sum())
    }
}
