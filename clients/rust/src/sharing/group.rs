//! A group as it is stored, and the plan that every member works out from that.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use crate::{Error, Record, Result};

pub const MOST_SHARDS: u32 = 65_536;
/// After the group's prefix, as is the next. A shard's key has just its number there.
pub const COUNT: &str = "count";
pub const MEMBERS: &str = "members/";
/// A tag of each shard's record: its holder's own fence, which tells apart two runs of one name.
pub const HOLDER: &str = "member";

/// All of one revision. Members are known by the fences of their own leases.
#[derive(Debug, Default)]
pub struct Group {
    pub counter: Option<Record>,
    pub members: BTreeMap<u64, Record>,
    /// Those that are held, each with its holder.
    pub shards: BTreeMap<u32, (u64, Record)>,
    /// The member that each shard is to go to, if it is to go anywhere.
    pub plan: BTreeMap<u32, u64>,
}

pub fn prefix_of(group: &str) -> Result<String> {
    if group.is_empty() || group.contains('/') {
        return Err(Error::Invalid("a group's name is not empty, and has no `/`".into()));
    }
    Ok(format!("shards/{group}/"))
}

pub fn count_in(counter: Option<&Record>) -> u32 {
    counter.and_then(|record| record.value?.try_into().ok()).unwrap_or(0).min(MOST_SHARDS)
}

impl Group {
    pub fn new(prefix: &str, records: Vec<Record>) -> Group {
        let mut group = Group::default();
        for record in records {
            let name = record.key.strip_prefix(prefix).unwrap_or_default();
            let holder = record.tags.get(HOLDER).and_then(|fence| fence.parse().ok());
            if name == COUNT {
                group.counter = Some(record);
            } else if record.ephemeral && name.starts_with(MEMBERS) {
                group.members.insert(record.fence, record);
            } else if let (true, Ok(number), Some(holder)) =
                (record.ephemeral, name.parse(), holder)
            {
                group.shards.insert(number, (holder, record));
            }
        }
        group.plan = group.work_out_plan();
        group
    }

    pub fn count(&self) -> u32 {
        count_in(self.counter.as_ref())
    }

    /// The fewest moves that balance the group. Making some of them changes none of the others.
    fn work_out_plan(&self) -> BTreeMap<u32, u64> {
        let mut held: BTreeMap<u64, Vec<u32>> =
            self.members.keys().map(|&member| (member, vec![])).collect();
        let mut loose = Vec::new(); // free, or of a member that has gone
        for number in 0..self.count() {
            let own = self.shards.get(&number).and_then(|(holder, _)| held.get_mut(holder));
            own.unwrap_or(&mut loose).push(number);
        }
        let (count, members) = (self.count() as usize, held.len().max(1));
        let (share, extra) = (count / members, count % members);
        let mut ranked: Vec<_> = held.iter().collect();
        ranked.sort_by_key(|(_, own)| own.len() <= share);
        let favoured: BTreeSet<_> = ranked.iter().take(extra).map(|(member, _)| *member).collect();
        let mut takers = Vec::new();
        for (member, own) in &held {
            let quota = share + usize::from(favoured.contains(member));
            loose.extend(own.iter().skip(quota));
            takers.extend(repeat_n(*member, quota.saturating_sub(own.len())));
        }
        loose.sort_unstable();
        loose.into_iter().zip(takers).collect()
    }
}
