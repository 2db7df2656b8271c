//! The link's main loop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use countersign_core::id::CallId;
use countersign_core::keys::{Keys, Purpose};
use countersign_core::message::{Decision, Pass, RollCall, ToApprover, UnfitDecision};
use countersign_core::signed::unseal_letter;
use countersign_core::text::one_line;
use countersign_home::files::{self, FileContext, Lock};
use countersign_home::{RuleCopyError, background, socket};
use countersign_wire::client::{ClientIdentity, Connection, Event, Trouble};
use countersign_wire::protocol::{self, FromRelay, Role};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::clock::ClockOffset;
use super::contact::Live;
use super::rules::Offer;
use super::upload::{Contents, Outgoing, Upload};
use super::{LOCK, News, SEND_HISTORY, SOCKET, phones};
use crate::identity::Identity;
use crate::{Refusal, Sandbox, earlier, journal, prompts, wait};

const TICK: Duration = Duration::from_millis(200);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(5 * 60);
/// The same, while the relay lacks some of a sandbox's history. The person's laptop may only be asleep.
const IDLE_WITH_HISTORY: Duration = Duration::from_secs(24 * 3600);
/// Once a gate has waited this long for the relay in vain, later gates are not kept waiting.
const TOO_SLOW: Duration = Duration::from_millis(700);
/// So many calls in a row have their records sent at once. Each tick allows one more, and sends the rest together.
const PROMPT_LETTERS: u32 = 50;

/// Runs this sandbox's link until it is idle. Returns at once if another process already does.
pub fn run(sandbox: &Sandbox) -> Result<(), Refusal> {
    socket::allow_many_connections();
    let lock = claim(sandbox)?;
    background::has_started();
    let Some(lock) = lock else { return Ok(()) };
    let id = sandbox.id();
    let serving = serve(sandbox, |caller| {
        let (connection, events) = Connection::open(caller);
        (events, move || connection.retry_now())
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let has_fresh_news = runtime.map_err(|error| Refusal::Failed(error.to_string()))?.block_on(serving)?;
    drop(lock);
    let has_new_key = || sandbox.still_exists() && sandbox.current_identity().is_ok_and(|identity| identity.id != id);
    // A gate may have written just now, seen the lock, and counted on this process.
    if !has_fresh_news && (journal::has_news(sandbox) || has_new_key()) {
        super::ensure_running(sandbox)
    } else {
        Ok(())
    }
}

/// While this is held, gates start no other link. `None` if some process holds it already.
pub fn claim(sandbox: &Sandbox) -> Result<Option<std::fs::File>, Refusal> {
    Ok(files::try_lock(&sandbox.path(LOCK), Lock::Exclusive, Duration::from_millis(20))?)
}

enum FromGate {
    Request(u64, Outgoing),
    SendHistory(u64),
    HungUp(u64),
}

struct Gate {
    news: mpsc::UnboundedSender<News>,
    request: Option<Outgoing>,
    awaits_history: bool,
}

struct Link<'a> {
    sandbox: &'a Sandbox,
    keys: Arc<Keys>,
    pass: Pass,
    gates: BTreeMap<u64, Gate>,
    upload: Option<Upload>,
    live: Option<Live>,
    events_before: u64,
    offer: Offer,
    /// It was turned down or could not be written. Each new gate tries it again.
    is_offer_untaken: bool,
    has_write_failed: bool,
    /// A decision came for a request that was never made here, so a copy of this sandbox has the same key.
    has_twin: bool,
    prompt_letters: u32,
    clock_offset: Option<ClockOffset>,
    /// Why there is no connection, and since when some gate has been waiting to hear.
    down: Option<News>,
    kept_waiting_since: Option<Instant>,
    last_busy: Instant,
    last_sweep: Instant,
    /// The link stays until it has removed these.
    has_unsealed_entries: bool,
}

/// Serves gates until it is idle, and returns whether the journal then held news.
///
/// `connect` keeps a connection to the relay up. It gives what happens on that, and a way to cut its backoff short.
pub async fn serve<Retry: Fn()>(
    sandbox: &Sandbox,
    connect: impl FnOnce(Box<dyn Fn() -> ClientIdentity + Send>) -> (mpsc::Receiver<Event>, Retry),
) -> Result<bool, Refusal> {
    let path = sandbox.path(SOCKET);
    let mut listener = socket::listen(&path).doing("listen on", &path)?;
    let identity = sandbox.current_identity()?;
    let keys = Arc::new(identity.keys());
    let pass = Pass::new(sandbox.token.invite, &Keys::new(&sandbox.token.seed), keys.public());
    let (mut events, retry_now) = connect(Box::new(caller(sandbox, &keys, &pass)));
    let (gates, upload, live, down, kept_waiting_since) = Default::default();
    let mut link = Link {
        sandbox,
        keys,
        pass,
        gates,
        upload,
        live,
        events_before: identity.events_before,
        offer: Offer::new(),
        is_offer_untaken: false,
        has_write_failed: false,
        has_twin: false,
        prompt_letters: PROMPT_LETTERS,
        clock_offset: None,
        down,
        kept_waiting_since,
        last_busy: Instant::now(),
        last_sweep: Instant::now(),
        has_unsealed_entries: false,
    };
    earlier::sweep(sandbox);
    prompts::sweep(sandbox);

    let (from_gates, mut gate_messages) = mpsc::unbounded_channel();
    let (mut tick, mut gates_seen) = (tokio::time::interval(TICK), 0);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Ok(stream) = listener.accept() => {
                gates_seen += 1;
                let (news, queued) = mpsc::unbounded_channel();
                tokio::spawn(talk_to_gate(gates_seen, stream, queued, from_gates.clone()));
                link.welcome(gates_seen, news);
                retry_now();
            }
            Some(message) = gate_messages.recv() => link.hear(message),
            Some(event) = events.recv() => link.handle(event),
            _ = tick.tick() => {
                link.catch_up();
                if link.has_twin && link.gates.is_empty() && !wait::is_any_waiting(sandbox) {
                    tracing::info!("a copy of this sandbox has the same key, so this one takes another");
                    Identity::new_in(sandbox.folder())?;
                    return Ok(false);
                }
                if !sandbox.still_exists() || link.is_idle() {
                    earlier::sweep(sandbox);
                    return Ok(journal::has_news(sandbox));
                }
            }
        }
    }
}

