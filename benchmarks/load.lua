-- Sends the requests in a file, round and round. Each is stored as its length in bytes, a newline, and itself.

local requests, turn, threads = {}, 0, {}
refused, first_refusal = 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    table.insert(requests, file:read(tonumber(length)))
  end
  file:close()
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, headers, body)
  if status < 200 or status > 299 then
    refused = refused + 1
    if refused == 1 then first_refusal = status .. " " .. body end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("refused")
  io.write(string.format("RESULT %d %d %d %d %s\n", summary.requests, summary.duration, latency:percentile(99), failures,
    threads[1]:get("first_refusal")))
end
