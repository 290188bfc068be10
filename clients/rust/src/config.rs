//! A client's file, and the connections that it describes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use x509_parser::prelude::{ASN1Time, GeneralName, Pem, Validity, X509Certificate};

use crate::{Error, Result};

const FILE_BYTES: usize = 1 << 20;

pub struct Config {
    /// As the file or the certificate names it.
    pub cluster: Option<String>,
    pub voters: BTreeMap<String, String>,
    tls: TlsFiles,
    key_pair: Mutex<Arc<KeyPair>>,
    /// Named by a certificate in fencepost's own form, and then checked in each handshake.
    certified_cluster: Option<String>,
}

pub struct KeyPair {
    chain: String,
    key: String,
    validity: Validity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    cluster: Option<String>,
    voters: BTreeMap<String, String>,
    tls: TlsFiles,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsFiles {
    authority: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
    #[serde(default)]
    check_host: bool,
}

impl Config {
    pub fn load(path: &Path) -> Result<Config> {
        let path = std::path::absolute(path).map_err(|error| invalid(path, error))?;
        let Settings { cluster, voters, mut tls } =
            toml::from_str(&read(&path)?).map_err(|error| {
                // Only its message: the line that it would quote could be part of a key.
                invalid(&path, format!("not a client's file: {}", error.message()))
            })?;
        if voters.is_empty() {
            return Err(invalid(&path, "it lists no voter under [voters]"));
        }
        if !cluster.as_deref().is_none_or(is_label) {
            return Err(invalid(&path, "`cluster` is not a cluster's name"));
        }
        for file in [&mut tls.authority, &mut tls.certificate, &mut tls.key] {
            *file = path.parent().unwrap_or(&path).join(&file);
        }
        let key_pair = tls.key_pair(read(&tls.certificate)?, read(&tls.key)?)?;
        let certified_cluster = with_certificate(&tls.certificate, &key_pair.chain, cluster_of)?
            .filter(|_| !tls.check_host);
        if let (Some(filed), Some(certified)) = (&cluster, &certified_cluster)
            && filed != certified
        {
            let own = tls.certificate.display();
            let problem =
                format!("it is for the cluster '{filed}', but {own} is for '{certified}'");
            return Err(invalid(&path, problem));
        }
        let (cluster, key_pair) = (cluster.or(certified_cluster.clone()), Arc::new(key_pair));
        let config =
            Config { cluster, voters, tls, key_pair: key_pair.clone().into(), certified_cluster };
        for (voter, address) in &config.voters {
            config.endpoint(voter, address, &key_pair)?;
        }
        Ok(config)
    }

    /// Whether a handshake shows that the voter is of our cluster.
    pub fn certifies_cluster(&self) -> bool {
        self.certified_cluster.is_some()
    }

    /// The one on the disk if it is whole and good now, and otherwise the last that was.
    pub fn newest_key_pair(&self) -> Arc<KeyPair> {
        let mut in_use = self.key_pair.lock();
        if let (Ok(chain), Ok(key)) = (read(&self.tls.certificate), read(&self.tls.key))
            && (&chain, &key) != (&in_use.chain, &in_use.key)
            && let Ok(next) = self.tls.key_pair(chain, key)
            && next.validity.is_valid()
        {
            *in_use = Arc::new(next);
        }
        in_use.clone()
    }

    /// Reads the authorities afresh, so that a new lane picks up a rotation.
    pub fn endpoint(&self, voter: &str, address: &str, own: &KeyPair) -> Result<Endpoint> {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port_u16().is_some_and(|port| port > 0))
            .ok_or_else(|| {
                let advice = "write HOST:PORT or [IPV6]:PORT";
                Error::Invalid(format!("{address:?} is not an address; {advice}"))
            })?;

        let trusted = read(&self.tls.authority)?;
        with_certificate(&self.tls.authority, &trusted, |_| ())?;
        if own.validity.not_after < ASN1Time::now() {
            let path = self.tls.certificate.display();
            return Err(Error::PermissionDenied(format!("{path} has expired")));
        }
        let name = match &self.certified_cluster {
            Some(cluster) => format!("{voter}.{cluster}.fencepost"),
            None => endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        };
        let tls = own.tls().ca_certificate(Certificate::from_pem(trusted)).domain_name(name);
        endpoint.tls_config(tls).map_err(|error| {
            Error::Invalid(format!("cannot call {voter:?}: {}", root_cause(&error)))
        })
    }
}

impl TlsFiles {
    fn key_pair(&self, chain: String, key: String) -> Result<KeyPair> {
        let validity = with_certificate(&self.certificate, &chain, |own| own.validity().clone())?;
        let pair = KeyPair { chain, key, validity };
        // Nothing is dialled. It is tonic's only way to check that a key is the certificate's.
        Endpoint::from_static("https://localhost").tls_config(pair.tls()).map_err(|error| {
            let (key, own) = (self.key.display(), self.certificate.display());
            Error::Invalid(format!("cannot use {key} with {own}: {}", root_cause(&error)))
        })?;
        Ok(pair)
    }
}

impl KeyPair {
    fn tls(&self) -> ClientTlsConfig {
        ClientTlsConfig::new().identity(Identity::from_pem(&self.chain, &self.key))
    }
}

/// The words of the innermost error. Those around it say no more than "transport error".
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The cluster that a certificate in fencepost's own form names.
fn cluster_of(certificate: &X509Certificate) -> Option<String> {
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    let mut uris = names.iter().filter_map(|name| match name {
        GeneralName::URI(uri) => Some(uri),
        _ => None,
    });
    let (Some(uri), None) = (uris.next(), uris.next()) else {
        return None;
    };
    let parts: Vec<&str> = uri.strip_prefix("spiffe://")?.split('/').collect();
    match parts[..] {
        [cluster, "client" | "reader" | "reconciler", _, _] | [cluster, "admin", _] => {
            parts.iter().all(|part| is_label(part)).then(|| cluster.into())
        }
        _ => None,
    }
}

fn is_label(text: &str) -> bool {
    let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    (1..64).contains(&text.len()) && text.chars().all(is_plain) && !text.starts_with(['-', '_'])
}

/// Looks at the first certificate in a PEM file.
fn with_certificate<T>(path: &Path, text: &str, look: impl Fn(&X509Certificate) -> T) -> Result<T> {
    Pem::iter_from_buffer(text.as_bytes())
        .map_while(Result::ok)
        .find_map(|block| block.parse_x509().ok().map(|found| look(&found)))
        .ok_or_else(|| invalid(path, "it holds no PEM certificate"))
}

/// A huge file, given by mistake, is not read to its end.
fn read(path: &Path) -> Result<String> {
    let mut data = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES as u64 + 1).read_to_end(&mut data))
        .map_err(|error| invalid(path, error))?;
    if data.len() > FILE_BYTES {
        return Err(invalid(path, "over 1 MiB, the most for settings or PEM"));
    }
    let text = String::from_utf8(data).map_err(|_| invalid(path, "not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn invalid(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{}: {problem}", path.display()))
}
