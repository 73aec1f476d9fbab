use std::path::Path;
use std::sync::Arc;

use rhai::{ASTNode, Expr};

use crate::object::Findings;
use crate::script::as_written::{self, functions_of, visit};
use crate::script::{Script, Sources, check, define_kinds, is_test_file, limits, load, load_all};
use crate::store::{Environment, Store};

const SITE: &str = r#"import "lib/m" as m; import "lib/pods" as pods;
    const CONTROLS = #{
        apiVersion: "example.com/v1", kind: "Site", effects: #{ http: ["https://a.example"], folders: ["out"] },
        schema: #{ replicas: "integer", tags: #{ type: "array", items: "string" }, free: "object" },
        status: #{ phase: "string" },
    };
    let outside = 1;
    fn spec_of(object) { object.spec }
    fn clean(text) { text.trim() }"#;
const MODULE: &str =
    "export const KIND = \"Job\"; const OWN = 1; fn each(items, work) { for it in items { work.call(it) } }";

fn findings_in(sources: &Sources, scripts: &[Arc<Script>], with_built_ins: bool) -> Findings {
    let store = Store::in_memory(Environment::default());
    assert_eq!(define_kinds(&store, scripts), []);
    check(sources, scripts, &store.kinds().with_metrics(), None, with_built_ins)
}

fn findings(script: &str) -> Vec<String> {
    let sources =
        Sources::default().with_only([("it.rhai".into(), script.into()), ("lib/m.rhai".into(), MODULE.into())]);
    let script = load(&sources, |name| name == "it").remove(0).1.unwrap_or_else(|error| panic!("{error}"));
    let Findings { errors, warnings } = findings_in(&sources, &[script], false);
    errors.iter().map(ToString::to_string).chain(warnings.iter().map(|it| format!("warning: {it}"))).collect()
}

fn in_reconcile(code: &str) -> Vec<String> {
    findings(&format!("{SITE}\nfn reconcile(site) {{ {code} }}"))
}

#[track_caller]
fn assert_one(found: &[String], expected: &str, code: &str) {
    let is_alike = |found: &String| found.starts_with("warning") == expected.starts_with("warning: ");
    let says = |found: &String| found.contains(expected.trim_start_matches("warning: "));
    assert!(matches!(found, [one] if is_alike(one) && says(one)), "{code}\n{found:#?}");
}

