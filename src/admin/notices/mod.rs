//! Tells people of held calls and refused servers. No call ever waits for a notice, and a lost one changes no decision.

mod desktop;
mod notice;
mod repeats;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use notice::Notice;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Config;
use crate::gate::{Installation, News};

/// How many notices may be on their way to webhooks, and as many again to the desktop.
const BACKLOG: usize = 256;
/// How long a process that is ending waits for them.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Notices {
    desktop: mpsc::Sender<Notice>,
    slots: Arc<Semaphore>,
    tasks: TaskTracker,
    ending: CancellationToken,
}

impl Notices {
    /// Nothing is read, looked for or connected to before the first notice.
    pub fn start() -> Self {
        let (desktop, queue) = mpsc::channel(BACKLOG);
        let (tasks, ending) = (TaskTracker::new(), CancellationToken::new());
        tasks.spawn(desktop::show_all(queue, ending.clone()));
        Self { desktop, slots: Arc::new(Semaphore::new(BACKLOG)), tasks, ending }
    }

    /// Passes on the installation's news from now on, by the settings in force at the time.
    pub fn follow(&self, installation: &Arc<Installation>) {
        let (notices, installation, mut news) = (self.clone(), installation.clone(), installation.news.subscribe());
        self.tasks.spawn(async move {
            loop {
                let next =
                    tokio::select! { biased; next = news.recv() => next, () = notices.ending.cancelled() => return };
                match next {
                    Ok(news) => notices.tell(&installation.rules().config, &news),
                    Err(RecvError::Lagged(missed)) => tracing::warn!("{missed} notices were dropped in a flood"),
                    Err(RecvError::Closed) => return,
                }
            }
        });
    }

    pub fn tell(&self, config: &Config, news: &News) {
        let settings = &config.settings.notices;
        if !settings.desktop && settings.webhook.is_empty() || repeats::is_repeat(config, news) {
            return;
        }
        let notice = Notice::of(config, news);
        for (hook, name) in webhook::named(config) {
            let Ok(slot) = self.slots.clone().try_acquire_owned() else {
                tracing::warn!("{name} misses a notice, because {BACKLOG} are still on their way");
                continue;
            };
            let (config, hook, notice) = (config.clone(), hook.clone(), notice.clone());
            self.tasks.spawn(async move {
                let _slot = slot;
                if let Err(why) = webhook::deliver(&config, &hook, &notice, &webhook::PAUSES).await {
                    tracing::warn!("{name} missed a notice: {why}");
                }
            });
        }
        if settings.desktop {
            let _ = self.desktop.try_send(notice);
        }
    }

    /// Gives what is on its way a moment to arrive.
    pub async fn finish(self) {
        let Self { desktop, tasks, ending, .. } = self;
        drop(desktop);
        ending.cancel();
        tasks.close();
        if tokio::time::timeout(GRACE, tasks.wait()).await.is_err() {
            tracing::warn!("a notice was still undelivered when sint ended; `sint doctor` tests each channel");
        }
    }
}

/// Sends a test notice to each channel, once. An error says how to mend it.
pub async fn check(config: &Config) -> Vec<(String, Result<(), String>)> {
    let (notice, mut rows) = (Notice::test(config), Vec::new());
    if config.settings.notices.desktop {
        rows.push(("desktop".to_owned(), desktop::show(&notice).await));
    }
    for (hook, name) in webhook::named(config) {
        rows.push((name, webhook::deliver(config, hook, &notice, &[]).await));
    }
    rows
}
