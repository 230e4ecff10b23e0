//! Every test that goes through the public API or the binary. They share one executable, which links once.

mod support;

mod api;
mod archives;
mod channels;
mod cli;
mod cost;
mod crashes;
mod docs;
mod fence;
mod fleet;
mod formats;
mod git;
mod holds;
mod images;
mod layout;
mod lifecycle;
mod limits;
mod loss;
mod merge;
mod properties;
mod provider;
mod ready;
mod recover;
mod released;
mod retry;
mod review;
mod scope;
mod sequences;
mod serve;
mod stage;
mod stalls;
#[cfg(feature = "system-tests")]
mod terminal;
mod transfer;
mod transports;
mod turns;
mod users;
