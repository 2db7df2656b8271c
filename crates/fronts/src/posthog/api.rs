//! The part of PostHog's API that is about one run of one task.

use std::time::Duration;

use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_mcp::upstream::http;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::ledger::Answer;

pub const KEY_VARIABLE: &str = "POSTHOG_PERSONAL_API_KEY";

const TIMEOUT: Duration = Duration::from_secs(60);
const SHAPE: &str = "give the run's address, as https://us.posthog.com/api/projects/PROJECT/tasks/TASK/runs/RUN";

pub enum Trouble {
    Passing(String),
    Lasting(String),
}

pub struct Api {
    client: Client,
    key: HeaderValue,
    /// Both end in a slash.
    task: String,
    run: String,
    pub run_id: String,
    /// Where the person sees the run.
    pub page: String,
}

pub fn is_final(status: &Value) -> bool {
    matches!(status.as_str(), Some("completed" | "failed" | "cancelled"))
}

impl Api {
    pub fn new(address: &str) -> Result<Self, Refusal> {
        let bad = |why: &str| Refusal::BadInput(why.to_owned());
        let url = Url::parse(address).map_err(|_| bad(SHAPE))?;
        let steps: Vec<_> = url.path().split('/').filter(|step| !step.is_empty()).collect();
        let (["api", "projects", project, "tasks", task, "runs", run_id]
        | ["api", "projects", project, "tasks", task, "runs", run_id, "stream"]) = steps[..]
        else {
            return Err(bad(SHAPE));
        };
        if !(url.scheme() == "https" || url.scheme() == "http" && http::is_loopback(&url)) {
            return Err(bad("the address must begin with https://, since your key is sent to it"));
        }
        let key = std::env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty());
        let key = key.and_then(|key| HeaderValue::try_from(format!("Bearer {}", key.trim())).ok());
        let mut key =
            key.ok_or_else(|| bad(&format!("set {KEY_VARIABLE} to a PostHog key that may read and write tasks")))?;
        key.set_sensitive(true);
        let site = url.origin().ascii_serialization();
        let page = format!("{site}/project/{project}/tasks/{task}?runId={run_id}");
        let task = format!("{site}/api/projects/{project}/tasks/{task}/");
        Ok(Self {
            client: http::client(&url, false)?,
            key,
            run: format!("{task}runs/{run_id}/"),
            task,
            page,
            run_id: run_id.into(),
        })
    }

    pub fn address(&self) -> &str {
        &self.run
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Trouble> {
        let unreachable = |cause: String| Trouble::Passing(format!("cannot reach PostHog: {cause}"));
        let sent = tokio::time::timeout(TIMEOUT, request.header(AUTHORIZATION, self.key.clone()).send()).await;
        let response = sent
            .map_err(|_| unreachable("it does not answer".into()))?
            .map_err(|error| unreachable(http::cause(error)))?;
        match response.status() {
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(Trouble::Lasting(format!(
                "PostHog refused the key in {KEY_VARIABLE} ({status}); it needs the scopes task:read and task:write"
            ))),
            status if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                Err(unreachable(format!("it answered {status}")))
            }
            _ => Ok(response),
        }
    }

    /// `None` if there is none. The stream then says whether the address is wrong.
    async fn document(&self, url: &str) -> Result<Option<Value>, Trouble> {
        let response = self.send(self.client.get(url).timeout(TIMEOUT)).await?;
        Ok(if response.status().is_success() { http::document(response).await.ok() } else { None })
    }

    /// As `owner/name`, on GitHub.
    pub async fn repository(&self) -> Result<Option<String>, Trouble> {
        Ok(self.document(&self.task).await?.and_then(|task| Some(task["repository"].as_str()?.to_owned())))
    }

    pub async fn has_ended(&self) -> Result<bool, Trouble> {
        Ok(self.document(&self.run).await?.is_some_and(|run| is_final(&run["status"])))
    }

    /// The events after `last_event`, or all that PostHog still has.
    pub async fn stream(&self, last_event: Option<&str>) -> Result<Response, Trouble> {
        let mut request = self.client.get(format!("{}stream/", self.run)).header(ACCEPT, "text/event-stream");
        if let Some(id) = last_event.and_then(|id| HeaderValue::try_from(id).ok()) {
            request = request.header("last-event-id", id);
        }
        let response = self.send(request).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => {
                Err(Trouble::Lasting(format!("PostHog has no stream for this run ({status}); check its address")))
            }
        }
    }

    /// Returns PostHog's words if the run did not take the answer.
    pub async fn respond(&self, request_id: &str, answer: &Answer) -> Result<Option<String>, Trouble> {
        let mut params = json!({ "requestId": request_id, "optionId": answer.option });
        if let Some(reason) = &answer.reason {
            params["customInput"] = reason.as_str().into();
        }
        let command = json!({ "jsonrpc": "2.0", "id": format!("countersign-{request_id}"), "method": "permission_response", "params": params });
        let request = self.client.post(format!("{}command/", self.run)).timeout(TIMEOUT);
        let response = self.send(request.header(CONTENT_TYPE, "application/json").body(command.to_string())).await?;
        let status = response.status();
        let reply =
            http::document(response).await.map_err(|cause| format!("PostHog did not confirm an answer: {cause}"));
        let words =
            |error: &Value| one_line(error["message"].as_str().or(error.as_str()).unwrap_or(status.as_str()), 200);
        match reply {
            Ok(reply) if status.is_success() => Ok(reply.get("error").filter(|error| !error.is_null()).map(words)),
            // PostHog gives these for an answer that the run will never take.
            reply if matches!(status, StatusCode::BAD_REQUEST | StatusCode::CONFLICT) => {
                Ok(Some(words(&reply.unwrap_or_default()["error"])))
            }
            Ok(reply) => {
                Err(Trouble::Passing(format!("PostHog did not pass an answer on: {}", words(&reply["error"]))))
            }
            Err(cause) => Err(Trouble::Passing(cause)),
        }
    }
}