#[test]
fn a_slip_is_named_with_its_place_and_the_nearest_right_word() {
    let cases = [
        ("site.spec.replcas", "it.rhai:10:32: Site has no field `spec.replcas`; did you mean `replicas`?"),
        ("site.spec[\"replcas\"]", "did you mean `replicas`?"),
        ("site.status?.phas", "Site has no field `status.phas`"),
        ("let s = spec_of(site); s.owner", "it has free, replicas, tags"),
        (r#"lookup("Deployment", "a").spec.containers"#, "did you mean `template.spec.containers`?"),
        (r#"for pod in list("Pod") { for c in pod.spec.containers { c.imag } }"#, "`spec.containers[].imag`"),
        (r#"let n = 1; list("Pod").filter(|pod| pod.spec.prority > n)"#, "did you mean `priority`?"),
        (r#"m::each(list(m::KIND), |job| job.status.faild)"#, "Job has no field `status.faild`"),
        (r#"pods::owned(#{}).order_by(["metadata.name"])[0].spc"#, "Pod has no field `spc`"),
        (r#"list("Pod").group_by("spec.nodeName").values()[0].get(0)?.stats"#, "did you mean `status`?"),
        (r#"let s = #{ all: [] }; s.all.push(lookup("Pod", "a")); s.all[0].spec.nodename"#, "`nodeName`"),
        (r#"list("Pod").metadata"#, "this is a list, so it has no `metadata`"),
        (r#"resolve(site.spec.free).metadata.nme"#, "an object has no field `metadata.nme`"),
        ("let sizes = #{ small: 1 }; sizes.smal", "this map has no `smal`; did you mean `small`?"),
        ("health(site).rollout.redy", "did you mean `ready`?"),
        ("try { prune() } catch (refusal) { refusal.mesage }", "warning: did you mean `message`?"),
        (r#"lookup("Deploymnet", "d")"#, "there is no kind `Deploymnet`; did you mean `Deployment`?"),
        (r#"list("pods")"#, "did you mean `Pod`?"),
        (r#"ensure(#{ apiVersion: "v1", kind: "Deployment" })"#, "it is in `apps/v1`"),
        (r#"list("Certificate")"#, "warning: there is no kind `Certificate`"),
        (r#"list("Release")"#, "warning: there is no kind `Release`"),
        (r#"list("Pod", #{ lables: #{} })"#, "there is no option `lables`; did you mean `labels`?"),
        (r#"list("Pod", #{ fields: #{ "status.phas": "Running" } })"#, "it.rhai:10:56: Pod has no field `status.phas`"),
        (r#"count("Pod", #{ fields: #{ any: [#{ "spec.node": () }] } })"#, "`spec.node`"),
        (r#"lookup("Pod", "a", #{ wake: ["status.conditions[typ=Ready].status"] })"#, "did you mean `type`?"),
        (r#"list("Pod").pluck("spec.containers.ports.prt")"#, "`spec.containers[].ports[].prt`"),
        (r#"list("Pod").where("spec..x", 1)"#, "\"spec..x\" is not a path"),
        (r#"list("Pod").order_by([#{ highest: "metadata.created" }])"#, "`metadata.created`"),
        (r#"list("Pod").reshape(#{ ip: "$status.podIp" })"#, "did you mean `podIP`?"),
        (r#"site.get_path(`status.conditions[type=${site.spec.tags[0]}]`).mesage"#, "did you mean `message`?"),
        (r#"ensure(#{ apiVersion: "v1", kind: "Service", spec: #{ prts: [] } })"#, "did you mean `ports`?"),
        (
            r#"let it = #{ kind: "Job" }; it.spec = #{ backoffLimit: "3" }; create(it)"#,
            "takes a number, and this is a text",
        ),
        (r#"create(#{ kind: "ConfigMap", data: #{ n: site.spec.replicas } })"#, "`data.n` of ConfigMap takes a text"),
        (r#"create(#{ kind: "Pod", spec: #{ containers: #{ name: "a" } } })"#, "takes a list, and this is a map"),
        (r#"create(#{ kind: "Pod", spec: #{ containers: [#{ args: [1] }] } })"#, "`spec.containers[].args[]`"),
        ("patch(site, #{ spec: #{ replica: 1 } })", "Site has no field `spec.replica`"),
        ("patch(site, #{ spec: #{ replica: () } })", "warning: did you mean `replicas`?"),
        (r#"set_status(#{ phaze: "Up" })"#, "Site has no field `status.phaze`"),
        ("let count = 1; cont + 1", "there is no variable `cont`; did you mean `count`?"),
        ("if true { let a = 1; } [1].map(|n| a)", "there is no variable `a`"),
        ("outside", "a function sees only the `const`s"),
        ("m::OWN", "`m` exports no `OWN`"),
        (
            r#"http("GET", `https://b.example/${site.metadata.name}`)"#,
            "add \"https://b.example:443\" to `effects.http`",
        ),
        (r#"run(site.spec.tags[0], [])"#, "add the program to `effects.programs`"),
        (r#"write_file(`etc/${site.metadata.name}`, "")"#, "add \"etc\" to `effects.folders`"),
        ("let name = site.metadata.name.trim();", "`trim` changes its value in place, and returns ()"),
        (r#"`${clean("a")}`"#, "it.rhai:9:27: `trim` changes"),
        ("let all = site.spec.tags.map(|tag| tag.make_upper());", "`make_upper` changes"),
        ("site.spec.tags.sort().len()", "take a sorted copy with `order_by`"),
        (r#"lookup("Node", "a").status.capacity.memory > "9Gi""#, "warning: this compares amounts as texts"),
    ];
    for (code, expected) in cases {
        assert_one(&in_reconcile(code), expected, code);
    }
}

#[test]
fn where_it_cannot_know_it_says_nothing() {
    for code in [
        "site.spec.free.anything.at.all; site.metadata.labels.tier; site.status.conditions[0].reason",
        "lookup(site.spec.tags[0], \"a\").spec.replcas; parse_json(\"\").a.b; recall().c",
        r#"let o = if true { lookup("Job", "a") } else { site }; o.spec.replicas; o.spec.suspend"#,
        r#"let o = lookup("Job", "a"); if o.kind == "CronJob" { o.spec.jobTemplate }"#,
        r#"let o = lookup("Job", "a"); o.spec.template ?? o.spec.jobTemplate"#,
        r#"let o = lookup("Job", "a"); if "schedule" in o.spec { o.spec.schedule }"#,
        "site.extra = 1; site.extra; site.spec.get(\"newer\"); site.spec.tags.len",
        "let options = #{ a: 1 }; options.verbose",
        "let seen = #{ name: 1 }; [1].for_each(|| seen[`n${this}`] = 1); seen.names",
        r#"for row in [["spec.replicas", "replica count"], ["spec.tags", "tag"]] { site.get_path(row[0]); print(row[1]) }"#,
        r#"let kind = "Deploy"; kind += "ment"; list(kind); let path = "spec.rep"; path.append("licas"); site.get_path(path)"#,
        r#"let it = #{ kind: "Secret", scratch: 1 }; it.remove("scratch"); create(it)"#,
        r#"create(#{ kind: "Secret", scratch: 1 }.merged(#{ scratch: () }))"#,
        r#"let it = #{ kind: "Job", spec: #{ parallelism: "" } }; it.spec.parallelism = 1; create(it)"#,
        r#"for it in [#{ kind: "Secret", type: "a" }, #{ kind: "Job", spec: #{} }] { create(it) }"#,
        r#"create(#{ kind: "Service", spec: #{ ports: [#{ port: 1, targetPort: "a" }, #{ targetPort: 2 }] } })"#,
        r#"create(#{ kind: "ResourceQuota", spec: #{ hard: #{ cpu: 1, memory: quantity("1Gi"), pods: "2" } } })"#,
        r#"patch(lookup("Deployment", "a", #{ subresource: "scale" }), #{}).status.selector"#,
        r#"list("PodMetrics")[0].containers[0].usage"#,
        r#"http("GET", `https://a.example/${1}`); http("GET", site.spec.tags[0]); read_file(`out/${1}`); read_file(`${1}/a`)"#,
        r#"let name = "a"; name.trim(); site.spec.tags.for_each(|| this.trim()); if true { name.trim() }"#,
        "for (tag, at) in site.spec.tags { at } let f = spec_of; global::CONTROLS; try {} catch (e) { e.mine }",
    ] {
        assert_eq!(in_reconcile(code), [""; 0], "{code}");
    }
}

#[test]
fn controls_rules_and_functions_that_nothing_calls_are_checked_too() {
    let controller = |more: &str| {
        format!(
            "const CONTROLS = #{{ apiVersion: \"a.io/v1\", kind: \"A\", schema: #{{ size: \"integer\" }}, {more} }}; fn reconcile(a) {{}}"
        )
    };
    let rule = |code: &str| format!("const CONTROLS = #{{ kind: [\"Deployment\", \"Job\"] }}; {code}");
    let cases = [
        (controller(r#"wake: ["spec.sise"]"#), "A has no field `spec.sise`; did you mean `size`?"),
        (controller(r#"fields: #{ "metadata.namspace": "a" }"#), "did you mean `namespace`?"),
        (controller(r#"columns: ["spec.sise", "status.any"]"#), "`spec.sise`"),
        (controller(r#"columns: [#{ name: "S", path: ".spc.list[?(@.a==\"b\")].c" }]"#), "A has no field `spc`"),
        (controller("") + "fn unused(x) { x.any; y }", "there is no variable `y`"),
        (controller("migrate: true") + "fn migrate(a) { a.spec.siz = a.spec.old; a }", "`spec.siz`"),
        (rule("fn validate(it) { it.spec.replicas; it.spec.suspend; it.spec.pased }"), "did you mean `paused`?"),
        (rule("fn validate(it, request) { request.old?.spec?.templat }"), "did you mean `template`?"),
        (rule("fn mutate(it) { it.spec.template.spec.hostNetwork = \"no\"; it }"), "takes true or false"),
        (rule("fn validate(it) { read_file(\"a\"); }"), "a rule can only read"),
    ];
    for (script, expected) in cases {
        assert_one(&findings(&script), expected, &script);
    }
}

#[test]
fn a_script_that_doubles_its_shapes_or_its_loops_is_given_up_on() {
    let doubling = format!("let m = #{{}}; {} m.a.b", "m = #{ a: m, b: m };".repeat(200));
    let nested = format!("let m = []; {} m = [m]; {}", "loop { m = [m];".repeat(30), "}".repeat(30));
    assert_eq!(limits::with_large_stack(|| [in_reconcile(&doubling), in_reconcile(&nested)]), [[""; 0]; 2]);
}

/// The built-in scripts, and each example's.
fn folders() -> Vec<Sources> {
    let examples = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
    let mut folders: Vec<_> = examples.map(|example| example.unwrap().path().join("controllers")).collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    [Sources::default()].into_iter().chain(folders.iter().map(|folder| Sources::read(folder).unwrap())).collect()
}

#[test]
fn the_built_in_and_example_scripts_have_no_findings() {
    for sources in folders() {
        assert_eq!(findings_in(&sources, &load_all(&sources).0, sources == Sources::default()), Findings::default());
    }
}

/// The line and column of each field that is read after a dot, with its name.
fn field_reads(text: &str) -> Vec<(usize, usize, String)> {
    let mut reads = Vec::new();
    for (_, statements) in functions_of(&as_written::parse(text)) {
        visit(&statements, |node| {
            if let ASTNode::Expr(Expr::Property(property, at)) = node {
                reads.push((at.line().unwrap(), at.position().unwrap(), property.2.to_string()));
            }
        });
    }
    let is_set = |(line, column, name): &(usize, usize, String)| {
        text.lines().nth(line - 1).unwrap().chars().skip(column - 1 + name.len()).take(3).eq(" = ".chars())
    };
    reads.retain(|read| !is_set(read));
    reads.sort();
    reads
}

/// With a letter dropped, doubled or changed, or with two swapped.
fn misspelt(name: &str, random: &mut fastrand::Rng) -> String {
    let (mut letters, at) = (name.as_bytes().to_vec(), random.usize(..name.len()));
    match random.u8(..4) {
        0 if name.len() > 2 => drop(letters.remove(at)),
        1 => letters.swap(at, (at + 1) % name.len()),
        2 => letters[at] = random.lowercase() as u8,
        _ => letters.insert(at, letters[at]),
    }
    let slip = String::from_utf8(letters).unwrap();
    if slip == name || !rhai::is_valid_function_name(&slip) { misspelt(name, random) } else { slip }
}

#[test]
fn nine_in_ten_misspelt_field_reads_are_named() {
    let (folders, mut random, mut all) = (folders(), fastrand::Rng::with_seed(1), Vec::new());
    for sources in &folders {
        let paths = if *sources == Sources::default() { sources.paths() } else { sources.own_paths().collect() };
        for path in paths.into_iter().filter(|path| !is_test_file(path) && *path != "lib/testing.rhai") {
            let text = sources.text(path).unwrap().unwrap();
            all.extend(field_reads(&text).into_iter().map(|read| (sources, path, text.clone(), read)));
        }
    }
    random.shuffle(&mut all);
    all.truncate(std::env::var("SLIPS").map_or(200, |count| count.parse().unwrap()));
    let (built_in, mut missed) = (load_all(&Sources::default()).0, Vec::new());
    for (sources, path, text, (line, column, name)) in &all {
        let (slip, mut lines) = (misspelt(name, &mut random), text.lines().map(String::from).collect::<Vec<_>>());
        let at = lines[line - 1].char_indices().nth(column - 1).unwrap().0;
        lines[line - 1].replace_range(at..at + name.len(), &slip);
        let edited = sources.with_unsaved([((*path).into(), lines.join("\n"))]);
        let imports_it = |it: &&Arc<Script>| it.unit.files().iter().any(|file| file.path == *path);
        let is_affected = |name: &str| {
            format!("{name}.rhai") == *path || built_in.iter().filter(imports_it).any(|it| it.name == name)
        };
        let scripts: Vec<_> = load(&edited, is_affected).into_iter().map(|(_, script)| script.unwrap()).collect();
        let found = findings_in(&edited, &scripts, false);
        if !found
            .errors
            .iter()
            .any(|error| error.message.contains(&slip) && error.place.as_ref().unwrap().line == *line)
        {
            missed.push(format!("{path}:{line}: {slip}"));
        }
    }
    missed.sort();
    println!("{} of {} are missed:\n{}", missed.len(), all.len(), missed.join("\n"));
    assert!(missed.len() * 10 <= all.len());
}
