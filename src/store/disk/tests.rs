use super::*;
use crate::store::{Environment, Store};

fn contents(snapshot: Snapshot) -> impl PartialEq + std::fmt::Debug {
    (snapshot.objects, snapshot.notes)
}

/// A closed state folder with some pages of objects.
fn filled() -> (tempfile::TempDir, Snapshot) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), Environment::default(), |_| None).unwrap();
    for n in 0..40 {
        let metadata = map! { "name": format!("c{n}"), "namespace": "default" };
        let object = map! { "metadata": metadata, "data": { "text": "x".repeat(n * n * 20) } };
        store.create(KindId::CONFIG_MAP, object, "test").unwrap();
    }
    store.close();
    (folder, store.snapshot())
}

#[test]
fn random_damage_is_refused_and_left_alone_or_does_no_harm() {
    let (folder, whole) = filled();
    let path = folder.path().join(FILE);
    let (good, mut random, mut refusals) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(7), 0);
    for round in 0..150 {
        let (mut bytes, at) = (good.clone(), random.usize(..good.len()));
        match round % 5 {
            0 => bytes.truncate(at),
            1 => bytes[at..(at + 4096).min(good.len())].fill(0),
            // The head of a page says where its rows are.
            2 => bytes[at / 16384 * 16384 + random.usize(..16)] ^= 1 << random.u8(..8),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
        fs::write(&path, &bytes).unwrap();
        match read_state(folder.path()) {
            Ok(read) => assert!(contents(read) == contents(whole.clone()), "round {round} was misread"),
            Err(error) => {
                assert!(matches!(error, DiskError::Damaged { .. }), "round {round}: {error}");
                assert!(Disk::open(folder.path()).is_err());
                refusals += 1;
            }
        }
        assert!(fs::read(&path).unwrap() == bytes, "round {round} was written to");
    }
    assert!(refusals > 75, "only {refusals} were refused");
}

#[test]
fn a_log_without_its_database_is_not_taken_for_a_fresh_start() {
    let (folder, _) = filled();
    fs::rename(folder.path().join(FILE), folder.path().join(LOG)).unwrap();
    assert!(matches!(Disk::open(folder.path()), Err(DiskError::Damaged { .. })));
    fs::write(folder.path().join(FILE), "").unwrap();
    assert!(matches!(Disk::open(folder.path()), Err(DiskError::Damaged { .. })));
    assert!(folder.path().join(LOG).exists());
}

#[test]
fn a_restored_backup_has_the_same_contents_under_a_higher_version() {
    let (folder, whole) = filled();
    let backup = folder.path().join("backup.db");
    write_backup(&backup, &whole).unwrap();
    assert!(matches!(write_backup(&backup, &Snapshot::default()), Err(DiskError::Exists(_))));

    let (other, replaced) = filled();
    let replacement = Replacement::of_backup(other.path(), read_backup(&backup).unwrap(), 5_000_000).unwrap();
    let kept = replacement.install().unwrap().unwrap();
    let restored = read_state(other.path()).unwrap();
    assert!(restored.version > 5_000_000);
    assert!(contents(restored) == contents(whole));
    assert!(contents(read_backup(&kept.join(FILE)).unwrap()) == contents(replaced));
}

#[test]
fn a_file_that_is_mostly_free_shrinks_at_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), Environment::default(), |_| None).unwrap();
    store.set_note("test", "large", Some("x".repeat(20 << 20).into()));
    store.durable_blocking().unwrap();
    store.set_note("test", "large", None);
    store.close();
    let size = || folder.path().join(FILE).metadata().unwrap().len();
    assert!(size() > 20 << 20);
    Store::open(folder.path(), Environment::default(), |_| None).unwrap().close();
    assert!(size() < 1 << 20);
}

#[test]
fn a_lock_that_is_about_to_be_let_go_does_not_stop_a_start() {
    let folder = tempfile::tempdir().unwrap();
    let held = super::lock(folder.path()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(30));
            drop(held);
        });
        assert!(super::Disk::open(folder.path()).is_ok());
    });
}
