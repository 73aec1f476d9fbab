//! Kills the daemon at random moments during writes, rollouts, Jobs and its own start. `CRASHES=1000` is the long run.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_until};
use crate::requests::{Api, CONFIG_MAPS, config_map};
use crate::samples::{job, settle, sleepers, sleeping, yaml};

/// What the daemon has acknowledged. A write that got no reply may or may not have happened.
#[derive(Default)]
struct Promises {
    next: u64,
    counter: u64,
    present: BTreeSet<String>,
    absent: BTreeSet<String>,
    acknowledged: usize,
}

impl Promises {
    /// Returns once the daemon is gone.
    fn write(&mut self, api: &Api) -> Option<()> {
        loop {
            let mut send = |method, path: &str, body: &Value| {
                let (code, reply) = api.ask(method, path, body)?;
                assert!(code < 300, "{reply}");
                self.acknowledged += 1;
                Some(())
            };
            self.next += 1;
            let name = format!("w{:08}", self.next);
            send("POST", CONFIG_MAPS, &config_map(&name, &name))?;
            self.present.insert(name);
            send("PATCH", &format!("{CONFIG_MAPS}/counter"), &json!({ "data": { "key": self.next.to_string() } }))?;
            self.counter = self.next;
            if self.present.len() > 20 {
                let oldest = self.present.pop_first()?;
                send("DELETE", &format!("{CONFIG_MAPS}/{oldest}"), &Value::Null)?;
                self.absent.insert(oldest);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn check(&self, api: &Api) {
        let list = api.fetch(CONFIG_MAPS);
        let names = list["items"].as_array().unwrap().iter().map(|it| it["metadata"]["name"].as_str().unwrap().into());
        let names: BTreeSet<String> = names.collect();
        assert!(self.present.is_subset(&names), "lost: {:?}", self.present.difference(&names));
        assert!(self.absent.is_disjoint(&names), "back again: {:?}", self.absent.intersection(&names));
        let counter = api.fetch(&format!("{CONFIG_MAPS}/counter"));
        assert!(counter["data"]["key"].as_str().unwrap().parse::<u64>().unwrap() >= self.counter);
    }
}

/// The lines of a log, none of which may be there twice.
#[track_caller]
fn once_each(project: &Project, log: &str) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    project.read(log).lines().for_each(|line| assert!(seen.insert(line.to_owned()), "{line} is twice in {log}"));
    seen
}

#[test]
fn hazard_crashes_lose_no_acknowledged_write_and_double_no_process_or_job() {
    let crashes = std::env::var("CRASHES").map_or(16, |count| count.parse().unwrap());
    let (mut project, mut random, mut promises) =
        (Project::running("local"), fastrand::Rng::with_seed(1), Promises::default());
    Api::of(&project).must("POST", CONFIG_MAPS, &config_map("counter", "0"));
    project.write("manifests/steady.yaml", yaml(&sleepers("steady", 2, 90_000)));
    project.write("manifests/web.yaml", yaml(&sleepers("web", 3, 100_000)));
    settle(&project);
    let (steady, mut jobs, mut kills) = (sleeping(&project, "90000"), 0, 0);
    let mut start_up = Duration::from_millis(100);

    while kills < crashes {
        if random.u8(..3) == 0 {
            project.write("manifests/web.yaml", yaml(&sleepers("web", 3, 100_000 + kills)));
        }
        if random.bool() {
            // The file stays after its Job has been cleaned up, and must not bring it back.
            let mut job =
                job(&format!("job-{jobs}"), &format!("echo job-{jobs} >>jobs.log; sleep 0.{}", random.u8(..3)));
            job["spec"]["ttlSecondsAfterFinished"] = random.u8(..2).into();
            project.write(&format!("manifests/jobs/{jobs}.yaml"), yaml(&job));
            jobs += 1;
        }
        let api = Api::of(&project);
        std::thread::scope(|scope| {
            scope.spawn(|| promises.write(&api));
            std::thread::sleep(start_up.mul_f64(random.f64() * random.f64() * 4.0).min(Duration::from_secs(2)));
            project.stop(Signal::KILL);
        });
        kills += 1;
        if random.u8(..4) == 0 {
            let mut daemon = project.command(&["run"]).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(start_up.mul_f64(random.f64()));
            daemon.kill().unwrap();
            daemon.wait().unwrap();
            kills += 1;
        }
        let started = Instant::now();
        project.start(&[]);
        start_up = started.elapsed();
        promises.check(&Api::of(&project));
        once_each(&project, "starts.log");
        once_each(&project, "jobs.log");
    }

    settle(&project);
    wait_until("the Jobs to be cleaned up", || project.list("jobs").is_empty() && project.list("pods").len() == 5);
    assert_eq!(once_each(&project, "jobs.log").len(), jobs);
    assert_eq!((sleeping(&project, "90000"), sleeping(&project, "").len()), (steady, 5));
    let (pods, writes) = (once_each(&project, "starts.log").len(), promises.acknowledged);
    assert!(writes > 0);
    project.stop(Signal::TERM);
    assert_eq!(project.processes(), []);
    println!("{kills} kills, {writes} acknowledged writes, {pods} long-running Pods, {jobs} Jobs");
}
