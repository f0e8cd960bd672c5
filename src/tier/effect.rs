//! What a verb does to its object on a given kind of service. Names, descriptions and actions are all rated here.

use super::Capability as Can;
use super::Tier::{self, T0, T1, T2, T3};
use super::vocabulary::Class::*;
use super::vocabulary::Classes;
use super::word::{Word, classes_of};

#[derive(Clone, Copy, Debug)]
pub(super) struct Effect {
    pub tier: Tier,
    /// Completes the sentence "It ...".
    pub does: &'static str,
    pub capability: Option<Can>,
    pub outward: bool,
}

impl Effect {
    pub const READS: Self = Self::new(T0, "only reads or computes");
    pub const READS_WEB: Self = Self::new(T1, "reaches the open web").with(Can::Network).outward();
    pub const DELETES: Self = Self::new(T2, "deletes").with(Can::Delete);
    pub const SENDS: Self = Self::new(T2, "sends to other people").with(Can::Messages).outward();
    pub const RUNS_CODE: Self = Self::new(T3, "runs code or commands").with(Can::Execute).outward();
    pub const RUNS_QUERIES: Self = Self::new(T3, "runs arbitrary queries").with(Can::Execute);
    pub const CALLS_APIS: Self = Self::new(T3, "makes arbitrary API calls").with(Can::Network).outward();
    pub const MOVES_MONEY: Self = Self::new(T3, "moves money").with(Can::Money).outward();
    pub const TOUCHES_SECRETS: Self = Self::new(T3, "touches credentials").with(Can::Credentials);
    const DEPLOYS: Self = Self::new(T2, "deploys or changes running systems").with(Can::Deploy);
    const PERMITS: Self = Self::new(T2, "changes who may do what").with(Can::Permissions);
    const PRESSES: Self = Self::new(T2, "acts in a user interface").with(Can::Ui).outward();

    pub const fn new(tier: Tier, does: &'static str) -> Self {
        Self { tier, does, capability: None, outward: false }
    }

    const fn with(self, capability: Can) -> Self {
        Self { capability: Some(capability), ..self }
    }

    const fn outward(self) -> Self {
        self.outward_if(true)
    }

    const fn outward_if(self, outward: bool) -> Self {
        Self { outward, ..self }
    }
}

/// A verb, and what it acts on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Act {
    pub verb: Word,
    /// The classes of all the words of the object.
    pub object: Classes,
    /// The object's last word: `delete_table_row` deletes a row, not a table.
    pub head: Word,
    pub service: Classes,
    /// The word to show when it is the object that raises the tier.
    valuable: Word,
}

impl Act {
    pub fn new(verb: Word, object: &[Word], service: Classes) -> Self {
        let direct = object.split(|word| word.is(Preposition)).next().unwrap_or_default();
        let head = direct.last().copied().unwrap_or_default();
        let valuable = object.iter().copied().find(|word| word.classes.any(&[Secret, MaybeSecret, Money]));
        Self { verb, object: classes_of(object), head, service, valuable: valuable.unwrap_or(verb) }
    }

    /// The verb's own effect, and then any that its object adds, each with the word that shows it.
    pub fn effects(self) -> impl Iterator<Item = (Word, Effect)> {
        let secrets = self.touches_secrets().then_some((self.valuable, Effect::TOUCHES_SECRETS));
        let money = self.moves_money().then_some((self.valuable, Effect::MOVES_MONEY));
        [Some((self.verb, self.effect())), secrets, money].into_iter().flatten()
    }

    /// Whether this says too little to contradict `readOnlyHint`.
    pub fn is_vague(self) -> bool {
        let matters = [Secret, MaybeSecret, Money, Store, Sql, Job, Access, Config, Infra, Message];
        self.verb.is(Vague) && !self.object.any(&matters) && !self.feeds_interpreter()
    }

    /// Whether it adds a remark, marks something as read, or changes only what ends with the session.
    pub fn is_slight(self) -> bool {
        let Self { verb, object, head, service, .. } = self;
        let remarks = verb.is(Create) && (head.is(Light) || verb.is(Light) && !object.any(&[Access, Config, Infra]));
        let rewires = !service.has(Database) && object.any(&[Infra, Access, Config, Code]);
        let connects = verb.is(Connect) && (verb.text == "reconnect" || !rewires);
        let is_passing = head.is(Passing) || service.has(Screen) && (head.text == "page" || verb.text == "emulate");
        let is_mild = verb.is(Edit) || verb.is(Noun) && verb.classes.any(&[Create, Change]) || verb.text == "select";
        let marks_as_read = verb.text == "mark" && object.has(Read);
        marks_as_read || (remarks || connects || is_passing && is_mild) && !service.any(&[Chat, Terminal, Bank])
    }

