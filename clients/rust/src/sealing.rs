//! Payloads that voters cannot read: AES-256-GCM-SIV, bound to the tenant and the key.

use std::collections::HashMap;

use aes_gcm_siv::aead::{Aead, Payload};
use aes_gcm_siv::{Aes256GcmSiv, KeyInit};

use crate::{Error, Result};

const MARK: &[u8] = b"fp\x01";
const NONCE_BYTES: usize = 12;

/// Seals with its active key, and opens with any. To rotate, add a key and make it active.
#[derive(Clone)]
pub struct Keyring {
    /// By the header that each key's payloads start with.
    ciphers: HashMap<Vec<u8>, Aes256GcmSiv>,
    active_header: Vec<u8>,
    active_cipher: Aes256GcmSiv,
}

impl Keyring {
    /// Takes each key with its ID, which is 1 to 255 bytes, and the ID of the one to seal with.
    pub fn new<'a>(
        keys: impl IntoIterator<Item = (&'a str, [u8; 32])>,
        active: &str,
    ) -> Result<Keyring> {
        let mut ciphers = HashMap::new();
        for (id, key) in keys {
            if ciphers.insert(header(id)?, Aes256GcmSiv::new(&key.into())).is_some() {
                return Err(Error::Invalid("two keys of the keyring have one ID".into()));
            }
        }
        let active_header = header(active)?;
        let Some(active_cipher) = ciphers.get(&active_header).cloned() else {
            return Err(Error::Invalid("the active key's ID is not in the keyring".into()));
        };
        Ok(Keyring { ciphers, active_header, active_cipher })
    }

    /// Encrypts a payload with the active key, so that it opens only for this tenant and key.
    pub fn seal(&self, tenant: &str, key: &str, payload: &[u8]) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let (msg, aad) = (&[&[0], payload].concat(), &bound_to(&self.active_header, tenant, key));
        let sealed = self.active_cipher.encrypt(&nonce.into(), Payload { msg, aad });
        let sealed = sealed.map_err(|_| Error::Invalid("the payload is too long".into()))?;
        Ok([&self.active_header[..], &nonce, &sealed].concat())
    }

    /// Decrypts what `seal` made, here or in Python.
    pub fn open(&self, tenant: &str, key: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let (header, nonce, msg) = split(sealed).ok_or(Error::BrokenSeal("is not sealed"))?;
        let Some(cipher) = self.ciphers.get(header) else {
            return Err(Error::BrokenSeal("is sealed with a key that is not in the keyring"));
        };
        let aad = &bound_to(header, tenant, key);
        match cipher.decrypt(&nonce.into(), Payload { msg, aad }).as_deref() {
            Ok([_, payload @ ..]) => Ok(payload.into()),
            _ => Err(Error::BrokenSeal("was changed, or sealed for another key or tenant")),
        }
    }
}

impl std::fmt::Debug for Keyring {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Keyring of {} keys", self.ciphers.len())
    }
}

fn header(id: &str) -> Result<Vec<u8>> {
    match u8::try_from(id.len()) {
        Ok(length @ 1..) => Ok([MARK, &[length], id.as_bytes()].concat()),
        _ => Err(Error::Invalid("a key ID is 1 to 255 bytes of text".into())),
    }
}

/// Into its header, nonce and ciphertext.
fn split(sealed: &[u8]) -> Option<(&[u8], [u8; NONCE_BYTES], &[u8])> {
    let id_length = usize::from(*sealed.strip_prefix(MARK)?.first()?);
    let (header, rest) = sealed.split_at_checked(MARK.len() + 1 + id_length)?;
    let (nonce, ciphertext) = rest.split_first_chunk()?;
    Some((header, *nonce, ciphertext))
}

fn bound_to(header: &[u8], tenant: &str, key: &str) -> Vec<u8> {
    [header, tenant.as_bytes(), b"/", key.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the protocol page.
    const SEALED: &str =
        "667001026b31a0a1a2a3a4a5a6a7a8a9aaab4a8a86d35965f55b70ddf811c17bcdb3989c358f1ec907c878";

    fn keyring() -> Keyring {
        Keyring::new([("k1", std::array::from_fn(|at| at as u8))], "k1").unwrap()
    }

    #[test]
    fn a_keyring_needs_distinct_ids_and_its_active_key() {
        let key = ("k1", [0; 32]);
        assert!(matches!(Keyring::new([key], "k2"), Err(Error::Invalid(_))));
        assert!(matches!(Keyring::new([key, key], "k1"), Err(Error::Invalid(_))));
    }

    #[test]
    fn the_vector_opens_only_for_its_tenant_and_key() {
        let sealed = hex::decode(SEALED).unwrap();
        assert_eq!(keyring().open("default", "ue/1", &sealed).unwrap(), b"attached");
        assert!(keyring().open("other", "ue/1", &sealed).is_err());
        assert!(keyring().open("default", "ue/2", &sealed).is_err());
    }

    #[test]
    fn a_payload_that_is_cut_short_or_changed_anywhere_is_broken() {
        let sealed = hex::decode(SEALED).unwrap();
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 0xff;
            for broken in [&changed[..], &sealed[..at]] {
                let opened = keyring().open("default", "ue/1", broken);
                assert!(matches!(opened, Err(Error::BrokenSeal(_))));
            }
        }
    }
}
