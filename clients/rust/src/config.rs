//! A client's file, and the connections that it describes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use x509_parser::prelude::{ASN1Time, GeneralName, Pem, X509Certificate};

use crate::{Error, Result};

const FILE_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub cluster: Option<String>,
    pub voters: BTreeMap<String, String>,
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
        let mut config: Config = toml::from_str(&read(&path)?).map_err(|error| {
            // Only its message: the line that it would quote could be part of a key.
            invalid(&path, format!("not a client's file: {}", error.message()))
        })?;
        if config.voters.is_empty() {
            return Err(invalid(&path, "it lists no voter under [voters]"));
        }
        if !config.cluster.as_deref().is_none_or(is_label) {
            return Err(invalid(&path, "`cluster` is not a cluster's name"));
        }
        let tls = &mut config.tls;
        for file in [&mut tls.authority, &mut tls.certificate, &mut tls.key] {
            *file = path.parent().unwrap_or(&path).join(&file);
        }
        for (voter, address) in &config.voters {
            config.endpoint(voter, address)?;
        }
        Ok(config)
    }

    /// Reads the certificates afresh, so that a new lane picks up a rotation.
    pub fn endpoint(&self, voter: &str, address: &str) -> Result<Endpoint> {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port_u16().is_some_and(|port| port > 0))
            .ok_or_else(|| {
                let advice = "write HOST:PORT or [IPV6]:PORT";
                Error::Invalid(format!("{address:?} is not an address; {advice}"))
            })?;

        let files = &self.tls;
        let (trusted, own) = (read(&files.authority)?, read(&files.certificate)?);
        with_certificate(&files.authority, &trusted, |_| ())?;
        let (expiry, cluster) = with_certificate(&files.certificate, &own, |certificate| {
            (certificate.validity().not_after, cluster_of(certificate))
        })?;
        if expiry < ASN1Time::now() {
            let path = files.certificate.display();
            return Err(Error::PermissionDenied(format!("{path} has expired")));
        }
        let host = endpoint.uri().host().unwrap_or_default();
        let name = match cluster {
            Some(cluster) if !files.check_host => format!("{voter}.{cluster}.fencepost"),
            _ => host.trim_matches(['[', ']']).to_owned(),
        };
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(trusted))
            .identity(Identity::from_pem(own, read(&files.key)?))
            .domain_name(name);
        endpoint.tls_config(tls).map_err(|error| {
            let (key, own) = (files.key.display(), files.certificate.display());
            let cause = root_cause(&error);
            Error::Invalid(format!("cannot call {voter:?} with {key} and {own}: {cause}"))
        })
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
