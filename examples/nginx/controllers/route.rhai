// Defines Routes, which the Gateway reads. The patterns keep nginx's own syntax out of its configuration.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Route",
    schema: #{
        path: #{ type: "string", required: true, pattern: "^/[A-Za-z0-9/._-]*$" },
        redirect: #{ type: "string", required: true, pattern: "^https?://[A-Za-z0-9/:._-]+$" },
    },
    columns: ["spec.path", "spec.redirect"],
};

fn reconcile(route) {}
