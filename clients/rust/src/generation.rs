//! A record's generation, and when it was seen.

use std::cmp::Ordering;
use std::fmt;

/// 1 when a record is created, and one more with each write. It compares as that number.
///
/// One from a [`Record`](crate::Record) or an [`Outcome`](crate::Outcome) never matches a record
/// that was created later under the same key. One that is made from a plain number may.
#[derive(Clone, Copy, Default)]
pub struct Generation {
    number: u64,
    /// 0 for a plain number.
    pub(crate) seen_revision: u64,
}

impl Generation {
    /// The plain number.
    pub fn get(self) -> u64 {
        self.number
    }

    pub(crate) fn seen_at(number: u64, revision: u64) -> Generation {
        Generation { number, seen_revision: revision }
    }
}

impl From<u64> for Generation {
    fn from(number: u64) -> Generation {
        Generation { number, seen_revision: 0 }
    }
}

impl From<Generation> for u64 {
    fn from(generation: Generation) -> u64 {
        generation.number
    }
}

impl<Other: Copy + Into<Generation>> PartialEq<Other> for Generation {
    fn eq(&self, other: &Other) -> bool {
        self.number == (*other).into().number
    }
}

impl Eq for Generation {}

impl PartialEq<Generation> for u64 {
    fn eq(&self, other: &Generation) -> bool {
        *self == other.number
    }
}

impl<Other: Copy + Into<Generation>> PartialOrd<Other> for Generation {
    fn partial_cmp(&self, other: &Other) -> Option<Ordering> {
        self.number.partial_cmp(&(*other).into().number)
    }
}

/// The sum is a plain number, since nobody has seen that generation.
impl std::ops::Add<u64> for Generation {
    type Output = u64;

    fn add(self, writes: u64) -> u64 {
        self.number + writes
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.number, out)
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.number, out)
    }
}
