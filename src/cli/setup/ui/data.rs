//! Everything that the dashboard can learn from the daemon.

use std::io::Read;

use crate::cli::client::{Client, ClientError, JSON, Resource};
use crate::cli::objects::Description;
use crate::cli::output::without_colours;
use crate::object::{Map, Value, yaml};

const LOG_LINES: &str = "500";
const LOG_BYTES: &str = "1000000";

pub fn answer(client: &Client, path: &str, query: &Map) -> Result<Option<Value>, ClientError> {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|parameter| query[parameter].str());
    Ok(Some(match path {
        "/overview" => client.get("/setpoint/v1/overview", &[("since", query["since"].str())])?,
        "/folder" => client.get("/setpoint/v1/folder", &[])?,
        "/controllers" => client.get("/setpoint/v1/controllers", &[])?,
        "/why" => client.get("/setpoint/v1/why", &[("kind", kind), ("namespace", namespace), ("name", name)])?,
        // With no name, this would be a list, whose Secrets nothing would hide.
        "/object" if !name.is_empty() => {
            let resource = client.resource(kind)?;
            let Description { object, drift, events, .. } =
                Description::gather(client, &resource, client.fetch(&resource, namespace, name)?)?;
            value!({ "yaml": yaml::render(&object.clone().into()), "object": object, "drift": drift, "events": events })
        }
        "/log" if !name.is_empty() => {
            let path = format!("{}/log", Resource::pods().path(Some(namespace), Some(name)));
            let (container, previous) = (query["container"].str(), query["previous"].as_str().unwrap_or("false"));
            let parameters =
                [("container", container), ("previous", previous), ("tailLines", LOG_LINES), ("limitBytes", LOG_BYTES)];
            let mut bytes = Vec::new();
            client.open(JSON, &path, &parameters)?.read_to_end(&mut bytes).map_err(ClientError::lost)?;
            without_colours(&String::from_utf8_lossy(&bytes)).as_ref().into()
        }
        _ => return Ok(None),
    }))
}
