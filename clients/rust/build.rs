//! Generates the stubs. protox is a protobuf compiler in Rust, so nobody needs `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let services = ["admin", "facts", "lanes", "sessions"];
    let files = services.map(|name| format!("fencepost_proto/{name}.proto"));
    tonic_prost_build::configure()
        .build_server(false)
        .build_transport(false)
        .bytes(".")
        .extern_path(".fencepost.Guard", "crate::Guard")
        .compile_fds(protox::compile(&files, ["proto"])?)?;
    for entry in std::fs::read_dir("proto/fencepost_proto")? {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "proto") {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    Ok(())
}
