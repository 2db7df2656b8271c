//! Going through all of history that fits a filter, oldest first and a page at a time.

use crate::history::{Entry, Filter, Item, Position};
use crate::{Error, Reader};

const PAGE: u32 = 500;

impl Reader {
    pub async fn each_call<E: From<Error>>(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        let calls_only = |item: &Item| if let Item::Call(entry) = item { visit(entry) } else { Ok(()) };
        self.each_item(filter, None, calls_only).await.map(drop)
    }

    /// Returns whether anything after `start` fitted.
    pub async fn each_item<E: From<Error>>(
        &self,
        filter: &Filter,
        start: Option<Position>,
        mut visit: impl FnMut(&Item) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut after = start;
        loop {
            let page = self.onward(filter, after, PAGE).await?;
            page.iter().try_for_each(&mut visit)?;
            after = page.last().map(Item::position).or(after);
            if page.len() < PAGE as usize {
                return Ok(after != start);
            }
        }
    }
}
