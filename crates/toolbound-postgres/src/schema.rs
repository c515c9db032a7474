//! Makes and migrates the tables.

use std::io;

use tokio_postgres::Client;

use crate::database::{described, permanent};

/// `MIGRATIONS[n]` takes the schema from version `n` to the next. Never edit one; append.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// Brings the schema up to date, or refuses one that is newer. Processes may do this together.
pub(crate) async fn migrate(client: &Client) -> io::Result<()> {
    let found = version(client).await?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        // This is one statement, which checks the version again once it has the lock.
        let statement = format!(
            "DO $migration$ BEGIN
                 PERFORM pg_advisory_xact_lock(hashtext('toolbound'), hashtext('schema'));
                 CREATE TABLE IF NOT EXISTS toolbound_schema (version integer PRIMARY KEY);
                 IF NOT EXISTS (SELECT FROM toolbound_schema WHERE version > {index}) THEN
                     EXECUTE $text${migration}$text$;
                     INSERT INTO toolbound_schema VALUES ({index} + 1);
                 END IF;
             END $migration$"
        );
        client.batch_execute(&statement).await.map_err(described)?;
    }
    refuse_if_newer(found)
}

async fn version(client: &Client) -> io::Result<usize> {
    let exists = "SELECT to_regclass('toolbound_schema') IS NOT NULL";
    let row = client.query_one(exists, &[]).await.map_err(described)?;
    if !row.get::<_, bool>(0) {
        return Ok(0);
    }
    let latest = "SELECT coalesce(max(version), 0) FROM toolbound_schema";
    let row = client.query_one(latest, &[]).await.map_err(described)?;
    Ok(row.get::<_, i32>(0) as usize)
}

pub(crate) fn refuse_if_newer(version: usize) -> io::Result<()> {
    if version <= MIGRATIONS.len() {
        return Ok(());
    }
    Err(permanent(format!(
        "a newer Toolbound has migrated it (schema version {version}); upgrade this one"
    )))
}
