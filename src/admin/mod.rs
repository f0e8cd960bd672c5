//! The admin API. It authenticates on loopback too, and a capability token opens nothing here.

mod activity;
mod approvals;
mod assets;
mod auth;
mod control;
mod events;
mod grants;
mod health;
pub mod notices;
mod pairing;
mod problem;
mod reseal;
mod servers;
mod sign_in;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use approvals::{ApprovalView, GrantWish, Page, VoteBody};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
pub use control::{Marks, TokenView, Tokens};
pub use grants::{GrantView, Grants};
use hyper::Request;
use hyper::body::Incoming;
pub use pairing::{Certified, Claim, LINK_LIFE};
pub use problem::Problem;
pub use servers::{ServerView, Servers};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use tower::limit::GlobalConcurrencyLimitLayer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::gate::Installation;
use crate::listener::{ListenError, Listener, check_names};

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                   require-trusted-types-for 'script'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const MAX_BODY: usize = 64 * 1024;
const MAX_REQUESTS: usize = 64;
const RETRY_BIND: Duration = Duration::from_millis(250);

type Shared = State<Arc<Installation>>;

#[derive(OpenApi)]
#[openapi(info(title = "sint admin API", description = "The bearer comes from `sint approver token`."), security(("approver" = [])), components(schemas(Problem)))]
struct Api;

fn router(installation: Arc<Installation>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .routes(routes!(approvals::list))
        .routes(routes!(approvals::show))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(servers::servers))
        .routes(routes!(control::tokens, control::issue))
        .routes(routes!(control::revoke))
        .routes(routes!(control::stops, control::stop, control::resume))
        .routes(routes!(control::marks))
        .routes(routes!(control::clear_marks))
        .routes(routes!(events::events))
        .routes(routes!(grants::grants))
        .routes(routes!(grants::revoke_grant))
        .routes(routes!(reseal::reseal))
        .routes(routes!(activity::entries))
        .routes(routes!(activity::chart))
        .routes(routes!(activity::chain))
        .routes(routes!(pairing::open, pairing::wait, pairing::certify))
        .routes(routes!(pairing::claim))
        .routes(routes!(sign_in::offer, sign_in::begin))
        .routes(routes!(sign_in::finish))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("approver", bearer);
    router
        .route("/", get(assets::index))
        .route("/console/{name}", get(assets::file))
        .route("/openapi.json", get(async move || axum::Json(document)))
        .fallback(|| async { Problem::new(StatusCode::NOT_FOUND, "there is no such route") })
        .method_not_allowed_fallback(|| async {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(axum::middleware::map_response(harden))
        .layer(Extension(Arc::<parking_lot::Mutex<crate::audit::Tally>>::default()))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(GlobalConcurrencyLimitLayer::new(MAX_REQUESTS))
        .with_state(installation)
}

/// Answers hold other people's text and the secrets of held calls: they are never sniffed, cached or framed.
async fn harden(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CSP));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub async fn serve(listener: Listener, installation: Arc<Installation>) {
    let named = installation.clone();
    // Built on the first request, since most relays never get one.
    let router = Arc::new(LazyLock::new(move || router(installation)));
    let service = tower::service_fn(move |request: Request<Incoming>| Router::clone(&router).oneshot(request));
    listener
        .serve(
            service,
            move |headers| check_names(&named.rules().config.settings.admin, headers),
            CancellationToken::new(),
        )
        .await;
}

/// Serves the API whenever this process can have the address. All relays share one queue, so any of them will do.
pub async fn serve_when_free(installation: Arc<Installation>) {
    loop {
        let config = &installation.rules().config;
        match Listener::admin(config).await {
            Ok(listener) => return serve(listener, installation).await,
            Err(ListenError::Bind(..)) => tokio::time::sleep(RETRY_BIND).await,
            Err(error) => return tracing::error!("the admin API is not served: {error}"),
        }
    }
}
