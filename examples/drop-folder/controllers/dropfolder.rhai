// Runs one Job for each file that lands in a folder. A file that is replaced gets another, and one that goes takes its Job.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "DropFolder",
    schema: #{
        folder: #{ type: "string", required: true },
        pattern: #{ type: "string", "default": "*" },
        command: #{ type: "string", required: true, description: "A line for `sh -c`, which gets the path as $1." },
    },
    effects: #{ from_object: #{ folders: ["spec.folder"] } },
};

fn reconcile(drop) {
    // A file that is still being written is not among these yet.
    for file in find_files(`${drop.spec.folder}/${drop.spec.pattern}`).where("type", "file") {
        // In a Pod's command `$$` stands for `$`.
        let command = ["sh", "-c", drop.spec.command, "sh", file.path].map(|word| word.split("$").join("$$"));
        ensure(#{
            apiVersion: "batch/v1", kind: "Job",
            // The name comes from the file, so that no pass and no crash can start a second Job for it.
            metadata: #{ name: `${drop.metadata.name}-${short_hash([file.path, file.size, file.modified])}` },
        }, #{ once: #{ spec: #{ template: #{
            spec: #{ restartPolicy: "Never", containers: [#{ name: "main", image: "host", command: command }] },
        } } } });
    }
    prune();
}
