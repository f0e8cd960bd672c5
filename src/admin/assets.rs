//! The console's own files, compiled in. They hold nothing secret, so they need no credential.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::Problem;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "style.css",
    "views.css",
    "icon.svg",
    "main.js",
    "api.js",
    "sign-in.js",
    "dom.js",
    "arguments.js",
    "queue.js",
    "servers.js",
    "activity.js",
    "access.js",
];

pub(super) async fn index() -> Response {
    file(Path("index.html".into())).await
}

pub(super) async fn file(Path(name): Path<String>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match FILES.iter().find(|(own, _)| *own == name) {
        Some((_, text)) => ([(header::CONTENT_TYPE, kind)], *text).into_response(),
        None => Problem::new(StatusCode::NOT_FOUND, "the console has no such file").into_response(),
    }
}