fn caller(sandbox: &Sandbox, keys: &Arc<Keys>, pass: &Pass) -> impl Fn() -> ClientIdentity + Send + 'static {
    let (person, role) = (sandbox.token.person, Role::Sandbox { pass: pass.clone() });
    let first = ClientIdentity { address: sandbox.token.relay.clone(), person, keys: keys.clone(), role };
    let local_token = sandbox.is_local.then(|| sandbox.home.local_token());
    move || {
        let rewritten = local_token.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        match rewritten.and_then(|text| countersign_core::token::Token::decode(&text).ok()) {
            Some(token) => ClientIdentity { address: token.relay, ..first.clone() },
            None => first.clone(),
        }
    }
}

async fn talk_to_gate(
    gate: u64,
    stream: socket::Peer,
    mut news: mpsc::UnboundedReceiver<News>,
    link: mpsc::UnboundedSender<FromGate>,
) {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut lines = BufReader::with_capacity(64 << 10, reader).lines();
    loop {
        tokio::select! {
            line = lines.next_line() => match line.ok().flatten() {
                Some(line) if line == SEND_HISTORY => drop(link.send(FromGate::SendHistory(gate))),
                line => match line.and_then(Outgoing::of) {
                    Some(request) => drop(link.send(FromGate::Request(gate, request))),
                    None => break,
                },
            },
            Some(news) = news.recv() => drop(writer.write_all(&socket::line(&news)).await),
        }
    }
    let _ = link.send(FromGate::HungUp(gate));
}