    fn effect(self) -> Effect {
        let Self { verb, object, service, .. } = self;
        match verb {
            _ if verb.is(Shell) => Effect::RUNS_CODE,
            _ if verb.is(Pay) && object.any(&[File, Access, Store]) && !service.has(Bank) && verb.is(Noun) => {
                Effect::new(T2, "hands something over").outward()
            }
            _ if verb.is(Pay) => Effect::MOVES_MONEY,
            _ if verb.is(Unlock) => Effect::TOUCHES_SECRETS,
            _ if verb.is(Run) => self.running(),
            _ if self.destroys_store() => Effect::new(T3, "destroys a whole store").with(Can::Delete),
            _ if verb.is(Delete) => Effect::DELETES,
            _ if self.feeds_interpreter() => Effect::RUNS_CODE,
            _ if !verb.only_looks() && self.head.is(Sql) && !verb.is(Create) => Effect::RUNS_QUERIES,
            _ if verb.is(Send) && self.head.is(Api) && object.has(Web) => Effect::CALLS_APIS,
            _ if verb.is(Send) && object.has(Caller) && !object.has(Message) && !service.has(Chat) => Effect::READS,
            _ if self.gives_feedback() => Effect::new(T1, "gives feedback to its maker").outward(),
            _ if verb.text == "post" && self.head.is(Search) => Act { verb: self.head, ..self }.looking(),
            _ if verb.is(Send) => Effect::SENDS,
            _ if verb.text == "launch" && self.head.text == "browser" => Effect::new(T1, "starts a browser"),
            _ if verb.is(Deploy) => Effect::DEPLOYS,
            _ if verb.is(Permit) => Effect::PERMITS,
            _ if verb.is(Press) && !self.is_slight() => Effect::PRESSES,
            _ if verb.text == "start" && object.has(Browse) && object.has(Job) => Effect::READS_WEB,
            _ if self.opens_something_real() => Effect::new(T2, "opens or loads more than a document"),
            _ if verb.only_looks() => self.looking(),
            _ if verb.is(Change) && self.head.text == "search" => Act { verb: self.head, ..self }.looking(),
            _ if verb.text == "resolve" && self.head.is(Identifier) => Effect::new(T1, "looks a name up").outward(),
            _ => self.writing(),
        }
    }

    fn looking(self) -> Effect {
        let Self { verb, object, service, .. } = self;
        let stays_inside = is_private(service) || !service.has(Web) && is_private(object.without(&[Web]));
        // A search ranges widely, where finding something is one more way to read it.
        let finds = if matches!(verb.text, "search" | "research" | "ask") || service.has(Web) || object.has(Web) {
            Effect::new(T1, "searches")
        } else {
            Effect::READS
        };
        let opens_page = verb.text == "open" && (object.has(Web) || service.has(Screen));
        if opens_page || verb.is(Compute) && service.has(Web) || (verb.is(Browse) && (object.has(Web) || !stays_inside))
        {
            Effect::READS_WEB
        } else if verb.is(Search) && (object.has(Web) || !stays_inside) {
            finds.with(Can::Network).outward()
        } else if verb.text == "download" {
            Effect::new(T1, "saves a copy").with(Can::WriteFiles)
        } else {
            let effect = if verb.is(Search) { finds } else { Effect::READS };
            Effect { capability: self.is_on_files().then_some(Can::ReadFiles), ..effect }.outward_if(service.has(Web))
        }
    }

    fn writing(self) -> Effect {
        let Self { verb, object, service, head, .. } = self;
        let shared = service.any(&[Team, Chat, Cloud, Database, Bank, Vault]);
        let is_draft = verb.text == "draft" || head.text == "draft";
        let is_own = !shared && (object | service).any(&[Own, Local]);
        let effect = if self.is_slight() {
            Effect::new(T1, if verb.is(Create) { "adds something new" } else { "changes only what the user sees" })
        } else if object.has(Access) {
            Effect::PERMITS
        } else if object.has(Config) {
            Effect::new(T2, "changes configuration")
        } else if service.has(Cloud) || head.is(Infra) {
            Effect::DEPLOYS
        } else if verb.is(Change) && !(is_own && head.is(Part)) {
            Effect::new(T2, "moves, stops or alters what exists")
        } else if !is_draft && verb.is(Create) && (head.is(Message) || service.has(Chat)) {
            Effect::SENDS
        } else if verb.is(Create) && !service.any(&[Database, Bank]) {
            Effect::new(T1, "adds something new")
        } else if is_own {
            Effect::new(T1, "edits in the user's own space")
        } else {
            Effect::new(T2, "changes records that may be shared")
        };
        // Whatever is written to a shared service can be read there by other people.
        let outward = effect.outward || !is_draft && service.any(&[Team, Chat, Web]);
        Effect { outward, ..effect }
    }

