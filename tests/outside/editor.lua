-- Plays a user at the keyboard, for test_editor.py. $STEPS is a JSON list of {file, text, ask}: each opens the file, types the
-- text over it without saving, puts the cursor at the `‸` and asks. The answers go to $ANSWERS.

local function wait_for(what, check)
  assert(vim.wait(60000, check, 20), "gave up waiting for " .. what)
end

local function is_attached()
  local clients = vim.lsp.get_clients and vim.lsp.get_clients({ bufnr = 0 }) or vim.lsp.buf_get_clients(0)
  local _, client = next(clients)
  return client ~= nil and client.initialized
end

local published = {}
local publish = vim.lsp.handlers["textDocument/publishDiagnostics"]
vim.lsp.handlers["textDocument/publishDiagnostics"] = function(error, result, ...)
  publish(error, result, ...)
  published[result.uri] = true
end

local function type_over(text)
  local lines, cursor = vim.split(text, "\n"), { 0, 0 }
  for number, line in ipairs(lines) do
    local at = line:find("‸", 1, true)
    if at then
      lines[number], cursor = (line:gsub("‸", "")), { number - 1, #vim.fn.split(line:sub(1, at - 1), "\\zs") }
    end
  end
  vim.api.nvim_buf_set_lines(0, 0, -1, false, lines)
  return { line = cursor[1], character = cursor[2] }
end

local function ask(method, position)
  local document = { uri = vim.uri_from_bufnr(0) }
  local _, reply = next(assert(vim.lsp.buf_request_sync(0, method, { textDocument = document, position = position }, 60000)))
  return reply.result or vim.NIL
end

local function play(step)
  if vim.fn.expand("%") ~= step.file then
    vim.cmd("hide edit " .. vim.fn.fnameescape(step.file))
  end
  wait_for("the server", is_attached)
  local position = type_over(step.text)
  if step.ask ~= "diagnostics" then
    return ask("textDocument/" .. step.ask, position)
  end
  -- A request sends what was typed. The findings that come after its answer are for this text.
  ask("textDocument/hover", position)
  published = {}
  vim.lsp.buf_notify(0, "textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(0) } })
  wait_for("findings", function() return published[vim.uri_from_bufnr(0)] end)
  return vim.tbl_map(function(it)
    return { line = it.lnum + 1, marked = vim.fn.getline(it.lnum + 1):sub(it.col + 1, it.end_col), severity = it.severity, message = it.message }
  end, vim.diagnostic.get(0))
end

local ok, answers = pcall(vim.tbl_map, play, vim.fn.json_decode(vim.env.STEPS))
vim.fn.writefile({ vim.fn.json_encode(answers) }, vim.env.ANSWERS)
vim.cmd(ok and "qall!" or "cquit")
