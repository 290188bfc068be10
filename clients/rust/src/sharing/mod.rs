//! Sharing a group's shards among its members, which may be in Rust or in Python.

mod group;
mod member;
mod seat;
mod shard;

use sha2::{Digest, Sha256};

pub use self::member::{Member, MemberStats, WorkError};
pub use self::seat::Assignment;
pub use self::shard::Shard;
use crate::{Client, Mirror, Record, Result};

/// A key's shard. If it has a `{part}`, only the first counts, so related keys stay together.
pub fn shard_of(key: &str, shards: u32) -> u32 {
    let mut parts = key.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let hash = Sha256::digest(parts.find(|part| !part.is_empty()).unwrap_or(key));
    let number = hash.first_chunk().map_or(0, |first| u64::from_be_bytes(*first));
    number.checked_rem(shards.into()).unwrap_or_default() as u32
}

/// Who has each shard of a group. It follows the cluster, and may be a moment behind.
#[derive(Clone, Debug)]
pub struct Routes {
    mirror: Mirror,
    prefix: String,
}

/// Routes.
impl Client {
    /// Follows a group without joining it. A reader may.
    pub async fn routes(&self, group: &str) -> Result<Routes> {
        let prefix = group::prefix_of(group)?;
        Ok(Routes { mirror: self.mirror(&prefix).await?, prefix })
    }
}

impl Routes {
    /// The record of the key's shard, unless that is free. Its `owner` is the member's name, and its
    /// `payload` what that member publishes.
    pub fn owner_of(&self, key: &str) -> Result<Option<Record>> {
        let counter = self.mirror.get(&format!("{}{}", self.prefix, group::COUNT))?;
        let count = group::count_in(counter.as_ref());
        self.mirror.get(&format!("{}{}", self.prefix, shard_of(key, count)))
    }
}

#[cfg(test)]
mod tests {
    use super::shard_of;

    #[test]
    fn a_key_is_hashed_as_the_protocol_page_says() {
        for key in ["ue/1", "idle/{ue/1}/{x}", "a{}b{ue/1}", "{{ue/1}}"] {
            assert_eq!(shard_of(key, 65536), 19134);
        }
    }
}
