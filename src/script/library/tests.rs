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

#[test]
fn regular_expressions_test_capture_and_replace() {
    check(&[
        (r#"["a1".matches(`\d`), "a1".matches(`^\d`)]"#, "[true,false]"),
        (r#"["v1.2".captures(`(\d)\.(\d)(-rc)?`), "x".captures(`\d`)]"#, r#"[["1.2","1","2",null],null]"#),
        (r#""k=v".named_captures(`(?<key>\w)=(?<value>\w)`)"#, r#"{"key":"k","value":"v"}"#),
        (r#""a1b22".all_matches(`\d+`)"#, r#"["1","22"]"#),
        (r#""é1b22".replace_matches(`(\d+)`, "<$1>$$")"#, r#""é<1>$b<22>$""#),
    ]);
}

#[test]
fn urls_versions_numbers_times_and_documents_have_their_usual_forms() {
    check(&[
        (r#"["a b/é~".url_encode(), "a%20b+".url_decode()]"#, r#"["a%20b%2F%C3%A9~","a b+"]"#),
        (r#"#{ q: "a&b", n: [1, 2], none: () }.to_query()"#, r#""n=1&n=2&q=a%26b""#),
        (r#"parse_query("?a=1+2&b=%26")"#, r#"{"a":"1 2","b":"&"}"#),
        (
            r#"let all = ["v1.10.0", "1.9.0", "1.10.0-rc.1"]; all.sort(|a, b| compare_versions(a, b)); all"#,
            r#"["1.9.0","1.10.0-rc.1","v1.10.0"]"#,
        ),
        (
            r#"[version_matches("1.4.2", ">=1.2, <2"), parse_version("latest"), parse_version("v2.0.1").patch]"#,
            "[true,null,1]",
        ),
        (
            r#"[format_number(3, "%.2f"), format_number(42, "%05d"), format_number(255, "0x%x"), format_bytes(1536)]"#,
            r#"["3.00","00042","0xff","1.5 KiB"]"#,
        ),
        (r#"format_time("2026-07-01T10:00:00Z", "%F %H:%M %Z", "Europe/Paris")"#, r#""2026-07-01 12:00 CEST""#),
        (r#"parse_time("2026-01-02 12:00", "%F %H:%M", "Europe/Paris").timestamp()"#, r#""2026-01-02T11:00:00Z""#),
        (r#"parse_time("2026-01-02 12:00 +0200", "%F %H:%M %z", "UTC").timestamp()"#, r#""2026-01-02T10:00:00Z""#),
        (r#"[#{ a: 1 }, [2], "x"].to_yaml_all().parse_yaml_all()"#, r#"[{"a":1},[2],"x"]"#),
        // The second case of RFC 4231.
        (
            r#"hmac_sha256("Jefe", "what do ya want for nothing?")"#,
            r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#,
        ),
        (r#"[bytes_from_base64("//4=").to_base64(), "a".to_blob().sha256() == "a".sha256()]"#, r#"["//4=",true]"#),
    ]);
}

#[test]
fn a_template_leaves_no_blank_lines_and_escapes_nothing() {
    let template = r#""{% for x in all %}\n  {% if x.on %}\n<{{ x.name }}> {{ x.on }}\n  {% endif %}\n{% endfor %}\n{{ z | default(1) }}\n""#;
    check(&[(
        &format!(r#"render({template}, #{{ all: [#{{ name: "a&", on: true }}, #{{ name: "b" }}] }})"#),
        r#""<a&> true\n1\n""#,
    )]);
}

#[test]
fn the_toolbox_names_what_it_cannot_use() {
    for (expression, part) in [
        (r#""a".matches("(")"#, "is not a regular expression: unclosed group"),
        (r#"render("a\n{{ nmae }}", #{ name: 1 })"#, "line 2 of the template, `{{ nmae }}`"),
        (r#"render("{{ name }}", #{ name: () })"#, "it is ()"),
        (r#"render("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", #{})"#, "fuel"),
        (r#"format_number(1.5, "%d")"#, "is no format for 1.5"),
        (r#"format_number(1, "%99999999d")"#, "at most three digits"),
        (r#"compare_versions("1.2", "1.2.3")"#, "is not a version"),
        (r#"format_time(0, "%F", "Mars/Base")"#, "not a time zone"),
        (r#"read_certificate("LS0t")"#, "no certificate in PEM"),
        (r#"hmac_sha256((), "a")"#, "a key is text or a blob, and not ()"),
    ] {
        let error = run(expression).unwrap_err().to_string();
        assert!(error.contains(part), "{expression}: {error}");
    }
}
