//! The language server: `check`'s findings, completion, hover and definitions, for scripts and manifests. Depends on
//! `sandbox`.

mod diagnostics;
mod document;
mod in_manifests;
mod in_scripts;
mod library;
mod probe;
mod topic;
mod workspace;

use std::time::Duration;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value as Json, json};

pub use self::workspace::Project;
use self::workspace::Workspace;

/// Keys that come quicker than this get one check.
const PAUSE: Duration = Duration::from_millis(120);

/// Until the editor says `exit`, or goes. `usual` is the project of the files that are in its folders.
pub fn serve(usual: Project) -> Result<(), String> {
    let (connection, threads) = Connection::stdio();
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": 1, "save": true },
        "completionProvider": { "triggerCharacters": [".", ":", "\""] },
        "hoverProvider": true,
        "definitionProvider": true,
    });
    let about = json!({ "name": "setpoint", "version": env!("CARGO_PKG_VERSION") });
    let greet = || {
        let (id, _) = connection.initialize_start()?;
        connection.initialize_finish(id, json!({ "capabilities": capabilities, "serverInfo": about }))
    };
    greet().map_err(|error| format!("no editor has spoken on stdin ({error}); docs/editors.md has the set-up"))?;
    let mut workspace = Workspace::new(usual);
    let send = |message: Message| _ = connection.sender.send(message);
    loop {
        let next = match workspace.is_checked() {
            true => connection.receiver.recv().map_err(|_| false),
            false => connection.receiver.recv_timeout(PAUSE).map_err(|error| error.is_timeout()),
        };
        match next {
            Ok(Message::Request(request)) if connection.handle_shutdown(&request).unwrap_or(true) => break,
            Ok(Message::Request(request)) => send(answer(&mut workspace, request).into()),
            Ok(Message::Notification(note)) if note.method == "exit" => break,
            Ok(Message::Notification(note)) => take_note(&mut workspace, &note),
            Ok(Message::Response(_)) => {}
            Err(true) => {
                let publish = |params| Notification::new("textDocument/publishDiagnostics".into(), params).into();
                workspace.check().into_iter().map(publish).for_each(send);
            }
            Err(false) => break,
        }
    }
    drop(connection);
    threads.join().map_err(|error| error.to_string())
}

fn take_note(workspace: &mut Workspace, Notification { method, params }: &Notification) {
    let uri = params["textDocument"]["uri"].as_str().unwrap_or_default();
    let last_change = || params["contentChanges"].as_array()?.last()?["text"].as_str();
    match method.as_str() {
        "textDocument/didOpen" => workspace.set_text(uri, params["textDocument"]["text"].as_str()),
        "textDocument/didChange" => workspace.set_text(uri, last_change()),
        "textDocument/didClose" => workspace.set_text(uri, None),
        "textDocument/didSave" | "workspace/didChangeWatchedFiles" => workspace.check_again(),
        _ => {}
    }
}

fn answer(workspace: &mut Workspace, Request { id, method, params }: Request) -> Response {
    let question = match method.as_str() {
        "textDocument/completion" => topic::complete,
        "textDocument/hover" => topic::hover,
        "textDocument/definition" => topic::definition,
        _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("{method} is not served")),
    };
    let cursor = workspace.cursor(params["textDocument"]["uri"].as_str().unwrap_or_default(), &params["position"]);
    Response::new_ok(id, cursor.and_then(|cursor| question(&cursor)).unwrap_or(Json::Null))
}
