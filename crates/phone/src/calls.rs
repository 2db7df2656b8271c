//! What the page can ask for.

use std::time::Duration;

use countersign_core::id::{KeyId, Nonce, Signature};
use countersign_core::json::with_unknown_fields;
use countersign_core::keys::{PublicKeys, Purpose};
use countersign_core::memory::{Breadth, Life};
use countersign_core::message::{Choice, Outcome};
use countersign_core::phone::Code;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_inbox::phone::{Draft, News, Next, Pairing};
use countersign_inbox::{Answer, Memory, Rejected, Waiting};
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Fault, Phone, shown};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Code {
        text: String,
    },
    Pair {
        code: String,
        own: PublicKeys,
        allows: KeyId,
    },
    Restore {
        pairing: String,
    },
    Standing,
    Hello {
        nonce: Nonce,
    },
    Stop {
        nonce: Nonce,
    },
    /// The body is an unsealed letter.
    Read {
        age_ms: u64,
    },
    Detail {
        key: String,
    },
    Page {
        key: String,
        page: usize,
    },
    Remembers {
        key: String,
        memory: Remembering,
    },
    Drop {
        key: String,
    },
    Introduce {
        code: String,
        name: String,
    },
    Answer {
        key: String,
        choice: Choice,
        reason: String,
        picks: Vec<Vec<usize>>,
        memory: Remembering,
        midnight: Timestamp,
    },
    Sign {
        signature: Signature,
    },
}

#[derive(Deserialize)]
pub struct Remembering {
    breadth: Option<Breadth>,
    life: Option<Life>,
}

impl From<Remembering> for Memory {
    fn from(Remembering { breadth, life }: Remembering) -> Self {
        Memory { breadth, life: life.unwrap_or_default(), ..Memory::default() }
    }
}

const UNPAIRED: &str = "this phone is not paired";

impl Phone {
    fn pairing(&self) -> Result<&Pairing, &'static str> {
        self.pairing.as_ref().ok_or(UNPAIRED)
    }

    fn find(&self, key: &str) -> Result<&Waiting, Rejected> {
        self.waiting.get(key).ok_or(Rejected::NotWaiting)
    }

    pub(crate) fn carry_out(
        &mut self,
        call: Call,
        body: &[u8],
        now: Timestamp,
        rng: &mut StdRng,
    ) -> Result<(Value, Vec<u8>), Fault> {
        let value = match call {
            Call::Code { text } => json!({ "relay": Code::decode(&text)?.relay }),
            Call::Pair { code, own, allows } => {
                let code = Code::decode(&code)?;
                json!({ "pairing": to_json(&Pairing::new(&code, own, allows)), "pass": code.pass(own) })
            }
            Call::Restore { pairing } => {
                *self = Self { pairing: Some(with_unknown_fields(&pairing)?.0), ..Self::default() };
                Value::Null
            }
            Call::Standing => shown::standing(self.pairing()?),
            Call::Hello { nonce } => String::from_utf8(Purpose::RelayHello.message(&nonce.0))?.into(),
            Call::Stop { nonce } => String::from_utf8(Purpose::Stop.message(&nonce.0))?.into(),
            Call::Read { age_ms } => self.read(body, Duration::from_millis(age_ms), now, rng)?,
            Call::Detail { key } => shown::detail(self.find(&key)?),
            Call::Page { key, page } => self.page(key, page)?,
            Call::Remembers { key, memory } => shown::remembered(self.find(&key)?, &memory.into()),
            Call::Drop { key } => self.drop_request(key)?,
            Call::Introduce { code, name } => {
                self.ask_for_signature(self.pairing()?.introduction(&Code::decode(&code)?, &name))?
            }
            Call::Answer { key, choice, reason, picks, memory, midnight } => {
                let waiting = self.find(&key)?;
                let answers = waiting.answers_for(&picks);
                let answer = Answer { reason: Some(reason), answers, memory: memory.into(), ..Answer::from(choice) };
                self.ask_for_signature(self.pairing()?.answer(waiting, answer, now, Some(midnight), rng)?)?
            }
            Call::Sign { signature } => {
                match self.draft.take().ok_or("nothing waits to be signed")?.finish(signature, rng)? {
                    Next::Send { to, sealed } => return Ok((json!({ "to": to }), sealed)),
                    Next::Sign(draft) => self.ask_for_signature(*draft)?,
                }
            }
        };
        Ok((value, Vec::new()))
    }

    fn ask_for_signature(&mut self, draft: Draft) -> Result<Value, Fault> {
        let wanted = json!({ "signer": draft.signer, "message": String::from_utf8(draft.message())? });
        self.draft = Some(draft);
        Ok(wanted)
    }

    /// A letter that cannot be trusted gives `null`.
    fn read(&mut self, letter: &[u8], age: Duration, now: Timestamp, rng: &mut StdRng) -> Result<Value, Fault> {
        let pairing = self.pairing.as_mut().ok_or(UNPAIRED)?;
        let Ok(news) = Signed::from_bytes(letter).and_then(|signed| pairing.read(&signed, age, now, rng)) else {
            return Ok(Value::Null);
        };
        Ok(match news {
            News::Briefed => {
                let invites = || pairing.briefing.iter().flat_map(|briefing| &briefing.invites);
                let is_void = |waiting: &Waiting| invites().all(|invite| Some(invite.id) != waiting.invite());
                let void = Vec::from_iter(self.waiting.iter().filter(|(_, one)| is_void(one)).map(|(key, _)| key));
                json!({ "kind": "briefed", "pairing": to_json(pairing), "void": void })
            }
            News::Request(waiting) => {
                let key = shown::key(waiting.sandbox().ok_or(Rejected::NotWaiting)?, waiting.request.id);
                // The first stays, so that no second letter under its id can change what is on show.
                shown::waiting(&key, self.waiting.entry(key.clone()).or_insert(*waiting))
            }
            News::Finished { sandbox, invite_name, turn } => shown::finished(sandbox, &invite_name, *turn, now - age),
            News::Closed { sandbox, invite_name, record } => {
                let key = shown::key(sandbox, record.id);
                shown::ended(&key, pairing, &invite_name, *record, now - age)
            }
        })
    }

    fn page(&mut self, key: String, page: usize) -> Result<Value, Fault> {
        let pages = match self.pages.take() {
            Some((laid_out, pages)) if laid_out == key => pages,
            _ => self.find(&key)?.pages(),
        };
        let (_, pages) = self.pages.insert((key, pages));
        Ok(json!({ "rows": shown::rows(pages.get(page).ok_or("there is no such page")?), "pages": pages.len() }))
    }

    fn drop_request(&mut self, key: String) -> Result<Value, Fault> {
        self.pages.take_if(|(laid_out, _)| *laid_out == key);
        let Some(waiting) = self.waiting.remove(&key) else { return Ok(Value::Null) };
        let (invite, record) = (waiting.invite_name.unwrap_or_default(), waiting.request.record(Outcome::Unanswered));
        Ok(shown::ended(&key, self.pairing()?, &invite, record, waiting.deadline))
    }
}
