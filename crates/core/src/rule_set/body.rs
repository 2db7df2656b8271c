//! The rules of a set, laid out so that the same rules always give the same bytes.
//!
//! So a link that is sent only what has changed arrives at the very body that the approver signed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::value::RawValue;

use super::folders::{BoundFolders, bound_folder};
use super::{POINTER_BYTES, Place, Pointer};
use crate::id::{Digest, RuleId};
use crate::rule::{Key, PathPattern, Rule};
use crate::withheld;

const RULES_PER_BUCKET: usize = 2;

/// A rule as gates are sent it.
pub struct FiledRule {
    id: RuleId,
    place: Place,
    bound_folder: Option<PathPattern>,
    pub(super) json: Box<RawValue>,
}

impl FiledRule {
    /// `None` for one that only the approver may know.
    pub fn of(rule: &Rule) -> Option<Arc<Self>> {
        let rule = withheld::for_gates(rule)?;
        Some(Self::new(&rule, crate::to_raw_json(&rule)))
    }

    pub(super) fn read(json: &RawValue) -> Option<Arc<Self>> {
        Some(Self::new(&serde_json::from_str(json.get()).ok()?, json.to_owned()))
    }

    fn new(rule: &Rule, json: Box<RawValue>) -> Arc<Self> {
        Arc::new(Self { id: rule.id, place: Place::of(&Key::of_rule(rule)), bound_folder: bound_folder(rule), json })
    }

    pub fn bytes(&self) -> usize {
        self.json.get().len()
    }
}

/// What each rule is now; `None` if it is gone. Making the same changes again changes nothing.
pub type RuleChanges = BTreeMap<RuleId, Option<Arc<FiledRule>>>;

#[derive(Clone)]
struct Bucket {
    /// In the order of their ids.
    rules: Vec<Arc<FiledRule>>,
    length: u32,
    digest: Digest,
}

impl Bucket {
    fn of(mut rules: Vec<Arc<FiledRule>>) -> Self {
        rules.sort_by_key(|rule| rule.id);
        let mut json = Vec::new();
        write_list(&rules, &mut json);
        Self { rules, length: json.len() as u32, digest: Digest::of(&json) }
    }
}

fn write_list(rules: &[Arc<FiledRule>], json: &mut Vec<u8>) {
    json.push(b'[');
    for (number, rule) in rules.iter().enumerate() {
        if number > 0 {
            json.push(b',');
        }
        json.extend_from_slice(rule.json.get().as_bytes());
    }
    json.push(b']');
}

#[derive(Clone)]
pub struct Body {
    places: HashMap<RuleId, Place>,
    width: usize,
    /// Shelf after shelf.
    buckets: Vec<Bucket>,
    /// What follows the buckets: each shelf's table, the table of shelves, the filter, and any long list of folders.
    tables: Vec<u8>,
    shelves: Pointer,
    filter: Pointer,
    pub(super) bound_folders: BoundFolders,
}

fn width_for(rules: usize) -> usize {
    (rules / RULES_PER_BUCKET).isqrt() + 1
}

fn bucket_for(place: Place, width: usize) -> usize {
    let (shelf, bucket) = place.bucket(width);
    shelf * width + bucket
}

impl Body {
    pub fn of(rules: impl IntoIterator<Item = Arc<FiledRule>>) -> Self {
        let mut places = HashMap::new();
        let rules = Vec::from_iter(rules.into_iter().filter(|rule| places.insert(rule.id, rule.place).is_none()));
        let width = width_for(rules.len());
        let mut buckets = vec![Vec::new(); width * width];
        for rule in rules {
            buckets[bucket_for(rule.place, width)].push(rule);
        }
        let (buckets, nowhere) =
            (buckets.into_iter().map(Bucket::of).collect(), Pointer { offset: 0, length: 0, digest: Digest([0; 32]) });
        let (tables, bound_folders) = (Vec::new(), BoundFolders::Listed(Vec::new()));
        let mut body = Self { places, width, buckets, tables, shelves: nowhere, filter: nowhere, bound_folders };
        body.write_tables();
        body
    }

    /// It hashes only the buckets that change, unless the number of them does.
    pub fn apply(&mut self, changes: &RuleChanges) {
        let mut changed = BTreeSet::new();
        for (id, rule) in changes {
            if let Some(bucket) = self.places.remove(id).map(|place| bucket_for(place, self.width)) {
                self.buckets[bucket].rules.retain(|rule| rule.id != *id);
                changed.insert(bucket);
            }
            if let Some(rule) = rule {
                let bucket = bucket_for(rule.place, self.width);
                self.places.insert(*id, rule.place);
                self.buckets[bucket].rules.push(rule.clone());
                changed.insert(bucket);
            }
        }
        if width_for(self.places.len()) != self.width {
            *self = Self::of(std::mem::take(&mut self.buckets).into_iter().flat_map(|bucket| bucket.rules));
        } else if !changed.is_empty() {
            for bucket in changed {
                self.buckets[bucket] = Bucket::of(std::mem::take(&mut self.buckets[bucket].rules));
            }
            self.write_tables();
        }
    }

    fn write_tables(&mut self) {
        let (mut tables, mut offset) = (Vec::with_capacity(self.tables.len()), 0);
        let (mut filter, mut folders) = (vec![0; self.places.len() + 1], BTreeSet::new());
        for Bucket { rules, length, digest } in &self.buckets {
            Pointer { offset, length: *length, digest: *digest }.add_to(&mut tables);
            offset += length;
            for rule in rules {
                folders.extend(&rule.bound_folder);
                for (byte, bit) in rule.place.bits(filter.len()) {
                    filter[byte] |= bit;
                }
            }
        }
        let mut point_at = |bytes: &[u8]| {
            let pointer = Pointer { offset, length: bytes.len() as u32, digest: Digest::of(bytes) };
            offset += pointer.length;
            pointer
        };
        let mut shelves = Vec::new();
        for shelf in tables.chunks(self.width * POINTER_BYTES) {
            point_at(shelf).add_to(&mut shelves);
        }
        (self.shelves, self.filter) = (point_at(&shelves), point_at(&filter));
        tables.extend(shelves.into_iter().chain(filter));
        self.bound_folders = BoundFolders::of(&folders, |list| {
            tables.extend_from_slice(list);
            point_at(list)
        });
        self.tables = tables;
    }

    pub(super) fn pointers(&self) -> (Pointer, Pointer) {
        (self.shelves, self.filter)
    }

    pub fn contents(&self) -> Digest {
        self.shelves.digest
    }

    pub fn rules(&self) -> usize {
        self.places.len()
    }

    pub fn bytes(&self) -> usize {
        let last = if let BoundFolders::InBody(list) = self.bound_folders { list } else { self.filter };
        (last.offset + last.length) as usize
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes());
        for bucket in &self.buckets {
            write_list(&bucket.rules, &mut bytes);
        }
        bytes.extend_from_slice(&self.tables);
        bytes
    }

    /// From bytes that [`to_bytes`](Self::to_bytes) made. What cannot be read is left out, and no signature fits then.
    pub(super) fn read(bytes: &[u8]) -> Self {
        let buckets = serde_json::Deserializer::from_slice(bytes).into_iter::<Vec<&RawValue>>();
        Self::of(buckets.map_while(Result::ok).flatten().filter_map(FiledRule::read))
    }
}
