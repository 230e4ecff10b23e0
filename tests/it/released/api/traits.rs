//! The traits of each type. Those of the sets of names are in `names.rs`.

use std::fmt::{Debug, Display};
use std::io;
use std::sync::Arc;

use copyback::testing::{Fault, Faulty, LockHolder};
use copyback::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Plain;

macro_rules! implements {
    ($($type:ty),+: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

implements! {
    Attempt, CommandOutcome, Conflict, FileChange, HistoryRow, HookOutcome, Notice, RefChange, Skipped, Suggestion,
    Warning, WorkspacePath: Plain + Clone + Debug + Eq + Serialize + DeserializeOwned + JsonSchema
}
implements! { Event, Report: Plain + Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema }
implements! { Notice, WorkspacePath: Display }
implements! { Ending, Fault: Plain + Copy + Debug + Eq }
implements! { Diff, HookContext, Sweep: Plain + Clone + Debug }
implements! { FileStat: Plain + Clone + Debug + Serialize }
implements! { Error: Plain + Clone + std::error::Error }
implements! { io::Error: From<Error> }
implements! { Limit: strum::VariantArray }
implements! { Cancel: Plain + Clone + Debug }
implements! { ExecOptions, LockHolder: Plain + Debug }
implements! { Engine, Reach, RestoreOptions, Run, StageOptions: Send + Sync + Unpin + Clone + Debug + 'static }
implements! { Cancel, Reach, RestoreOptions, Sweep: Default }
implements! { Call: Send + Unpin + Debug + 'static }
implements! { CommandTransport, Faulty<CommandTransport>: Plain + Clone + Debug + Transport }
implements! { Arc<Own>, Faulty<Own>: Transport }

/// A transport needs this one method, and no other trait. Its future need not be `Sync` or `'static`.
struct Own(i32);

impl Transport for Own {
    async fn run(&self, call: Call) -> io::Result<Ending> {
        drop(call);
        Ok(Ending::Exited(self.0))
    }
}

/// What code that is generic over transports may rely on.
#[expect(dead_code)]
fn any_transport<T: Transport>(transport: &T, call: Call) -> impl Future<Output = io::Result<Ending>> + Send {
    fn is_shared<T: Send + Sync + 'static>() {}
    fn is_transport<T: Transport>() {}
    is_shared::<T>();
    is_transport::<Arc<T>>();
    is_transport::<Faulty<T>>();
    transport.run(call)
}

const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(Result<u8, i8>) -> std::result::Result<u8, i8> = |result| result;
const _: fn(&mut HookError) -> &mut Box<dyn std::error::Error + Send + Sync> = |error| error;
