//! What cannot repeat still works, and leaves a caveat.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::{assert_caveat, icount_run, shell, situation};
use crate::harness::*;

/// Runs the guest while `peer` talks to it, and gives its profile.
fn with_peer(guest: &Guest, peer: impl FnOnce(&mut Running)) -> Profile {
    let profile = guest.folder().join("profile");
    let mut running = Running::start(&mut guest.command(Some(icount_run(&[], &profile))));
    peer(&mut running);
    running.finish(&[]).success();
    Profile::read(profile)
}

fn answer_ping(mut stream: TcpStream) {
    let mut word = [0; 4];
    stream.read_exact(&mut word).unwrap();
    assert_eq!(&word, b"ping");
    stream.write_all(b"pong").unwrap();
}

#[test]
fn a_guest_reaches_a_server_outside() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let guest = situation(&["calls", &listener.local_addr().unwrap().port().to_string()]);
    let profile = with_peer(&guest, |_| answer_ping(listener.accept().unwrap().0));
    assert_caveat(&profile, "socket outside the run");
}

#[test]
fn a_client_outside_reaches_a_guest() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let profile = with_peer(&situation(&["answers", &address.port().to_string()]), |_| {
        let attempt = |_| {
            TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok()
        };
        answer_ping((0..3000).find_map(attempt).expect("the guest listens"));
    });
    assert_caveat(&profile, "socket outside the run");
}

#[test]
fn a_pipe_that_waits_for_an_answer_is_read_short() {
    let profile = with_peer(&Guest::installed("cat"), |running| {
        let mut replies = BufReader::new(running.child.stdout.as_mut().unwrap()).lines();
        for word in ["one", "two"] {
            writeln!(running.child.stdin.as_mut().unwrap(), "{word}").unwrap();
            assert_eq!(replies.next().unwrap().unwrap(), word);
        }
    });
    assert_caveat(&profile, "input pipe stalled");
}

#[test]
fn a_terminal_works() {
    assert_caveat(&situation(&["terminal"]).counted(&[]).success().profile, "terminal");
}

#[test]
fn an_outsiders_file_lock_is_respected() {
    let guest = shell("flock --nonblock lock true || echo refused");
    let lock = File::create(guest.folder().join("lock")).unwrap();
    lock.lock().unwrap();
    let counted = guest.counted(&[]);
    assert_eq!(counted.output.stdout, "refused\n");
    assert_caveat(&counted.profile, "file lock");
}
