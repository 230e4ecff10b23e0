//! Why a call ended before its script answered, as far as the words of well-known programs tell.

use super::loader::INPUT_ENDED;

const NO_HOST: &str = "ssh could not reach the host; check its name and port, and that it is up";
const NO_CLUSTER: &str = "the cluster cannot be reached";
const CUT_INPUT: &str = "the sandbox's input was cut off";

/// Words that show a cause, in lower case, and the cause with its next step. The first row that fits counts.
const CAUSES: &[(&[&str], &str)] = &[
    (
        &["permission denied (", "too many authentication failures"],
        "ssh could not log in; check the user and the key, which `--ssh-option '-i KEY'` names",
    ),
    (&["host key verification failed"], "ssh does not trust the host's key; check it, and connect once by hand"),
    (&["ssh: could not resolve hostname", "ssh: connect to host", "kex_exchange_identification"], NO_HOST),
    (
        &["cannot execute command-line and remote command"],
        "the ssh host has a RemoteCommand; use --ssh HOST in place of --via, which turns that off",
    ),
    (
        &["account is currently not available", "allows sftp connections only"],
        "the account may not run commands; use one that has a shell",
    ),
    (
        &["cannot connect to the docker daemon", "connect to the docker api", "cannot connect to podman"],
        "the container engine cannot be reached; start it",
    ),
    (
        &["is not running", "is paused", "is restarting", "on running containers", "in a completed pod"],
        "the container is not running; start it",
    ),
    (
        &["no such container", "no container with name", "container not found", "(notfound): pods"],
        "the container does not exist; check its name in --via",
    ),
    (&["unable to connect to the server", "the connection to the server"], NO_CLUSTER),
    (&["(forbidden)", "(unauthorized)"], "the cluster refused the command; check the account's rights"),
    (&["input device is not a tty"], "the channel wants a terminal; leave -t out of --via, and put it in --exec-via"),
    (
        &[
            "\"sh\": executable file not found",
            "executable file `sh` not found",
            "execvp sh:",
            "'sh': no such",
            "‘sh’: no such",
        ],
        "the sandbox has no `sh`; use an image that has one",
    ),
];

/// The cause that `said`, the end of a call's output and errors, shows.
pub(super) fn cause(said: &str) -> Option<&'static str> {
    let mut counts = said.split(INPUT_ENDED).skip(1).filter_map(|rest| rest.bytes().next());
    match counts.find(u8::is_ascii_digit) {
        Some(b'0') => return Some("the channel passes no standard input; add -i, as in `docker exec -i`"),
        Some(_) => return Some(CUT_INPUT),
        None => {}
    }
    let said = said.to_lowercase();
    CAUSES.iter().find(|(signs, _)| signs.iter().any(|sign| said.contains(sign))).map(|(_, cause)| *cause)
}

/// Whether `said` shows a cause that trying again will not remove.
pub(super) fn is_lasting(said: &str) -> bool {
    cause(said).is_some_and(|cause| ![NO_HOST, NO_CLUSTER, CUT_INPUT].contains(&cause))
}
