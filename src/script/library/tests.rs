use rhai::Dynamic;

use crate::script::engine::ENGINE;
use crate::script::value::{ScriptResult, to_value};

const PODS: &str = r#"let pods = [
    #{ name: "a", node: "x", cost: "10", cpu: "500m", ports: [#{ n: 1 }, #{ n: 2 }] },
    #{ name: "b", node: "y", cost: "-1", cpu: "1" },
    #{ name: "c", node: "y" },
    #{ name: "d", cost: "9" },
];"#;

/// The value as JSON, so that the text `"1"` differs from the number.
fn run(expression: &str) -> ScriptResult<String> {
    Ok(to_value(&ENGINE.eval::<Dynamic>(&format!("{PODS} {expression}"))?)?.to_string())
}

fn check(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(run(expression).unwrap(), *expected, "{expression}");
    }
}

#[test]
fn lists_are_filtered_read_and_reshaped_by_path() {
    check(&[
        (r#"pods.where("node", ["x", ()]).pluck("name")"#, r#"["a","d"]"#),
        (r#"pods.without(#{ node: "y" }).pluck("name")"#, r#"["a","d"]"#),
        (r#"pods.where("name", #{ above: "b" }).count(#{ cost: () })"#, "1"),
        (r#"pods.total("ports.n")"#, "3"),
        (
            r#"[pods[2].plus("a.b", 1), pods[2].labels.plus("k", "v")]"#,
            r#"[{"a.b":1,"name":"c","node":"y"},{"k":"v"}]"#,
        ),
        (
            r#"pods.take(2).reshape(#{ at: ["$node"], first: "$ports.n", sign: "$$" })"#,
            r#"[{"at":["x"],"first":1,"sign":"$"},{"at":["y"],"sign":"$"}]"#,
        ),
    ]);
}

#[test]
fn sorting_reads_numbers_in_text_and_keeps_ties_in_order() {
    check(&[
        (r#"pods.order_by(["cost"]).pluck("name")"#, r#"["b","c","d","a"]"#),
        (r#"pods.order_by([#{ first: #{ node: () } }, #{ commonest: "node" }]).pluck("name")"#, r#"["d","b","c","a"]"#),
        (r#"pods.partition_by(["node"]).map(|group| group.len())"#, "[1,2,1]"),
        (r#"pods.group_by("node").keys()"#, r#"["x","y"]"#),
        (r#"[pods.pluck("cost").lowest(), pods.pluck("cost").highest(), [(), 3].lowest()]"#, r#"["-1","10",3]"#),
        (r#"[].highest() == ()"#, "true"),
    ]);
}

#[test]
fn one_more_item_changes_one_shard() {
    let changed = r#"
        let shards = |count| numbers(0, count).map(|n| #{ n: n }).shard("n", 10);
        let before = shards.call(70);
        [before.len(), shards.call(71).except(before).len()]"#;
    check(&[(changed, "[8,1]")]);
}

#[test]
fn plain_lists_work_as_sets() {
    check(&[
        ("[1, 2, 2, 3, 2].duplicates() + [1, 2, 1].distinct()", "[2,1,2]"),
        ("[[1, 2, 3].except([2]), [1, 2, 3].shared_with([3, 4])]", "[[1,3],[3]]"),
        (r#"numbers(1, 3).prefixed("db-").join(" ")"#, r#""db-1 db-2""#),
        (r#"pods.pluck("node").tally()"#, r#"{"x":1,"y":2}"#),
    ]);
}

#[test]
fn maps_are_merged_and_compared() {
    check(&[
        ("#{ a: #{ b: 1, c: 2 } }.merged(#{ a: #{ b: (), d: 3 } })", r#"{"a":{"c":2,"d":3}}"#),
        ("changes(#{ a: 1, b: 2 }, #{ b: 2, c: 3 })", r#"{"a":null,"c":3}"#),
        (
            r#"[[].or_unset(), "".or_unset(), 0.or_unset(), pods[0].only(["name", "none"])]"#,
            r#"[null,null,0,{"name":"a"}]"#,
        ),
    ]);
}

#[test]
fn amounts_are_exact_and_portions_round_as_asked() {
    check(&[
        (r#"pods.total_quantity("cpu") / 3"#, r#""500m""#),
        (r#"quantity("1Gi") > quantity("1G")"#, "true"),
        (r#"[portion_up("25%", 10), portion_down("25%", 10), portion_up(7, 1)]"#, "[3,2,7]"),
        (r#"[whole_number("12"), whole_number("x"), whole_number(())]"#, "[12,null,null]"),
    ]);
}

#[test]
fn index_sets_are_spelt_as_ranges() {
    check(&[
        (r#"(index_set("0-2,9") + index_set([3, "5", 6])).to_string()"#, r#""0-3,5,6,9""#),
        (r#"index_set("0-9").except(index_set("2-7")).below(9).to_string()"#, r#""0,1,8""#),
        (r#"index_set("0,2-4").gaps(7, 9)"#, "[1,5,6]"),
        (r#"[3 in index_set("2-4"), 5 in index_set("2-4,6")]"#, "[true,false]"),
    ]);
}

#[test]
fn a_daily_schedule_fires_once_when_the_clocks_change() {
    let runs = |from: &str| {
        format!(
            r#"let first = cron_next("30 2 * * *", "Europe/Paris", "{from}");
            let second = cron_next("30 2 * * *", "Europe/Paris", first);
            [first, second, cron_last("30 2 * * *", "Europe/Paris", first + 7200)].map(|at| timestamp(at))"#
        )
    };
    check(&[
        (&runs("2026-03-28T12:00:00Z"), r#"["2026-03-29T01:00:00Z","2026-03-30T00:30:00Z","2026-03-29T01:00:00Z"]"#),
        (&runs("2026-10-24T12:00:00Z"), r#"["2026-10-25T00:30:00Z","2026-10-26T01:30:00Z","2026-10-25T00:30:00Z"]"#),
    ]);
}

#[test]
fn schedules_read_as_in_crontab() {
    let next =
        |schedule: &str| run(&format!(r#"timestamp(cron_next("{schedule}", "UTC", "2026-01-01T00:00:00Z"))"#)).unwrap();
    let schedules = ["0 0 * * 7", "0 0 ? * SUN", "0 0 20 * 5", "@midnight", "@every 90m", "5/20 * * * *"];
    let expected = ["04T00:00", "04T00:00", "02T00:00", "02T00:00", "01T01:30", "01T00:05"];
    assert_eq!(schedules.map(next), expected.map(|time| format!(r#""2026-01-{time}:00Z""#)));
    check(&[(r#"[cron_next("0 0 30 2 *", "UTC", 0), cron_last("0 0 30 2 *", "UTC", 1e9)]"#, "[null,null]")]);
}

#[test]
fn encodings_come_back_as_they_went() {
    check(&[
        (r#""héllo".to_base64().from_base64()"#, r#""héllo""#),
        (r#"parse_yaml(#{ a: [1, "2"], no: "no" }.to_yaml())"#, r#"{"a":[1,"2"],"no":"no"}"#),
        ("random_secret(300).len()", "300"),
    ]);
}

/// These end up in the names of ReplicaSets, so a change would restart every Pod.
#[test]
fn hashes_never_change() {
    check(&[("[short_hash(#{ b: 1, a: 2 }), hash_number(1, 1000)]", r#"["5w8jnbsggq",96]"#)]);
}

#[test]
fn bad_arguments_say_what_to_write() {
    let cases = [
        (r#"quantity("lots")"#, "not a quantity"),
        (r#"pods.order_by([#{ biggest: "cost" }])"#, "can't sort by"),
        (r#"pods.total("cpu")"#, "total_quantity"),
        ("numbers(0, 1 << 40)", "too long"),
        ("time(())", "not a time"),
    ];
    for (expression, complaint) in cases {
        assert!(run(expression).unwrap_err().to_string().contains(complaint), "{expression}");
    }
}
