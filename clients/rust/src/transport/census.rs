//! Which cluster is ours. One CA may serve several, and an address may pass from one to another.

use std::collections::{BTreeMap, BTreeSet};

use crate::proto::Notice;
use crate::{Error, Result};

pub struct Census {
    /// Named by the file or the certificate, or else settled here, for good.
    cluster: Option<String>,
    /// Those in the client's file.
    addresses: BTreeSet<String>,
    /// By address: the cluster that answered, and the addresses that it lists.
    answers: BTreeMap<String, (String, Vec<String>)>,
    /// Where no voter answered.
    silent: BTreeSet<String>,
}

impl Census {
    pub fn new(cluster: Option<String>, addresses: BTreeSet<String>) -> Census {
        Census { cluster, addresses, answers: BTreeMap::new(), silent: BTreeSet::new() }
    }

    /// Whether so many are most of the file's addresses.
    pub fn is_most(&self, addresses: usize) -> bool {
        2 * addresses > self.addresses.len()
    }

    pub fn note_silence(&mut self, address: &str) {
        if self.cluster.is_none() && !self.answers.contains_key(address) {
            self.silent.insert(address.into());
        }
    }

    /// Fails unless the voter that answered at this address is of our cluster.
    pub fn admit(&mut self, address: &str, cluster: &str, notice: &Notice) -> Result<()> {
        if self.cluster.is_none() {
            let listed = notice.voters.values().cloned().collect();
            self.silent.remove(address);
            self.answers.insert(address.into(), (cluster.into(), listed));
            self.cluster = self.cluster_with_most();
        }
        match &self.cluster {
            Some(ours) if ours == cluster => Ok(()),
            Some(ours) => {
                Err(Error::Invalid(format!("it is of the cluster '{cluster}', not '{ours}'")))
            }
            None => Err(Error::Unavailable(format!(
                "it is of the cluster '{cluster}', which may not be the one you mean; \
                 put `cluster = \"NAME\"` at the top of the client's file"
            ))),
        }
    }

    /// A cluster has the addresses where its voters answer, and those it lists where none did.
    fn cluster_with_most(&self) -> Option<String> {
        let mut shares = BTreeMap::<&String, BTreeSet<&String>>::new();
        for (address, (cluster, listed)) in &self.answers {
            let share = shares.entry(cluster).or_default();
            share.insert(address);
            share.extend(listed.iter().filter(|listed| self.silent.contains(*listed)));
        }
        let mut with_most = shares.into_iter().filter(|(_, share)| self.is_most(share.len()));
        match (with_most.next(), with_most.next()) {
            (Some((cluster, _)), None) => Some(cluster.clone()),
            _ => None,
        }
    }
}
