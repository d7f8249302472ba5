//! The part of a group's record that steers its launches: failures, shortages and wanted types.

use std::time::Duration;

use reeve_model::ids::{ImageId, MemberName, TypeName};
use reeve_model::ports::backend::{Offer, Placement};
use reeve_model::status::Failure;
use reeve_model::time::{Timer, Timestamp};

use super::machines::Slot;
use super::memory::TemplateKey;
use super::record::{Backoff, GroupRecord, Shortage};
use super::retry::doubled;
use super::vacancy::{SHORT_CAUSE, Vacancy};

/// A machine that dies this soon after its start counts as a failed launch.
pub const YOUNG: Duration = Duration::from_secs(2);
/// Launches back off from this many failures in a row. Fewer may be bad luck, or `kill`.
pub const PERSISTENT_FAILURES: u32 = 3;
pub const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const FIRST_SHORTAGE: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// The most types that are stored for launches to come. Any more get the preferred type.
const MAX_WANTED_TYPES: usize = 1024;

/// The most members that back off each by itself. Any more share the empty name.
const MAX_BACKOFFS: usize = 256;
/// How many of those keep their failure's log, and all of its cause.
const DETAILED_BACKOFFS: usize = 8;
/// The most vacancies that are stored. A commit holds no more losses than this.
const MAX_VACANCIES: usize = 256;

impl GroupRecord {
    pub fn image(&self, (revision, member): &TemplateKey) -> Option<&ImageId> {
        self.revisions.get(revision)?.images.get(member.as_ref().map_or("", MemberName::as_str))
    }

    pub fn set_image(&mut self, (revision, member): &TemplateKey, image: ImageId) {
        if let Some(known) = self.revisions.get_mut(revision) {
            known.images.insert(member.clone().unwrap_or_default(), image);
        }
    }

    pub fn backoff(&self, member: Option<&MemberName>) -> Option<&Backoff> {
        self.backoffs.get(self.backoff_key(member))
    }

    fn backoff_key<'a>(&self, member: Option<&'a MemberName>) -> &'a str {
        let has_own =
            |it: &&MemberName| self.backoffs.len() < MAX_BACKOFFS || self.backoffs.contains_key(*it);
        member.filter(has_own).map_or("", MemberName::as_str)
    }

    pub fn add_vacancy(&mut self, vacancy: Vacancy) {
        self.vacancies.push_back(vacancy);
        self.vacancies.truncate(MAX_VACANCIES);
    }

    pub fn take_vacancy(&mut self, member: Option<&MemberName>) -> Option<Vacancy> {
        self.vacancies.remove(self.vacancies.iter().position(|it| it.member.as_ref() == member)?)
    }

    pub fn step_timers(&mut self, seconds: i32) {
        let backoffs = self.backoffs.values_mut().map(|it| &mut it.timer);
        for timer in backoffs.chain(self.shortages.iter_mut().map(|it| &mut it.timer)) {
            timer.set_at = timer.set_at.stepped(seconds);
        }
    }

    /// Counts a failed launch, and returns how many there have been in a row. One that was `slow`
    /// to fail is not put down to bad luck.
    pub fn count_failure(
        &mut self,
        slot: Slot,
        member: Option<MemberName>,
        last: Failure,
        slow: bool,
    ) -> u32 {
        let key = MemberName::from(self.backoff_key(member.as_ref()));

        let before = self.backoff(member.as_ref());
        let failures = match before {
            Some(backoff) if slot < backoff.since => return backoff.failures,
            Some(backoff) => backoff.failures.saturating_add(1),
            None => 1,
        };
        let wait = doubled(FIRST_BACKOFF, failures.saturating_sub(PERSISTENT_FAILURES), LONGEST_BACKOFF);
        let backoff = Backoff {
            failures,
            since: self.next_slot,
            timer: Timer { set_at: last.at, wait },
            last,
            persistent: slow || failures >= PERSISTENT_FAILURES,
            unknown: before.map(|backoff| backoff.unknown.clone()).unwrap_or_default(),
        };
        self.backoffs.insert(key, backoff);
        for Backoff { last, .. } in self.backoffs.values_mut().skip(DETAILED_BACKOFFS) {
            last.cause.truncate(last.cause.floor_char_boundary(SHORT_CAUSE));
            last.log = Some(String::new());
        }
        failures
    }

    /// Lets the next launch be tried at once, and still one at a time.
    pub fn cut_backoffs_short(&mut self) {
        self.backoffs.values_mut().for_each(|backoff| backoff.timer.wait = Duration::ZERO);
    }

    pub fn end_backoff(&mut self, member: &MemberName) {
        self.backoffs.remove(member);
    }

    pub fn end_backoffs(&mut self) {
        self.backoffs.clear();
    }

    pub fn shortage(&self, placement: &Placement, now: Timestamp) -> Option<&Shortage> {
        let shortage = self.shortages.iter().find(|it| it.placement == *placement);
        shortage.filter(|it| !it.timer.remaining(now).is_zero())
    }

    /// How long it is until the placement's last shortage has been over for `caution`.
    pub fn shortage_left(&self, placement: &Placement, caution: Duration, now: Timestamp) -> Duration {
        let shortage = self.shortages.iter().find(|it| it.placement == *placement);
        shortage
            .map_or(Duration::ZERO, |it| Timer { wait: it.timer.wait + caution, ..it.timer }.remaining(now))
    }

    pub fn begin_shortage(&mut self, placement: Placement, cause: &str, now: Timestamp) {
        let before = self.shortages.iter().position(|it| it.placement == placement);
        let before = before.map(|index| self.shortages.remove(index));
        let failures = match &before {
            Some(before) if !before.timer.remaining(now).is_zero() => before.failures,
            Some(before) => before.failures.saturating_add(1),
            None => 1,
        };
        let timer = Timer { set_at: now, wait: doubled(FIRST_SHORTAGE, failures - 1, LONGEST_BACKOFF) };
        let unknown = before.map(|it| it.unknown).unwrap_or_default();
        self.shortages.push(Shortage { placement, failures, timer, cause: cause.to_owned(), unknown });
    }

    pub fn end_shortage(&mut self, placement: &Placement) {
        self.shortages.retain(|shortage| shortage.placement != *placement);
    }

    pub fn want_type_next(&mut self, machine_type: TypeName) {
        self.wanted_types.push_front(machine_type);
    }

    pub fn want_types(&mut self, types: impl Iterator<Item = TypeName>) {
        self.wanted_types.extend(types);
        self.wanted_types.truncate(MAX_WANTED_TYPES);
    }

    pub fn use_wanted_type(&mut self) {
        self.wanted_types.pop_front();
    }

    /// The group lacks no machine.
    pub fn forget_vacancies(&mut self) {
        self.vacancies.clear();
        self.wanted_types.clear();
    }
}

/// Every type in every subnet. There is always at least one.
pub fn placements(offer: &Offer) -> Vec<Placement> {
    fn or_none<T>(items: impl Iterator<Item = T>) -> Vec<Option<T>> {
        let items: Vec<_> = items.map(Some).collect();
        if items.is_empty() { vec![None] } else { items }
    }
    let types =
        or_none(offer.types.iter().map(|it| it.name.clone()).filter(|it| it.as_str() != Offer::DEFAULT_TYPE));
    let subnets = or_none(offer.subnets.iter().cloned());
    let in_subnets = |machine_type: Option<TypeName>| {
        subnets.iter().map(move |subnet| Placement {
            machine_type: machine_type.clone(),
            subnet: subnet.clone(),
            on_demand: false,
        })
    };
    types.into_iter().flat_map(in_subnets).collect()
}
