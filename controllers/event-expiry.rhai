// Deletes an Event an hour after it last happened.

// A repeat need not wake anything: the timer comes, finds a later time and is set again.
const CONTROLS = #{ apiVersion: "v1", kind: "Event", wake: ["metadata.uid"] };

const KEPT_FOR = 3600;

fn reconcile(record) {
    let last = record.series?.lastObservedTime ?? record.lastTimestamp ?? record.metadata.creationTimestamp;
    if has_come(max(time(last), time(record.metadata.creationTimestamp)) + KEPT_FOR) {
        delete(record);
    }
}