    /// What it does to files, whatever else it does.
    pub fn file_access(self) -> Option<Can> {
        let verb = self.verb;
        let writes = verb.classes.any(&[Create, Edit, Change, Delete]) && !self.head.is(Passing);
        let access = if verb.is(Send) { Some(Can::ReadFiles) } else { writes.then_some(Can::WriteFiles) };
        access.filter(|_| self.is_on_files())
    }

    fn is_on_files(self) -> bool {
        // The folders of a vault or a mailbox are not on a disk.
        let is_label = self.head.text == "folder" && self.service.any(&[Vault, Team, Chat]);
        self.object.has(File) && !is_label || self.service.has(Local)
    }

    fn gives_feedback(self) -> bool {
        let gives = matches!(self.verb.text, "send" | "submit" | "open");
        gives && self.object.has(Feedback) && !self.object.has(Message) && !self.service.has(Chat)
    }

    fn running(self) -> Effect {
        let Self { object, service, head, .. } = self;
        if object.has(Sql) || head.text == "query" {
            Effect::RUNS_QUERIES
        } else if object.any(&[Code, Shell, Arbitrary]) || service.has(Terminal) {
            Effect::RUNS_CODE
        } else if object.any(&[Api, Cloud]) && !object.has(Job) {
            Effect::CALLS_APIS
        } else if head.is(Search) {
            Act { verb: head, ..self }.looking()
        } else if head.is(Finding) {
            Effect::new(T1, "produces a report")
        } else if object.has(Job) || self.verb.text == "perform" {
            Effect::new(T2, "starts a job")
        } else {
            Effect::RUNS_CODE
        }
    }

    fn destroys_store(self) -> bool {
        let Self { verb, object, head, service, .. } = self;
        let whole = head.is(Store) || (head.is(DataStore) && (service.has(Database) || verb.text == "drop"));
        let removes = verb.is(Delete) || verb.text == "reset";
        let wipes = verb.is(Wipe) && (verb.is(Store) || service.any(&[Cloud, Database]) && !head.is_known());
        wipes || removes && (whole || object.has(Everything))
    }

    /// Opening a file reads it. Opening a door, an app or a ticket does not.
    fn opens_something_real(self) -> bool {
        match self.verb.text {
            "open" if self.head.is(Report) => false,
            "open" => !(self.object | self.service).any(&[Own, Web]) || self.head.is(Infra),
            "load" => self.object.any(&[Code, Infra]) || self.service.has(Terminal),
            _ => false,
        }
    }

    /// Starting a process, or typing into a terminal, runs whatever is given.
    fn feeds_interpreter(self) -> bool {
        let starts = matches!(self.verb.text, "start" | "launch" | "submit" | "send" | "interact" | "dispatch");
        let types = self.verb.is(Press) || matches!(self.verb.text, "send" | "write");
        (starts && self.object.has(Code)) || (types && self.service.has(Terminal) && !self.object.has(File))
    }

    fn touches_secrets(self) -> bool {
        let Self { verb, object, head, service, .. } = self;
        if head.is(Harmless) && (verb.only_looks() || !object.has(Secret)) {
            return false;
        }
        let other_keys = service.any(&[Bank, Database, Screen]) || verb.classes.any(&[Compute, Press, Send]);
        let lists_containers = verb.text == "list" && head.classes.any(&[Store, Access]);
        let handles_items = (verb.only_looks() || verb.classes.any(&[Create, Edit, Send])) && !lists_containers;
        object.has(Secret)
            || (head.is(MaybeSecret) && !other_keys)
            || (service.has(Vault) && handles_items && !verb.is(Harmless))
    }

    fn moves_money(self) -> bool {
        let Self { verb, object, head, service, .. } = self;
        let commits = !verb.only_looks() && !verb.is(Delete);
        let subscribes = head.text == "subscription" && !verb.is(Change);
        let coins = service.has(Bank) && (verb.is(Send) || object.has(MaybeSecret) || subscribes);
        let opens_position = service.has(Bank) && matches!(verb.text, "open" | "close" | "checkout");
        // Away from a bank, to amend an order or a transaction is bookkeeping.
        let keeps_books = !service.has(Bank) && verb.is(Edit);
        let is_about_money = head.is(Light) || head.is(Harmless) && head.text != "subscription";
        opens_position || commits && !keeps_books && (object.has(Money) && !is_about_money || coins)
    }
}

/// Whether a service holds the user's own files or account, so that reading it tells no third party anything.
fn is_private(service: Classes) -> bool {
    !service.has(Web) && service.any(&[Own, Local, Database, Team, Cloud, Chat, Vault, Bank])
}
