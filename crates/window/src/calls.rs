//! Everything that the page can ask for. The page's types are generated from this list.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::access::{Access, NewInvite, OwnServer};
use crate::agents::{AgentRow, AllowList};
use crate::conversations::{ConversationRow, StoryLine};
use crate::history::{Day, EntryDetail, EntryPage, Facets, Query};
use crate::inbox::{CallPage, Inbox, Remembered, Remembering, Reply, RequestDetail};
use crate::phones::{PhoneCode, PhoneNeeds};
use crate::proposals::{Proposal, Tried};
use crate::rule_form::{Kind, RuleForm};
use crate::rules::{Changed, RuleList};
use crate::settings::{Change, Settings};
use crate::status::Status;
use crate::types::Types;
use crate::{Backend, Fault};

macro_rules! calls {
    ($($name:ident($($argument:ident: $given:ty),*) -> $returned:ty;)*) => {
        #[derive(Deserialize)]
        #[serde(tag = "name", content = "with")]
        #[allow(non_camel_case_types)]
        enum Call {
            $($name { $($argument: $given),* },)*
        }

        impl Backend {
            async fn dispatch(&self, call: Call) -> Result<Value, Fault> {
                match call {
                    $(Call::$name { $($argument),* } => {
                        let returned: $returned = Box::pin(self.$name($($argument),*)).await?;
                        serde_json::to_value(returned).map_err(Fault::failed)
                    })*
                }
            }
        }

        pub(crate) fn signatures(types: &mut Types) -> Vec<String> {
            vec![$({
                let given: &[String] = &[$(format!("{}: {}", stringify!($argument), types.name::<$given>())),*];
                let given = if given.is_empty() { "object".into() } else { format!("{{ {} }}", given.join(", ")) };
                format!("  {}: [{given}, {}];\n", stringify!($name), types.name::<$returned>())
            }),*]
        }
    };
}

calls! {
    status(seen: Option<String>) -> Status;
    set_stopped(on: bool) -> ();
    set_quiet(on: bool) -> ();
    quit() -> ();

    inbox() -> Inbox;
    watch(on: bool) -> ();
    request(id: String) -> RequestDetail;
    request_page(id: String, page: usize) -> CallPage;
    remembers(id: String, memory: Remembering, denial: bool) -> Remembered;
    shown(id: String, version: String) -> ();
    answer(ids: Vec<String>, reply: Reply) -> ();
    allow_on_retry(id: String) -> ();
    dismiss_missed(id: String) -> ();

    conversations() -> Vec<ConversationRow>;
    story(key: String) -> Vec<StoryLine>;
    see_finished() -> ();
    wants_conversations() -> bool;
    pause_conversation(key: String) -> Option<String>;
    stop_conversation(key: String) -> Option<String>;
    resume_conversation(key: String) -> ();

    history(query: Query, before: Option<i64>) -> EntryPage;
    export_history(query: Query) -> String;
    chart(days: u32) -> Vec<Day>;
    facets() -> Facets;
    entry(id: String) -> EntryDetail;

    rules(search: String) -> RuleList;
    rule_form(id: String) -> RuleForm;
    describe_rule(form: RuleForm) -> String;
    save_rule(form: RuleForm) -> Changed;
    accept(toml: String, imported: bool) -> Changed;
    revoke_rule(id: String) -> Changed;
    enforce_rule(id: String) -> Changed;
    undo() -> ();
    try_call(kind: Kind, subject: String, tool: String, folder: String) -> Tried;
    suggestions() -> Vec<Proposal>;

    access() -> Access;
    own_servers() -> Vec<OwnServer>;
    make_invite(invite: NewInvite) -> String;
    revoke_invite(id: String) -> ();
    attend_invite(id: String) -> ();
    device_code() -> String;
    phone_needs() -> PhoneNeeds;
    phone_code(app: String) -> PhoneCode;
    connect_tunnel(address: String, port: u16) -> ();
    revoke_device(id: String) -> ();

    agents() -> Vec<AgentRow>;
    gate_agents(names: Vec<String>) -> ();
    protect_agents(names: Vec<String>) -> ();
    ungate_agent(name: String) -> ();
    allow_lists() -> Vec<AllowList>;
    sample_request() -> String;

    settings() -> Settings;
    change_setting(change: Change) -> ();
}

impl Backend {
    pub(crate) async fn attend(self: Arc<Self>, call: Value) -> Result<Value, Fault> {
        match serde_json::from_value(call).map_err(Fault::bad_input)? {
            // It waits for a change, and ends with the window.
            call @ Call::status { .. } => self.dispatch(call).await,
            // In a task of its own, so that closing the window cannot stop a change half way.
            call => tokio::spawn(async move { self.dispatch(call).await }).await.map_err(Fault::failed)?,
        }
    }
}
