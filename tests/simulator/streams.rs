//! Answers that are streamed.

use std::future::pending;
use std::time::Duration;

use circuit_runtime::circuit_breaker;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::time::sleep;

use crate::dependency::Reply;
use crate::protection::{Answer, Error};

const ITEMS: u32 = 3;

type Opened = Result<BoxStream<'static, Answer>, Error>;

/// The stream opens at once, unless the call fails or hangs before that.
pub async fn open(Reply { after, is_ok, flows_for }: Reply) -> Opened {
    let end = move |after: Option<f64>| async move {
        let Some(after) = after else { return pending().await };
        sleep(Duration::from_secs_f64(after)).await;
        if is_ok { Ok(()) } else { Err(Error::Failed) }
    };
    let Some(flows_for) = flows_for else {
        return end(after).await.map(|()| stream::empty().boxed());
    };
    let item = move |_| async move {
        sleep(Duration::from_secs_f64(flows_for) / ITEMS).await;
        Ok(())
    };
    let items = stream::iter((0..ITEMS).filter(move |_| flows_for > 0.0)).then(item);
    Ok(items.chain(stream::once(end(after.map(|it| it - flows_for)))).boxed())
}

#[circuit_breaker(name = "ours", stream = true)]
pub async fn guarded(open: impl Future<Output = Opened>) -> Opened {
    open.await
}

#[circuit_breaker(name = "spelt-out", failure_rate = 50, stream = true)]
pub async fn spelt_out(open: impl Future<Output = Opened>) -> Opened {
    open.await
}

pub async fn read(open: impl Future<Output = Opened>) -> Answer {
    open.await?.try_collect().await
}
