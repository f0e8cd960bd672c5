//! Makes one tool call over Streamable HTTP with the official Rust SDK, and prints the result as JSON.
//!
//! `BEARER=TOKEN sint-interop-rmcp URL REVISION TOOL ARGUMENTS-JSON`

use std::{env, error::Error};

use rmcp::{
    ClientLifecycleMode, ClientServiceExt,
    model::{CallToolRequestParams, ClientConfig, ProtocolVersion},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = env::args().skip(1).collect();
    let [url, revision, tool, arguments] = words.try_into().map_err(|_| "expected URL REVISION TOOL ARGUMENTS-JSON")?;
    let revision: ProtocolVersion = serde_json::from_value(revision.into())?;
    let lifecycle = if revision == ProtocolVersion::NO_INITIALIZE {
        ClientLifecycleMode::Discover { preferred_versions: vec![revision.clone()] }
    } else {
        ClientLifecycleMode::Initialize
    };

    let config = StreamableHttpClientTransportConfig::with_uri(url).auth_header(env::var("BEARER")?);
    let transport = StreamableHttpClientTransport::from_config(config);
    let client =
        ClientConfig::default().with_protocol_version(revision).serve_with_lifecycle(transport, lifecycle).await?;
    let call = CallToolRequestParams::new(tool).with_arguments(serde_json::from_str(&arguments)?);
    println!("{}", serde_json::to_string(&client.call_tool(call).await?)?);
    client.cancel().await?;
    Ok(())
}
