//! Loads `vocabulary.txt` and looks words up in it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::BitOr;
use std::sync::LazyLock;

pub(super) const SOURCE: &str = include_str!("vocabulary.txt");

macro_rules! classes {
    ($($class:ident)*) => {
        /// What a word can mean. The headings of `vocabulary.txt` use these names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Class { $($class),* }

        impl Class {
            pub(super) fn named(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($class) => Some(Self::$class),)*
                    _ => None,
                }
            }
        }
    };
}

classes! {
    Read Compute Report ProseOnly Search Browse Create Edit Change Delete Wipe Send Deploy Permit Press Shell Run
    Running Pay Unlock Noun Vague Connect
    Secret MaybeSecret SigningKey Money Store DataStore Everything Code Sql Api Arbitrary Job Access Config Infra
    Message File Own Web Harmless Identifier Irreversible Light Passing Part Feedback Caller Finding
    Vault Bank Database Cloud Team Chat Screen Terminal
    // No word has this class. A service gets it from a tool that takes the path of a file.
    Local
    CodeParameter SqlParameter MaybeCodeParameter ActionParameter RecipientParameter AmountParameter PayeeParameter
    UrlParameter TargetParameter PathParameter PageScript Output OnDisk
    And Preposition Determiner Means Afterwards Negation Filler ReadOnly OpensPhrase
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Classes(u128);

impl Classes {
    pub(super) fn of(classes: &[Class]) -> Self {
        Self(classes.iter().fold(0, |bits, class| bits | 1 << *class as u8))
    }

    pub(super) fn has(self, class: Class) -> bool {
        self.any(&[class])
    }

    pub(super) fn any(self, classes: &[Class]) -> bool {
        self.0 & Self::of(classes).0 != 0
    }

    pub(super) fn without(self, classes: &[Class]) -> Self {
        Self(self.0 & !Self::of(classes).0)
    }
}

impl BitOr for Classes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The vocabulary's own copy of `word`, which is safe to show to a person, and its classes.
pub(super) fn look_up(word: &str) -> Option<(&'static str, Classes)> {
    VOCABULARY.get_key_value(word).map(|(text, classes)| (*text, *classes))
}

type Table = HashMap<&'static str, Classes, BuildHasherDefault<Fnv>>;

static VOCABULARY: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::with_capacity_and_hasher(2000, BuildHasherDefault::default());
    let mut heading = Classes::default();
    let mut add = |word, classes| {
        let entry = table.entry(word).or_default();
        *entry = *entry | classes;
    };
    for line in SOURCE.lines().filter(|line| !line.starts_with('#')) {
        if line.starts_with('[') {
            heading = Classes::of(&line.split(['[', ' ', ']']).filter_map(Class::named).collect::<Vec<_>>());
            continue;
        }
        for word in line.split_ascii_whitespace() {
            add(word, heading);
            if let Some((first, _)) = word.split_once('_') {
                add(first, Classes::of(&[Class::OpensPhrase]));
            }
        }
    }
    table
});

/// A server chooses what is looked up but never what is stored, so a fast hash with no key is safe.
#[derive(Default)]
struct Fnv(u64);

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