impl Link<'_> {
    fn is_idle(&self) -> bool {
        let can_deliver = !self.sandbox.is_local && !matches!(self.down, Some(News::Down { is_final: true, .. }));
        let has_history = || journal::has_news(self.sandbox) || !journal::undelivered(self.sandbox).is_empty();
        let idle = self.last_busy.elapsed();
        self.gates.is_empty()
            && !self.has_unsealed_entries
            && idle > IDLE
            && (idle > IDLE_WITH_HISTORY || !can_deliver || !has_history())
    }

    fn welcome(&mut self, gate: u64, news: mpsc::UnboundedSender<News>) {
        self.gates.insert(gate, Gate { news: news.clone(), request: None, awaits_history: false });
        // The gate may have come because this machine's clock has just been set.
        self.note_clock();
        if self.is_offer_untaken {
            self.offer_rules();
        } else if self.live.is_some() {
            let _ = news.send(News::Rules);
        } else if self.kept_waiting_since.get_or_insert_with(Instant::now).elapsed() > TOO_SLOW {
            let silent = News::Down { cause: "the relay does not answer".into(), is_final: false };
            let _ = news.send(self.down.clone().unwrap_or(silent));
        }
    }

    fn hear(&mut self, message: FromGate) {
        self.last_busy = Instant::now();
        match message {
            FromGate::Request(gate, request) => {
                if let Some(upload) = &mut self.upload {
                    upload.request(self.sandbox, &request);
                }
                let id = request.id;
                self.gates.entry(gate).and_modify(|gate| gate.request = Some(request));
                if let Some(answer) = phones::kept_answer(self.sandbox, id) {
                    self.tell(id, News::Decision(answer));
                }
            }
            FromGate::SendHistory(gate) => {
                self.gates.entry(gate).and_modify(|gate| gate.awaits_history = true);
                self.send_journal();
                self.tell_if_history_is_sent();
            }
            FromGate::HungUp(gate) => {
                let had_asked = self.gates.remove(&gate).is_some_and(|gate| gate.request.is_some());
                // With many waiting, the next tick's sweep does for them all.
                if had_asked && self.gates.len() < 16 {
                    wait::sweep_abandoned(self.sandbox);
                }
                if had_asked || self.prompt_letters > 0 {
                    self.prompt_letters -= u32::from(!had_asked);
                    self.send_journal();
                }
            }
        }
    }

    fn tell_if_history_is_sent(&mut self) {
        if self.live.is_none() || self.upload.as_ref().is_none_or(Upload::has_sent_all_history) {
            for gate in self.gates.values_mut().filter(|gate| gate.awaits_history) {
                gate.awaits_history = false;
                let _ = gate.news.send(News::HistorySent);
            }
        }
    }

    /// Does what a dead gate, a full disk or a relay's limit has left undone.
    fn catch_up(&mut self) {
        wait::sweep_abandoned(self.sandbox);
        if self.last_sweep.elapsed() > SWEEP_EVERY {
            (self.has_unsealed_entries, self.last_sweep) = (earlier::sweep_entries(self.sandbox), Instant::now());
        }
        if self.is_offer_untaken && self.has_write_failed {
            self.offer_rules();
        }
        self.prompt_letters = PROMPT_LETTERS.min(self.prompt_letters + 1);
        self.note_clock();
        self.show_copy();
        self.send_journal();
        if let Some(upload) = &mut self.upload {
            upload.retry();
        }
    }

    /// This machine's clock may have been set since. Returns whether that is noted.
    fn note_clock(&mut self) -> bool {
        self.clock_offset.as_mut().is_none_or(|offset| offset.write(self.sandbox).is_ok())
    }

    fn show_copy(&mut self) {
        if let Some(upload) = &mut self.upload
            && let Some(copy) = self.offer.copy_to_show(self.sandbox)
        {
            tracing::warn!("a device lacks some of this sandbox's rules, and is sent them");
            upload.tell(|pass| ToApprover::ahead(pass, &copy));
        }
    }

    fn send_journal(&mut self) {
        if let (Some(upload), Some(_)) = (&mut self.upload, &self.live)
            && (journal::has_news(self.sandbox) || journal::written(self.sandbox) > upload.reported)
            && let Ok(batch) = journal::cut(self.sandbox)
        {
            self.last_busy = Instant::now();
            let remembers = upload.report_to_phones(self.sandbox, &batch);
            upload.batch(batch);
            // What a phone has had remembered may cover calls that wait, and no rule set need follow.
            if remembers {
                self.tell_all(&News::Rules);
            }
        }
    }

    fn tell_all(&self, news: &News) {
        self.gates.values().for_each(|gate| drop(gate.news.send(news.clone())));
    }

    /// Returns whether any gate waits for `id`.
    fn tell(&self, id: CallId, news: News) -> bool {
        let gate = self.gates.values().find(|gate| gate.request.as_ref().is_some_and(|request| request.id == id));
        gate.is_some_and(|gate| gate.news.send(news).is_ok())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Up(outbox) => {
                self.upload = Some(Upload::new(outbox, self.keys.clone(), self.pass.clone(), self.events_before));
                self.offer = Offer::new();
            }
            Event::Down(trouble) => self.went_down(&trouble),
            Event::Frame(frame, body) => {
                // If the clock cannot be noted, contact lapses.
                if self.note_clock()
                    && let Some(live) = &self.live
                {
                    live.touch();
                }
                self.receive(frame, &body);
                self.tell_if_history_is_sent();
            }
        }
    }

    fn went_down(&mut self, trouble: &Trouble) {
        use protocol::RelayRefusal::{ExpiredInvite, Protocol, RevokedInvite, UnknownInvite};
        (self.upload, self.live, self.is_offer_untaken) = (None, None, false);
        self.kept_waiting_since = self.kept_waiting_since.filter(|since| since.elapsed() > TOO_SLOW);
        let is_final = match trouble {
            Trouble::Refused(RevokedInvite | ExpiredInvite) => {
                Live::forget(self.sandbox);
                true
            }
            Trouble::Refused(Protocol { .. }) => true,
            // A relay that has lost its database learns of the invite again when the approver reconnects.
            Trouble::Refused(UnknownInvite) => !matches!(self.sandbox.rules().open(), Ok(Some(_))),
            _ => false,
        };
        let cause = match trouble {
            Trouble::Unreachable { .. } if self.sandbox.is_local => "the approver has stopped; start it again".into(),
            Trouble::Refused(refusal) if self.sandbox.is_local => {
                refusal.if_app_is_older().map_or_else(|| refusal.to_string(), str::to_owned)
            }
            other => other.to_string(),
        };
        if !matches!(&self.down, Some(News::Down { cause: known, .. }) if *known == cause) {
            tracing::warn!(invite = %self.sandbox.token.invite, is_final, "not connected: {}", trouble.for_log());
        }
        let down = News::Down { cause, is_final };
        self.tell_all(&down);
        self.down = Some(down);
    }

    fn receive(&mut self, frame: FromRelay, body: &Bytes) {
        let Some(upload) = &mut self.upload else { return };
        match frame {
            FromRelay::Rules { age_ms, updates_at, caution } => {
                self.offer.add(self.sandbox, (body, updates_at), Duration::from_millis(age_ms), caution);
                self.offer_rules();
            }
            FromRelay::Mail { seq, .. } => {
                let passed_on = self.pass_on(body);
                // If this process dies now, the gate asks again and the approver repeats its stored answer.
                // With a twin, that would remove its mail too.
                if let Some(upload) = self.upload.as_ref().filter(|_| !self.has_twin) {
                    upload.acknowledge(seq);
                }
                if let Err(cause) = passed_on {
                    tracing::info!("a letter is discarded: {}", cause.for_log());
                    self.tell_all(&News::Discarded { cause: cause.to_string() });
                }
            }
            FromRelay::Stored { tag } => {
                if let Some(Contents::Request(id)) = upload.stored(tag) {
                    self.tell(id, News::Delivered);
                }
            }
            FromRelay::Rejected { tag, why } => {
                tracing::warn!("the relay turned a letter down");
                if let Some(Contents::Request(id)) = upload.rejected(tag) {
                    self.tell(id, News::Failed { cause: one_line(&why, 200) });
                }
            }
            _ => {}
        }
    }

    fn offer_rules(&mut self) {
        let result = self.take_rules();
        if let Err(error) = &result {
            if !self.has_write_failed {
                tracing::warn!("the rules on offer are not taken: {}", error.for_log());
            }
            self.live = None;
        }
        self.is_offer_untaken = result.is_err();
        self.has_write_failed = matches!(result, Err(RuleCopyError::File(_)));
        self.tell_all(&match result {
            Ok(()) => News::Rules,
            Err(RuleCopyError::File(error)) => {
                // The copy may now lack a revocation.
                Live::forget(self.sandbox);
                News::Failed { cause: error.to_string() }
            }
            Err(error) => News::Down { cause: error.to_string(), is_final: false },
        });
    }

    fn take_rules(&mut self) -> Result<(), RuleCopyError> {
        let (header, clock_offset) = self.offer.take(self.sandbox)?;
        self.clock_offset.insert(clock_offset).write(self.sandbox)?;
        if self.live.is_none() {
            self.live = Some(Live::begin(self.sandbox)?);
            tracing::info!(invite = %self.sandbox.token.invite, "connected");
            (self.down, self.kept_waiting_since) = (None, None);
        }
        let Some(upload) = &mut self.upload else { return Ok(()) };
        if !std::mem::replace(&mut upload.hides_prompts, header.hides_prompts) && header.hides_prompts {
            prompts::sweep(self.sandbox);
        }
        let phones = Vec::from_iter(header.phones.iter().map(|phone| phone.keys));
        let answerers = [&header.devices[..], &phones].concat();
        let has_new_readers = upload.answerers != answerers;
        (upload.readers, upload.answerers) = (header.readers(), answerers);
        upload.phones = if header.carrier.is_none() { phones } else { Vec::new() };
        // Ahead of the requests, so that they are judged by all of the rules.
        self.show_copy();
        if let Some(upload) = self.upload.as_mut().filter(|_| has_new_readers) {
            for request in self.gates.values().filter_map(|gate| gate.request.as_ref()) {
                upload.request(self.sandbox, request);
            }
            for batch in journal::undelivered(self.sandbox) {
                upload.report_to_phones(self.sandbox, &batch);
                upload.batch(batch);
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, sealed: &[u8]) -> Result<(), UnfitDecision> {
        let signed = unseal_letter(&self.keys, sealed)?;
        let is_from_a_device = |upload: &Upload| {
            let signer = signed.verified_json(Purpose::Letter { to: self.keys.id() }).map(|(signer, _)| signer);
            upload.answerers.iter().any(|device| signer == Ok(device.id))
        };
        if signed.unverified::<RollCall>().is_ok() {
            // A request may stay open between an agent's tries, with no gate waiting.
            self.last_busy = Instant::now();
            let waiting = self.gates.values().filter_map(|gate| Some(gate.request.as_ref()?.id)).collect();
            if let Some(upload) = self.upload.as_mut().filter(|upload| is_from_a_device(upload)) {
                upload.tell(|pass| ToApprover::Present { pass, waiting });
            }
            return Ok(());
        }
        let id = Decision::claimed_request(&signed)?;
        phones::keep_answer(self.sandbox, id, &signed);
        if self.tell(id, News::Decision(signed.clone())) {
            return Ok(());
        }
        if self.sandbox.path(earlier::USED).join(id.to_string()).exists() {
            return Err(UnfitDecision::Replayed);
        }
        self.has_twin |= !self.sandbox.is_local
            && !wait::was_asked_here(self.sandbox, id)
            && self.upload.as_ref().is_some_and(is_from_a_device);
        Err(UnfitDecision::Mismatched)
    }
}
