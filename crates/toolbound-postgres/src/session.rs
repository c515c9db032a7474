//! A connection outside the pool, for what lasts as long as a connection does: locks and `LISTEN`.

use std::future::poll_fn;
use std::io;
use std::time::Instant;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::{AsyncMessage, Row};

use crate::database::{Database, Values, described, wait};

pub(crate) struct Session {
    client: ClientWrapper,
    reading: tokio::task::AbortHandle,
}

impl Session {
    /// `on_notice` is given the channel of each notification, and `None` when the connection is lost.
    pub(crate) fn open(
        database: &Database,
        deadline: Instant,
        setup: &str,
        on_notice: impl Fn(Option<&str>) + Send + 'static,
    ) -> io::Result<Self> {
        wait(deadline, async {
            let connecting = database.config.connect(database.tls.clone());
            let (client, mut connection) = connecting.await.map_err(described)?;
            let reading = tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                    if let AsyncMessage::Notification(notice) = message {
                        on_notice(Some(notice.channel()));
                    }
                }
                on_notice(None);
            });
            let session = Self {
                reading: reading.abort_handle(),
                client: ClientWrapper::new(client, reading),
            };
            crate::schema::migrate(&session.client).await?;
            session
                .client
                .batch_execute(setup)
                .await
                .map_err(described)?;
            Ok(session)
        })
    }

    /// A statement that fails closes the connection, and so gives up its locks.
    pub(crate) fn query(
        &self,
        deadline: Instant,
        statement: &str,
        values: Values<'_>,
    ) -> io::Result<Vec<Row>> {
        let rows = wait(deadline, async {
            let prepared = self
                .client
                .prepare_cached(statement)
                .await
                .map_err(described)?;
            self.client
                .query(&prepared, values)
                .await
                .map_err(described)
        });
        if rows.is_err() {
            self.reading.abort();
        }
        rows
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.client.is_closed() || self.reading.is_finished()
    }
}
