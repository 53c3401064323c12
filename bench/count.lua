-- For wrk: posts a body under a key if given both. With a third argument, the requests take turns
-- at that many numbers in place of each "NUMBER". The last line is "good bad" and then, in
-- microseconds, the duration, the median and the 99th percentile.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  good, sent, requests = 0, 0, {}
  if args[1] then
    wrk.method = "POST"
    wrk.headers["Authorization"] = args[1] ~= "" and "Bearer " .. args[1] or nil
    wrk.headers["Content-Type"] = "application/json"
    wrk.body = args[2]
  end
  for number = 1, tonumber(args[3] or 1) do
    local digits = string.format("%04d", number - 1)
    local body = wrk.body and (wrk.body:gsub("NUMBER", digits))
    requests[number] = wrk.format(nil, (wrk.path:gsub("NUMBER", digits)), nil, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status)
  if status == 200 then good = good + 1 end
end

function done(summary, latency)
  local total = 0
  for _, thread in ipairs(threads) do total = total + thread:get("good") end
  local errors = summary.errors
  local bad = summary.requests - total + errors.connect + errors.read + errors.write + errors.timeout
  local median, slow = latency:percentile(50), latency:percentile(99)
  print(string.format("%d %d %d %d %d", total, bad, summary.duration, median, slow))
end
