// Defines the kind in which a webhook waits for its script, and gives up on one that nothing has taken in a week.

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "WebhookRequest",
    schema: #{
        headers: #{ type: "object", additionalProperties: "string", description: "With names in lower case." },
        query: #{ type: "object", additionalProperties: "string" },
        body: "string",
        base64: #{ type: "string", description: "The body, if that is not text." },
    },
};

const KEPT_FOR = "7d";

fn reconcile(request) {
    if has_come(time(request.metadata.creationTimestamp) + duration(KEPT_FOR)) {
        warn("Expired", `Its script has not deleted it in ${KEPT_FOR}, so it is dropped`);
        delete(request);
    }
}
