import "lib/owners" as owners;
import "lib/testing" as t;

// The clock starts at midnight UTC on 1 January 2030.

const OVERRUNS = #{ "setpoint.local/simulate-after": "90m" };

fn start(annotations, spec) {
    let usual = #{ schedule: "0 * * * *", timeZone: "UTC", jobTemplate: #{ spec: t::job_spec(annotations, #{}) } };
    apply(t::object("batch/v1", "CronJob", "web", #{ spec: usual + spec }));
}

// The times of day for which there is a Job.
fn runs() {
    list("Job").pluck("metadata.annotations[batch.kubernetes.io/cronjob-scheduled-timestamp]").map(|at| at.sub_string(11, 5))
}

fn suspend_for(length) {
    t::change("CronJob", "web", #{ spec: #{ suspend: true } });
    advance(length);
    t::change("CronJob", "web", #{ spec: #{ suspend: false } });
    advance("1m");
}

fn test_it_runs_on_schedule_and_keeps_the_latest_jobs() {
    start(#{}, #{ successfulJobsHistoryLimit: 2 });
    advance("4h30m");
    assert_eq([runs(), lookup("CronJob", "web").status.lastScheduleTime], [["03:00", "04:00"], "2030-01-01T04:00:00Z"]);
}

fn test_a_run_that_leaves_no_history_is_not_repeated() {
    let seen = [];
    invariant("one run", || { seen = (seen + list("Job").pluck("metadata.uid")).distinct(); seen.len() <= 1 });
    start(#{}, #{ successfulJobsHistoryLimit: 0 });
    advance("1h30m");
    assert_eq([seen.len(), count("Job")], [1, 0]);
}

fn test_the_schedule_follows_its_time_zone() {
    start(#{}, #{ schedule: "0 9 * * *", timeZone: "Asia/Kolkata" });
    advance("12h");
    assert_eq(runs(), ["03:30"]);
}

fn test_allow_lets_runs_overlap() {
    start(OVERRUNS, #{});
    advance("2h10m");
    assert_eq(t::active().len(), 2);
}

fn test_forbid_holds_a_run_until_the_last_has_ended() {
    invariant("one at a time", || t::active().len() <= 1);
    start(OVERRUNS, #{ concurrencyPolicy: "Forbid" });
    advance("2h40m");
    assert_eq(runs(), ["01:00", "02:00"]);
}

fn test_replace_ends_the_last_run() {
    start(OVERRUNS, #{ concurrencyPolicy: "Replace" });
    advance("2h10m");
    assert_eq([runs(), count("Pod")], [["02:00"], 1]);
}

fn test_hazard_of_a_thousand_missed_runs_only_the_latest_is_made_up_for() {
    start(#{}, #{});
    settle();
    jump_clock("1000h30m");
    assert_eq(runs(), ["16:00"]);
}

fn test_a_run_past_its_starting_deadline_is_skipped() {
    start(#{}, #{ startingDeadlineSeconds: 600 });
    suspend_for("1h11m");
    assert_eq(runs(), []);
    suspend_for("50m");
    assert_eq(runs(), ["02:00"]);
}

fn test_hazard_a_schedule_that_never_fires_is_reported() {
    start(#{}, #{ schedule: "0 0 30 2 *" });
    settle();
    assert_eq(events(lookup("CronJob", "web")).pluck("reason"), ["InvalidSchedule"]);
}

// Paris skips 02:30 on 31 March 2030, and has it twice on 27 October.
fn test_hazard_a_daily_run_happens_once_when_the_clocks_change() {
    start(#{}, #{ schedule: "30 2 31,27 3,10 *", timeZone: "Europe/Paris", successfulJobsHistoryLimit: 9 });
    advance("302d");
    assert_eq(runs(), ["01:30", "01:00", "00:30"]);
}

// 1 January 2030 is a Tuesday.
fn test_hazard_sunday_is_seven_too_and_either_day_field_is_enough() {
    start(#{}, #{ schedule: "0 0 3 * 7" });
    advance("7d");
    assert_eq(list("Job").pluck("status.startTime").map(|at| at.sub_string(0, 10)), ["2030-01-03", "2030-01-06"]);
}

fn test_hazard_a_clock_that_is_set_back_repeats_no_run() {
    start(#{}, #{ successfulJobsHistoryLimit: 1 });
    advance("2h10m");
    let before = list("Job").pluck("metadata.uid");
    jump_clock("-2h");
    advance("2h");
    assert_eq(list("Job").pluck("metadata.uid"), before);
    advance("1h");
    assert_eq(runs(), ["03:00"]);
}

fn test_a_period_of_less_than_a_minute_is_kept() {
    start(#{}, #{ schedule: "@every 10s", successfulJobsHistoryLimit: 20 });
    advance("75s");
    assert_eq(count("Job"), 7);
}

fn test_a_job_made_by_hand_is_not_replaced_and_holds_no_run_back() {
    start(OVERRUNS, #{ concurrencyPolicy: "Forbid" });
    let owned = #{ metadata: #{ ownerReferences: [owners::reference(lookup("CronJob", "web"))] } };
    create(t::job(#{ "setpoint.local/simulate": "ready" }, #{}).merged(owned));
    advance("1h10m");
    assert_eq([runs(), count("Job")], [["01:00"], 2]);
    t::change("CronJob", "web", #{ spec: #{ concurrencyPolicy: "Replace" } });
    advance("1h");
    assert_eq([runs(), count("Job"), lookup("CronJob", "web").status.active.len()], [["02:00"], 2, 1]);
}

fn test_the_day_fields_are_read_as_kubernetes_reads_them() {
    let days = |fields| {
        let at = now();
        numbers(0, 4).map(|_n| { at = cron_next(`0 0 ${fields}`, "UTC", at); format_time(at, "%a %d", "UTC") })
    };
    // A step without an end stops at Saturday.
    assert_eq(days.call("* * 1/2"), ["Wed 02", "Fri 04", "Mon 07", "Wed 09"]);
    assert_eq(days.call("* * fri/1"), ["Fri 04", "Sat 05", "Fri 11", "Sat 12"]);
    // If either field has a star, both must match. With a step above one it is no star.
    assert_eq(days.call("*/1 * 1"), ["Mon 07", "Mon 14", "Mon 21", "Mon 28"]);
    assert_eq(days.call("3,* * 1"), ["Mon 07", "Mon 14", "Mon 21", "Mon 28"]);
    assert_eq(days.call("5,9 * */1"), ["Sat 05", "Wed 09", "Tue 05", "Sat 09"]);
    assert_eq(days.call("*/10 * 1"), ["Mon 07", "Fri 11", "Mon 14", "Mon 21"]);
    assert_eq(days.call("1-31 * 1"), ["Wed 02", "Thu 03", "Fri 04", "Sat 05"]);
}
