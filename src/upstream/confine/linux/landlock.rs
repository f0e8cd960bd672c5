//! Landlock only grants, and a grant covers all beneath it. So a guarded path is left out by granting its neighbours.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus,
};
use rustix::fs::{FileType, fstat};

use super::namespace::hold;
use crate::upstream::confine::plan::{Plan, Reach};

/// Later versions add rights over devices and sockets, which are left alone.
const RIGHTS: ABI = ABI::V3;

pub fn has(version: ABI) -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_all(version)).and_then(Ruleset::create).is_ok()
}

pub fn restrict(plan: &Plan) -> Result<()> {
    let mut rules = Ruleset::default().handle_access(AccessFs::from_all(RIGHTS))?.create()?;
    for (path, reach) in plan.granted.as_ref().unwrap_or(&[("/".into(), Reach::Write)].into()) {
        grant_around(&mut rules, plan, path, *reach)?;
    }
    if let Some(home) = &plan.home {
        grant(&mut rules, home, Reach::Write)?;
    }
    ensure!(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "the kernel did not enforce it");
    Ok(())
}

fn grant_around(rules: &mut RulesetCreated, plan: &Plan, path: &Path, reach: Reach) -> Result<()> {
    let reach = reach.min(plan.limit(path));
    if reach == Reach::Nothing {
        return Ok(());
    }
    let pinned = plan.pinned.iter().map(|pinned| (pinned, &Reach::Read));
    let step_towards = |inner: &PathBuf| Some(path.join(inner.strip_prefix(path).ok()?.iter().next()?));
    let stricter = plan.guarded.iter().chain(pinned).filter(|(_, limit)| **limit < reach);
    let beneath: Vec<_> = stricter.filter_map(|(inner, limit)| Some((step_towards(inner)?, *limit))).collect();
    let Some(least) = beneath.iter().map(|(_, limit)| *limit).min() else { return grant(rules, path, reach) };
    grant(rules, path, least)?;
    // The steps are added in case the folder cannot be listed.
    let listed = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let entries: BTreeSet<_> = listed.chain(beneath.into_iter().map(|(step, _)| step)).collect();
    entries.iter().try_for_each(|entry| grant_around(rules, plan, entry, reach))
}

/// With [`Reach::Nothing`], names can still be listed.
fn grant(rules: &mut RulesetCreated, path: &Path, reach: Reach) -> Result<()> {
    // What is gone, or out of this user's reach, needs no rule.
    let Ok(held) = hold(path) else { return Ok(()) };
    let wanted = match reach {
        Reach::Nothing => AccessFs::ReadDir.into(),
        Reach::Read => AccessFs::from_read(RIGHTS),
        Reach::Write => AccessFs::from_all(RIGHTS),
    };
    let rights = match fstat(&held).map(|found| FileType::from_raw_mode(found.st_mode)) {
        Ok(FileType::Directory) => wanted,
        Ok(FileType::Symlink) | Err(_) => return Ok(()),
        Ok(_) => wanted & AccessFs::from_file(RIGHTS),
    };
    if !rights.is_empty() {
        rules.add_rule(PathBeneath::new(held, rights))?;
    }
    Ok(())
}
